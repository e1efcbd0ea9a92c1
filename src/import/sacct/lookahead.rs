//! Lines that are read in batches, and can still be taken one by one.

use std::io;
use std::ops::Range;

use crate::sys::lines::Lines;

const MAX_BATCH_LINES: usize = 16 << 10;
const MAX_BATCH_BYTES: usize = 2 << 20;

pub struct Lookahead<'l, 'a> {
    lines: &'l mut Lines<'a>,
    /// The batch, and where each of its lines is.
    text: String,
    spans: Vec<Range<usize>>,
    taken: usize,
    /// The batch's last line has no line end.
    ends_unended: bool,
    /// This is the number of the line that was last taken.
    pub number: usize,
}

impl<'l, 'a> Lookahead<'l, 'a> {
    pub fn new(lines: &'l mut Lines<'a>) -> Self {
        Self {
            number: lines.number,
            lines,
            text: String::new(),
            spans: Vec::new(),
            taken: 0,
            ends_unended: false,
        }
    }

    /// Returns a new batch if the last is used up, and otherwise nothing. A last line that has no line end is left out.
    pub fn next_batch(&mut self) -> io::Result<Vec<&str>> {
        if self.taken < self.spans.len() {
            return Ok(Vec::new());
        }
        self.read_batch()?;
        let whole_lines = self.spans.len().saturating_sub(usize::from(self.ends_unended));
        Ok(self.spans[..whole_lines].iter().map(|span| &self.text[span.clone()]).collect())
    }

    /// Whether the line that was last taken is the file's last, and has no line end.
    pub fn was_cut_off(&self) -> bool {
        self.ends_unended && self.taken == self.spans.len()
    }

    /// Returns the rest of the batch, or a new one if it is used up. No line is taken.
    pub fn upcoming(&mut self) -> io::Result<Vec<&str>> {
        if self.taken >= self.spans.len() {
            self.read_batch()?;
        }
        Ok(self.spans[self.taken..].iter().map(|span| &self.text[span.clone()]).collect())
    }

    fn read_batch(&mut self) -> io::Result<()> {
        self.text.clear();
        self.spans.clear();
        self.taken = 0;
        let mut line = String::new();
        while self.spans.len() < MAX_BATCH_LINES
            && self.text.len() < MAX_BATCH_BYTES
            && self.lines.read(&mut line)?
        {
            self.spans.push(self.text.len()..self.text.len() + line.len());
            self.text.push_str(&line);
            self.ends_unended = self.lines.was_unended();
        }
        Ok(())
    }

    pub fn skip(&mut self, count: usize) {
        self.taken += count;
        self.number += count;
    }

    /// Replaces `line` with the next one. False at the end.
    pub fn read(&mut self, line: &mut String) -> io::Result<bool> {
        self.number += 1;
        let Some(span) = self.spans.get(self.taken) else {
            let has_line = self.lines.read(line)?;
            self.ends_unended = self.lines.was_unended();
            return Ok(has_line);
        };
        self.text[span.clone()].clone_into(line);
        self.taken += 1;
        Ok(true)
    }
}
