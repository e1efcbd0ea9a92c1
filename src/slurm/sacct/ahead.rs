//! Lines that are read in batches, and can still be taken one by one.

use std::collections::VecDeque;
use std::io;

use crate::sys::parallel::BATCH;
use crate::text::Lines;

const MAX_BATCH_BYTES: usize = 4 << 20;

pub struct Ahead<'l, 'a> {
    lines: &'l mut Lines<'a>,
    waiting: VecDeque<String>,
    /// Of the line last taken.
    pub number: usize,
}

impl<'l, 'a> Ahead<'l, 'a> {
    pub fn new(lines: &'l mut Lines<'a>) -> Self {
        Self { number: lines.number, lines, waiting: VecDeque::new() }
    }

    /// A new batch if the last is used up; else, or at the end, nothing.
    pub fn next_batch(&mut self) -> io::Result<&[String]> {
        if !self.waiting.is_empty() {
            return Ok(&[]);
        }
        let (mut line, mut bytes) = (String::new(), 0);
        while self.waiting.len() < BATCH && bytes < MAX_BATCH_BYTES && self.lines.read(&mut line)? {
            bytes += line.len();
            self.waiting.push_back(std::mem::take(&mut line));
        }
        Ok(self.waiting.make_contiguous())
    }

    pub fn skip(&mut self, count: usize) {
        self.waiting.drain(..count);
        self.number += count;
    }

    /// Replaces `line` with the next one. False at the end.
    pub fn read(&mut self, line: &mut String) -> io::Result<bool> {
        self.number += 1;
        match self.waiting.pop_front() {
            Some(next) => {
                *line = next;
                Ok(true)
            }
            None => self.lines.read(line),
        }
    }
}
