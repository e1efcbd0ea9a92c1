//! Saved `sacct` output: delimited, of fixed width, or JSON.

mod fixed_width;
mod header;
mod json;
mod lookahead;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Read};

use crate::slurm::sacct::Runs;
use crate::sys::lines::Lines;

/// Reads saved output of any form into `runs`. An error names the line and the cause.
pub fn read(input: impl Read, mut runs: Runs) -> io::Result<Runs> {
    let mut lines = Lines::new(input);
    match header::find(&mut lines)? {
        header::Start::Json => json::read(lines.rest(), &mut runs)?,
        header::Start::Table(header) => table::read(header, &mut lines, &mut runs)?,
    }
    runs.finish();
    Ok(runs)
}
