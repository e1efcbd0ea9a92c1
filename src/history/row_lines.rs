//! Reads files with a run's flat row on each line. Any other line is skipped, and all of those get one warning.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;

use super::store::describe;
use crate::format::row_v1;
use crate::model::RunRow;
use crate::sys::lines::{Line, Lines};
use crate::words::count;

#[derive(Default)]
pub struct RowLines {
    pub rows: u64,
    skipped: u64,
    /// Where the first line that was skipped is, and what is wrong with it.
    first_skipped: Option<String>,
}

impl RowLines {
    pub fn read(
        &mut self,
        input: impl Read,
        path: &Path,
        take: &mut dyn FnMut(&RunRow<'_>),
    ) -> io::Result<()> {
        let mut lines = Lines::new(input);
        let mut line = String::new();
        loop {
            match lines.read_or_skip(&mut line)? {
                Line::End => return Ok(()),
                Line::TooLong => self.skip(path, lines.number, "it is longer than 1 MiB"),
                Line::Read if line.trim().is_empty() => {}
                Line::Read => match row_v1::read(&line) {
                    Ok(row) => {
                        self.rows += 1;
                        take(&row);
                    }
                    Err(problem) => self.skip(path, lines.number, describe(problem)),
                },
            }
        }
    }

    fn skip(&mut self, path: &Path, line: usize, problem: impl Display) {
        self.skipped += 1;
        self.first_skipped.get_or_insert_with(|| format!("{}:{line}: {problem}", path.display()));
    }

    pub fn warning(&self) -> Option<String> {
        let first = self.first_skipped.as_ref()?;
        Some(format!("{} skipped; the first is {first}", count(self.skipped, "line")))
    }
}
