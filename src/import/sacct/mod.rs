//! Saved accounting: `sacct`'s output, whether delimited, of fixed width or JSON, and `seff`'s.

mod cut_ids;
mod fixed_width;
mod header;
mod headings;
mod json;
mod json_stream;
mod lookahead;
mod named_columns;
mod seff;
mod table;
#[cfg(test)]
mod tests;

pub use named_columns::NamedColumns;

use std::fmt::Display;
use std::io::{self, Read};

use crate::slurm::sacct::Runs;
use crate::sys::lines::Lines;
use header::Start;

/// Reads saved output of any form into `runs`. An error names the line and the cause.
pub fn read(input: impl Read, mut runs: Runs) -> io::Result<Runs> {
    let mut lines = Lines::new(input);
    match header::find(&mut lines, &mut runs)? {
        Start::Json => json_stream::read(lines.rest(), &mut runs)?,
        Start::Table(header) => table::read(header, &mut lines, &mut runs)?,
        Start::Seff(blocks) => blocks.read_into(&mut runs)?,
    }
    runs.finish();
    Ok(runs)
}

/// Does the same for what `sacct --noheader` printed.
pub fn read_without_header(input: impl Read, columns: &NamedColumns, mut runs: Runs) -> io::Result<Runs> {
    table::read_without_header(columns, &mut Lines::new(input), &mut runs)?;
    runs.finish();
    Ok(runs)
}

fn refuse<T>(line: usize, problem: impl Display) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::InvalidData, format!("line {line}: {problem}")))
}
