//! The strict reader of what `sacct --parsable` prints for us.
//!
//! We choose the separator, and no job's text can hold it. A row is therefore exactly one cell for each
//! heading, each followed by the separator, and then a line break. Nothing is guessed.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use super::cells::Cells;
use super::columns::{COUNT, Column};
use super::row::Row;
use super::runs::Runs;

/// Slurm's own limits keep a job's command line, comments and node list far below this.
const MAX_ROW_BYTES: u64 = 16 << 20;

/// Reads the headings and every row into `runs`. Any row that is not in the expected form is an error.
pub fn read(output: impl Read, separator: &str, mut runs: Runs) -> io::Result<Runs> {
    let mut output = BufReader::with_capacity(1 << 16, output);
    let headings = next_row(&mut output, separator, 1)?.ok_or_else(|| malformed("sacct printed nothing"))?;
    let columns: Vec<Option<Column>> = headings.split_terminator(separator).map(Column::named).collect();

    while let Some(row) = next_row(&mut output, separator, columns.len())? {
        if row.matches(separator).count() != columns.len() {
            return Err(malformed("sacct printed a row with more cells than headings"));
        }
        let mut text = [""; COUNT];
        for (cell, column) in row.split(separator).zip(&columns) {
            if let Some(column) = column {
                text[*column as usize] = cell;
            }
        }
        let cells = Cells { text, plain_number: |number| Ok(Cow::Borrowed(number)), may_be_cut: false };
        Row::parse(&cells).and_then(|row| runs.add(row)).map_err(|problem| malformed(&problem))?;
    }
    runs.finish();
    Ok(runs)
}

/// Reads lines until they hold `cells` cells, since a user's text may contain line breaks.
fn next_row(output: &mut impl BufRead, separator: &str, cells: usize) -> io::Result<Option<String>> {
    let mut output = output.take(MAX_ROW_BYTES);
    let mut row = Vec::new();
    let mut separators = 0;
    while separators < cells {
        let start = row.len();
        if output.read_until(b'\n', &mut row)? == 0 {
            return if row.is_empty() { Ok(None) } else { Err(malformed("sacct's last row is cut short")) };
        }
        separators += memchr::memmem::find_iter(&row[start..], separator).count();
    }
    Ok(Some(String::from_utf8_lossy(&row).trim_end_matches('\n').to_owned()))
}

fn malformed(problem: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, problem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_cell_whatever_it_holds() {
        let printed = "JobID~~JobName~~State~~\n7~~a|b\n8|x|FAILED\n\"~~COMPLETED~~\n";
        let runs = read(printed.as_bytes(), "~~", Runs::default()).unwrap().runs;
        assert_eq!(runs.len(), 1);
        assert_eq!(runs[0].submission().name.unwrap(), "a|b\n8|x|FAILED\n\"");
    }

    #[test]
    fn anything_but_whole_rows_is_refused() {
        for rows in ["7~~00:01:00", "7~~00:01:00~~x~~\n", "a banner\n7~~00:01:00~~\n", "7~~01:00,5~~\n"] {
            assert!(
                read(format!("JobID~~Elapsed~~\n{rows}").as_bytes(), "~~", Runs::default()).is_err(),
                "{rows:?}"
            );
        }
    }
}
