//! Reads the rows below a header. A row that cannot be read stops everything: advice on part of a job is unsafe.

use std::borrow::Cow;
use std::io;

use super::columns::{COUNT, Column};
use super::fixed_width::Spans;
use super::header::{self, Header};
use super::row::{Cells, Row};
use super::runs::Runs;
use crate::text::{Dialect, Lines};

/// How many lines one row's free text may run over.
const MAX_LINES_IN_ROW: usize = 200;

enum Layout {
    Delimited(Dialect),
    Fixed(Spans),
}

struct Table {
    header: Header,
    layout: Layout,
    /// `-p` ends each line with a delimiter, and spreadsheets add empty columns.
    needed: usize,
}

enum Outcome {
    Read,
    /// The row may go on in the next line.
    Short,
}

fn refuse<T>(line: usize, problem: impl std::fmt::Display) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::InvalidData, format!("line {line}: {problem}")))
}

pub fn read(header: Header, lines: &mut Lines<'_>, runs: &mut Runs) -> io::Result<()> {
    let mut table = Table::new(header, lines)?;
    let (mut line, mut next) = (String::new(), String::new());
    while lines.read(&mut line)? {
        if !table.starts_a_row(&line) {
            if let Some(header) = (line != table.header.line).then(|| header::parse(&line)).flatten() {
                table = Table::new(header, lines)?;
            } else if line != table.header.line && line.contains(char::is_alphanumeric) {
                runs.warn(format!("line {}: skipped, since it is not one of sacct's rows", lines.number));
            }
            continue;
        }
        let first = lines.number;
        while let Outcome::Short = table.take(&line, first, runs).or_else(|problem| refuse(first, problem))? {
            let may_go_on = table.header.columns.iter().flatten().any(|column| column.is_free_text())
                || line.contains('"');
            if lines.is_at_end() && first == lines.number {
                return refuse(first, "the row is cut short; remove it, or save the output again");
            }
            if !may_go_on
                || lines.number - first >= MAX_LINES_IN_ROW
                || !lines.read(&mut next)?
                || table.is_whole(&next)
            {
                return refuse(
                    first,
                    format_args!("the row has fewer than the header's {} columns", table.needed),
                );
            }
            line.extend(["\n", &next]);
        }
    }
    Ok(())
}

impl Table {
    fn new(header: Header, lines: &mut Lines<'_>) -> io::Result<Self> {
        let needed = header.columns.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let layout = if let Some(dialect) = &header.dialect {
            Layout::Delimited(dialect.clone())
        } else {
            let mut rule = String::new();
            while lines.read(&mut rule)? && rule.trim().is_empty() {}
            match Spans::of_rule(&rule, header.columns.len()) {
                Some(spans) => Layout::Fixed(spans),
                None => {
                    return refuse(
                        lines.number,
                        "expected sacct's line of dashes, without which blank cells cannot be placed; use sacct -P",
                    );
                }
            }
        };
        Ok(Self { header, layout, needed })
    }

    /// A row has a job's id where the header says, or else has the shape of a row.
    fn starts_a_row(&self, line: &str) -> bool {
        let is_id = |column: &Option<Column>| matches!(column, Some(Column::JobID | Column::JobIDRaw));
        let starts_with_digit =
            |cell: &str| cell.trim_start_matches([' ', '"', '\'']).starts_with(|c: char| c.is_ascii_digit());
        let position = self.header.columns.iter().position(is_id).unwrap_or(0);
        let mut cells = Vec::new();
        match &self.layout {
            Layout::Delimited(dialect) if position == 0 => {
                starts_with_digit(line) && (line.contains(&dialect.delimiter) || !line.trim().contains(' '))
            }
            // Free text before the id may hold the delimiter, or a line break.
            Layout::Delimited(dialect) => {
                let is_open = !dialect.split(line, &mut cells);
                is_open || cells.iter().skip(position).any(|cell| starts_with_digit(cell))
            }
            Layout::Fixed(spans) => {
                spans.split(line, &mut cells);
                cells.get(position).map_or_else(|| starts_with_digit(line), |cell| starts_with_digit(cell))
            }
        }
    }

    fn is_whole(&self, line: &str) -> bool {
        let Layout::Delimited(dialect) = &self.layout else { return true };
        let mut cells = Vec::new();
        dialect.split(line, &mut cells) && cells.len() >= self.header.columns.len() && self.starts_a_row(line)
    }

    fn take(&self, line: &str, number: usize, runs: &mut Runs) -> Result<Outcome, String> {
        let mut cells = Vec::with_capacity(self.header.columns.len());
        let dialect = match &self.layout {
            Layout::Fixed(spans) if spans.split(line, &mut cells) => return self.add(&cells, number, runs),
            Layout::Fixed(_) => {
                return Err("its columns do not line up with the header's; use sacct -P".into());
            }
            Layout::Delimited(dialect) => dialect,
        };
        if !dialect.split(line, &mut cells) || cells.len() < self.needed {
            return Ok(Outcome::Short);
        }
        let extra = cells.len().saturating_sub(self.header.columns.len());
        let only_padding = cells[cells.len() - extra..].iter().all(|cell| cell.trim().is_empty());
        if extra == 0 {
            return self.add(&cells, number, runs);
        }

        // Some cell holds the delimiter. Try it in each column that could, and keep what makes sense.
        let could_hold = |column: &Option<Column>| {
            column
                .is_none_or(|column| column.is_free_text() || (dialect.delimiter == "," && column.is_list()))
        };
        let joined = |at: usize| {
            let mut cells = cells.clone();
            let cell = cells[at..=at + extra].join(&dialect.delimiter);
            cells.splice(at..=at + extra, [cell.into()]);
            cells
        };
        let places = (0..self.header.columns.len()).filter(|&at| could_hold(&self.header.columns[at]));
        let readings = places.map(joined).chain(only_padding.then(|| cells.clone()));
        let sensible: Vec<_> = readings.filter(|cells| Row::parse(&self.arrange(cells)).is_ok()).collect();
        let Some(first) = sensible.first() else {
            return Err(format!(
                "the row has {extra} more columns than the header; run sacct with a --delimiter that no field holds"
            ));
        };
        if sensible.iter().any(|other| self.arrange(other).text != self.arrange(first).text) {
            runs.warn(format!("line {number}: a field holds the delimiter, and which one is ambiguous; the first that could was taken"));
        }
        self.add(first, number, runs)
    }

    fn arrange<'a>(&self, cells: &'a [Cow<'_, str>]) -> Cells<'a> {
        let mut text = [""; COUNT];
        for (column, cell) in self.header.columns.iter().zip(cells) {
            if let Some(column) = column.filter(|&column| text[column as usize].is_empty()) {
                text[column as usize] = cell.trim();
            }
        }
        Cells { text, may_be_cut: matches!(self.layout, Layout::Fixed(_)) }
    }

    fn add(&self, cells: &[Cow<'_, str>], number: usize, runs: &mut Runs) -> Result<Outcome, String> {
        let row = Row::parse(&self.arrange(cells))?;
        for &(column, why) in &row.unread {
            runs.warn_once(
                column,
                format_args!("line {number}: {column:?} is left out, here and wherever else {why}"),
            );
        }
        runs.add(row).map(|()| Outcome::Read)
    }
}
