//! Reads files with a run's flat row on each line. Any other line is skipped, and all of those get one warning.

use std::convert::Infallible;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::store::describe;
use crate::format::row_v1;
use crate::model::RunRow;
use crate::sys::lines::{Line, Lines};
use crate::sys::parallel;
use crate::words::count;

/// Lines are gathered, from as many files as it takes, until there is this much to parse on several cores.
const BATCH_BYTES: usize = 4 << 20;
const BATCH_LINES: usize = 16 << 10;

pub struct RowLines<'a> {
    take: &'a mut dyn FnMut(&RunRow<'_>),
    paths: Vec<PathBuf>,
    text: String,
    waiting: Vec<Waiting>,
    reckoning: Reckoning,
}

struct Waiting {
    /// These two are a position in `paths`, and the line's number in that file.
    path: usize,
    number: usize,
    /// Where it is in `text`. A line that was too long is not there.
    span: Option<Range<usize>>,
}

#[derive(Default)]
pub struct Reckoning {
    pub rows: u64,
    skipped: u64,
    /// Where the first line that was skipped is, and what is wrong with it.
    first_skipped: Option<String>,
}

impl<'a> RowLines<'a> {
    /// `take` gets the rows in order, the last of them only in [`Self::finish`].
    pub fn new(take: &'a mut dyn FnMut(&RunRow<'_>)) -> Self {
        Self {
            take,
            paths: Vec::new(),
            text: String::new(),
            waiting: Vec::new(),
            reckoning: Reckoning::default(),
        }
    }

    pub fn read(&mut self, input: impl Read, path: &Path) -> io::Result<()> {
        self.paths.push(path.into());
        let mut lines = Lines::new(input);
        let mut line = String::new();
        loop {
            let span = match lines.read_or_skip(&mut line)? {
                Line::End => return Ok(()),
                Line::TooLong => None,
                Line::Read if line.trim().is_empty() => continue,
                Line::Read => {
                    self.text.push_str(&line);
                    Some(self.text.len() - line.len()..self.text.len())
                }
            };
            self.waiting.push(Waiting { path: self.paths.len() - 1, number: lines.number, span });
            if self.text.len() >= BATCH_BYTES || self.waiting.len() >= BATCH_LINES {
                self.parse_waiting();
            }
        }
    }

    pub fn finish(mut self) -> Reckoning {
        self.parse_waiting();
        self.reckoning
    }

    fn parse_waiting(&mut self) {
        let Self { take, paths, text, waiting, reckoning } = self;
        let parse = |line: &Waiting| {
            (line.path, line.number, line.span.clone().map(|span| row_v1::read(&text[span])))
        };
        let Ok(()) = parallel::in_order(waiting, parse, |(path, number, row)| {
            if let Some(Ok(row)) = &row {
                reckoning.rows += 1;
                take(row);
            } else {
                reckoning.skipped += 1;
                reckoning.first_skipped.get_or_insert_with(|| {
                    let problem =
                        row.and_then(Result::err).map_or_else(|| "it is longer than 1 MiB".into(), describe);
                    format!("{}:{number}: {problem}", paths[path].display())
                });
            }
            Ok::<(), Infallible>(())
        });
        text.clear();
        waiting.clear();
    }
}

impl Reckoning {
    pub fn warning(&self) -> Option<String> {
        let first = self.first_skipped.as_ref()?;
        Some(format!("{} skipped; the first is {first}", count(self.skipped, "line")))
    }
}
