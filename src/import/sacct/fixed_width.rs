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

    /// False if the line's text runs across the columns' edges.
    pub fn split<'a>(&self, line: &'a str, cells: &mut Vec<Cow<'a, str>>) -> bool {
        // sacct pads by bytes; an editor may have lined the columns up by characters.
        let by_characters = |at: usize| line.char_indices().nth(at).map_or(line.len(), |(offset, _)| offset);
        self.cut(line, cells, |at| at.min(line.len())) || self.cut(line, cells, by_characters)
    }

    fn cut<'a>(&self, line: &'a str, cells: &mut Vec<Cow<'a, str>>, offset: impl Fn(usize) -> usize) -> bool {
        cells.clear();
        self.0.iter().all(|span| {
            let start = offset(span.start);
            let end = offset(span.end);
            cells.extend(line.get(start..end).map(Cow::from));
            line.is_char_boundary(start)
                && line.get(end..).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        })
    }
}
