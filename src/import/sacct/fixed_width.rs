//! sacct's default output, whose columns are marked out by a line of dashes.

use std::borrow::Cow;
use std::ops::Range;

pub struct Spans(Vec<Range<usize>>);

impl Spans {
    /// Returns `None` unless the line is a row of dashes in that many parts.
    pub fn of_rule(line: &str, columns: usize) -> Option<Self> {
        let mut start = 0;
        let mut spans = Vec::new();
        for part in line.split(' ') {
            spans.extend((!part.is_empty()).then(|| start..start + part.len()));
            start += part.len() + 1;
        }
        (line.bytes().all(|byte| b"- ".contains(&byte)) && spans.len() == columns).then_some(Self(spans))
    }

    /// Each column is followed by a space.
    pub fn of_widths(widths: &[usize]) -> Self {
        let place = |start: &mut usize, width: &usize| {
            let span = *start..*start + width;
            *start = span.end + 1;
            Some(span)
        };
        Self(widths.iter().scan(0, place).collect())
    }

    pub fn width_of(&self, column: usize) -> usize {
        self.0.get(column).map_or(0, Range::len)
    }

    /// Whether the line is as long as sacct would make it, or has only lost the spaces at its end.
    pub fn fit(&self, line: &str) -> bool {
        let Some(end) = self.cut(line, &mut Vec::new(), |at| at) else { return false };
        if line.ends_with(' ') { line.len() == end + 1 } else { line.len() <= end }
    }

    /// False if the line's text runs across the columns' edges.
    pub fn split<'a>(&self, line: &'a str, cells: &mut Vec<Cow<'a, str>>) -> bool {
        // sacct pads by bytes; an editor may have lined the columns up by characters.
        let by_characters = |at: usize| line.char_indices().nth(at).map_or(line.len(), |(offset, _)| offset);
        self.cut(line, cells, |at| at).is_some() || self.cut(line, cells, by_characters).is_some()
    }

    /// Returns where the last column ends, unless the text runs across an edge.
    fn cut<'a>(
        &self,
        line: &'a str,
        cells: &mut Vec<Cow<'a, str>>,
        offset: impl Fn(usize) -> usize,
    ) -> Option<usize> {
        cells.clear();
        // sacct cuts text short, but lets a time or a count that is too wide push the rest of the row along.
        let mut pushed = 0;
        for span in &self.0 {
            let [start, end] = [span.start, span.end].map(|at| offset(at + pushed).min(line.len()));
            let overflow = line.get(end..)?.bytes().take_while(|&byte| byte != b' ').count();
            let cell = line.get(start..end + overflow)?;
            cells.push(cell.into());
            if overflow > 0 && !cell.bytes().all(|byte| byte.is_ascii_digit() || b"-:".contains(&byte)) {
                return None;
            }
            pushed += overflow;
        }
        Some(self.0.last()?.end + pushed)
    }
}
