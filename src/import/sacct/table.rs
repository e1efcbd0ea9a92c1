//! Reads the rows below a header. A row that cannot be read stops everything: advice on part of a job is unsafe.

use std::borrow::Cow;
use std::io;

use super::cut_ids::CutIds;
use super::fixed_width::Spans;
use super::header::{self, Header};
use super::headings::{self, Meaning, Sample};
use super::lookahead::Lookahead;
use super::named_columns::NamedColumns;
use super::refuse;
use crate::import::dialect::{Dialect, decimal_point};
use crate::slurm::sacct::cells::Cells;
use crate::slurm::sacct::columns::{COUNT, Column};
use crate::slurm::sacct::row::Row;
use crate::slurm::sacct::runs::Runs;
use crate::sys::lines::Lines;
use crate::sys::parallel;
use crate::words::list;

/// How many lines one row's free text may run over.
const MAX_LINES_IN_ROW: usize = 200;
/// Bounds on the search for which cells hold a delimiter.
const MAX_READINGS: usize = 1000;
const MAX_DELIMITERS_IN_TEXT: usize = 32;
/// This many rows are looked at to tell what a cut heading stands for, or how a file without a header is laid out.
const SAMPLE_ROWS: usize = 1000;

pub enum Layout {
    Delimited(Dialect),
    Fixed(Spans),
}

struct Table {
    header: Header,
    layout: Layout,
    /// `-p` ends each line with a delimiter, and spreadsheets add empty columns.
    needed: usize,
    cut_ids: CutIds,
    /// The file has ended in the middle of a value, which now bears the mark of one that was cut.
    has_cut_value: bool,
}

pub fn read(header: Header, lines: &mut Lines<'_>, runs: &mut Runs) -> io::Result<()> {
    let lines = &mut Lookahead::new(lines);
    let table = Table::below(header, lines, runs)?;
    read_rows(table, lines, runs)
}

pub fn read_without_header(columns: &NamedColumns, lines: &mut Lines<'_>, runs: &mut Runs) -> io::Result<()> {
    let lines = &mut Lookahead::new(lines);
    let mut sample = lines.upcoming()?;
    sample.truncate(SAMPLE_ROWS);
    let header = columns.header();
    let mut tables = columns.layouts(&sample).into_iter().map(|layout| Table::new(header.clone(), layout));
    let Some(mut table) = tables.find(|table| table.fits_most(&sample)) else {
        let problem = format!(
            "its rows do not have the {} columns of --sacct-columns; give the list as sacct had it, with any %widths",
            header.headings.len()
        );
        return Err(io::Error::new(io::ErrorKind::InvalidData, problem));
    };
    table.settle_headings(lines, runs)?;
    read_rows(table, lines, runs)
}

fn read_rows(mut table: Table, lines: &mut Lookahead<'_, '_>, runs: &mut Runs) -> io::Result<()> {
    let mut line = String::new();
    let mut next = String::new();
    loop {
        let taken = table.take_plain(lines.number + 1, &lines.next_batch()?, runs);
        lines.skip(taken);
        if !lines.read(&mut line)? {
            return Ok(());
        }
        if !table.starts_a_row(&line) {
            if let Some(header) = (line != table.header.line).then(|| header::parse(&line, false)).flatten() {
                table = Table::below(header, lines, runs)?;
            } else if line != table.header.line && line.contains(char::is_alphanumeric) {
                runs.warn(format!("line {}: skipped, since it is not one of sacct's rows", lines.number));
            }
            continue;
        }
        let first = lines.number;
        if lines.was_cut_off() {
            table.mark_cut_value(&mut line, first, runs);
        }
        let Err(problem) = table.take(&line, first, runs) else { continue };
        // Free text may hold a line break, in which case the row goes on.
        let may_go_on =
            table.header.columns.iter().flatten().any(|column| column.is_free_text()) || line.contains('"');
        loop {
            if !may_go_on
                || lines.number - first >= MAX_LINES_IN_ROW
                || !lines.read(&mut next)?
                || table.is_whole(&next)
            {
                return refuse(first, problem);
            }
            line.extend(["\n", &next]);
            if table.take(&line, first, runs).is_ok() {
                break;
            }
        }
    }
}

impl Table {
    fn new(header: Header, layout: Layout) -> Self {
        Self {
            needed: header.columns.len(),
            header,
            layout,
            cut_ids: CutIds::default(),
            has_cut_value: false,
        }
    }

    /// Returns the table whose header was the last line to be read.
    fn below(header: Header, lines: &mut Lookahead<'_, '_>, runs: &mut Runs) -> io::Result<Self> {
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
        let mut table = Self::new(header, layout);
        table.settle_headings(lines, runs)?;
        Ok(table)
    }

    /// Works out the headings that are cut short, and warns of those that are not understood and those that lack.
    fn settle_headings(&mut self, lines: &mut Lookahead<'_, '_>, runs: &mut Runs) -> io::Result<()> {
        // Only a header's own delimiter shows that nothing has shortened its names.
        let may_be_shortened = self.header.dialect.is_none();
        let mut unknown = Vec::new();
        for (at, heading) in self.header.headings.iter().enumerate() {
            if self.header.columns[at].is_some() || heading.is_empty() || headings::is_saccts(heading) {
                continue;
            }
            let meaning = if may_be_shortened {
                headings::meaning_of_start(
                    heading,
                    &self.header.headings,
                    &self.samples(at, &lines.upcoming()?),
                )
            } else {
                Meaning::Unclear(Vec::new())
            };
            // sacct shortens a heading only to fill its column, so this one lost its end with the rest of each line.
            let is_clipped = at + 1 == self.header.headings.len()
                && matches!(&self.layout, Layout::Fixed(spans) if heading.len() < spans.width_of(at));
            match meaning {
                Meaning::Read(_) if is_clipped => runs.warn(format!(
                    "the table is cut off at its right edge, so the column {heading:?} is left out; save sacct's output to a file"
                )),
                Meaning::Read(column) => self.header.columns[at] = Some(column),
                Meaning::Unused => {}
                Meaning::Unclear(candidates) if candidates.is_empty() => unknown.push(heading.as_str()),
                Meaning::Unclear(candidates) => runs.warn(headings::ambiguous(heading, &candidates)),
            }
        }
        for warning in
            headings::not_understood(&unknown).into_iter().chain(headings::lacking(&self.header.columns))
        {
            runs.warn(warning);
        }
        self.needed = self.header.columns.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        Ok(())
    }

    /// Returns the values of one column in the rows among `lines`, up to the next table.
    fn samples(&self, at: usize, lines: &[&str]) -> Vec<Sample> {
        let of_this_table = lines.iter().take(SAMPLE_ROWS).take_while(|line| !line.starts_with("--"));
        let sample = |line: &&str| {
            let mut cells = Vec::new();
            let is_split = match &self.layout {
                Layout::Delimited(dialect) => dialect.split(line, &mut cells),
                Layout::Fixed(spans) => spans.split(line, &mut cells),
            };
            let is_of_batch_step = cells.get(self.header.id_position()?)?.contains(".b");
            let value = cells.get(at).filter(|_| is_split)?.trim().into();
            Some(Sample { value, is_of_batch_step })
        };
        of_this_table.filter(|line| self.starts_a_row(line)).filter_map(sample).collect()
    }

    /// Whether most of the rows among `lines` have just this table's columns.
    fn fits_most(&self, lines: &[&str]) -> bool {
        let fits = |line: &str| match &self.layout {
            Layout::Fixed(spans) => spans.fit(line),
            Layout::Delimited(dialect) => {
                let mut cells = Vec::new();
                dialect.split(line, &mut cells);
                cells.get(self.header.columns.len()..).is_some_and(|rest| rest.concat().is_empty())
            }
        };
        let rows = || lines.iter().filter(|line| self.starts_a_row(line));
        rows().filter(|row| fits(row)).count() * 2 > rows().count()
    }

    /// A row has a job's id where the header says, or else has the shape of a row.
    fn starts_a_row(&self, line: &str) -> bool {
        let starts_with_digit =
            |cell: &str| cell.trim_start_matches([' ', '"', '\'']).starts_with(|c: char| c.is_ascii_digit());
        let position = self.header.id_position().unwrap_or(0);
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

    /// Marks the value that the file ends in as sacct marks one that it cut, if it stops short of how such a value ends.
    fn mark_cut_value(&mut self, line: &mut String, number: usize, runs: &mut Runs) {
        let Layout::Delimited(dialect) = &self.layout else { return };
        let mut cells = Vec::new();
        dialect.split(line, &mut cells);
        let last = cells
            .len()
            .checked_sub(1)
            .and_then(|at| Some((self.header.columns.get(at).copied()??, &cells[at])));
        let Some((column, _)) = last.filter(|(column, value)| is_unfinished(*column, value)) else {
            return;
        };
        runs.warn(format!("line {number}: the file ends in the middle of {column:?}, which is left out"));
        // The usual warning about a cut value would blame sacct.
        runs.is_first_warning_about(column);
        line.push('+');
        self.has_cut_value = true;
    }

    fn is_whole(&self, line: &str) -> bool {
        let Layout::Delimited(dialect) = &self.layout else { return true };
        let mut cells = Vec::new();
        dialect.split(line, &mut cells) && cells.len() >= self.header.columns.len() && self.starts_a_row(line)
    }

    /// Most lines are one whole row with no quotes, and can be read side by side. Returns how many of those come first.
    fn take_plain<'l>(&self, first: usize, lines: &[&'l str], runs: &mut Runs) -> usize {
        let Layout::Delimited(dialect) = &self.layout else { return 0 };
        let parse = |&line: &&'l str| {
            let mut count = 0;
            let cells = self.place(dialect.split_plain(line).inspect(|_| count += 1));
            let is_plain = count == self.header.columns.len() && !line.contains('"');
            is_plain.then(|| Row::parse(&cells).ok())?
        };
        let mut number = first;
        let _: Result<(), ()> = parallel::in_order(lines, parse, |row| {
            add_row(row.ok_or(())?, number, runs).map_err(drop)?;
            number += 1;
            Ok(())
        });
        number - first
    }

    fn take(&mut self, line: &str, number: usize, runs: &mut Runs) -> Result<(), String> {
        let mut cells = Vec::with_capacity(self.header.columns.len());
        let dialect = match &self.layout {
            Layout::Fixed(spans) if spans.split(line, &mut cells) => {
                return self.add_fixed(&cells, number, runs);
            }
            Layout::Fixed(_) => {
                return Err("its columns do not line up with the header's; use sacct -P".into());
            }
            Layout::Delimited(dialect) => dialect,
        };
        if !dialect.split(line, &mut cells) || cells.len() < self.needed {
            return Err(format!(
                "the row is cut short: it has {} of the header's {} columns",
                cells.len(),
                self.needed
            ));
        }
        let extra = cells.len().saturating_sub(self.header.columns.len());
        let only_padding = cells[cells.len() - extra..].iter().all(|cell| cell.trim().is_empty());
        if extra == 0 {
            return self.add(&cells, number, runs);
        }

        // Some cell holds the delimiter. Try it in the columns that could, and keep what makes sense.
        let joined = |places: Vec<usize>| {
            let mut cells = cells.clone();
            for at in places {
                let tail = cells.remove(at + 1);
                cells[at].to_mut().extend([dialect.delimiter.as_str(), &tail]);
            }
            cells
        };
        let readings = choices(&self.places(dialect), extra)
            .into_iter()
            .map(joined)
            .chain(only_padding.then(|| cells.clone()));
        let sensible: Vec<_> =
            readings.filter(|cells| Row::parse(&self.arrange(cells)).is_ok()).take(2).collect();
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

    /// The columns that could hold the delimiter. Of neighbours that we do not read, one stands for all.
    fn places(&self, dialect: &Dialect) -> Vec<usize> {
        let columns = &self.header.columns;
        let holds_text =
            |at: usize| {
                columns.get(at).copied().flatten().is_some_and(|column| {
                    column.is_free_text() || (dialect.delimiter == "," && column.is_list())
                })
            };
        let starts_unread = |at: usize| columns[at].is_none() && (at == 0 || columns[at - 1].is_some());
        (0..columns.len()).filter(|&at| holds_text(at) || starts_unread(at)).collect()
    }

    fn arrange<'a>(&self, cells: &'a [Cow<'_, str>]) -> Cells<'a> {
        self.place(cells.iter().map(AsRef::as_ref))
    }

    fn place<'a>(&self, cells: impl Iterator<Item = &'a str>) -> Cells<'a> {
        let mut text = [""; COUNT];
        for (cell, column) in cells.zip(&self.header.columns) {
            if let Some(column) = column.filter(|&column| text[column as usize].is_empty()) {
                text[column as usize] = trim(cell);
            }
        }
        Cells {
            text,
            plain_number,
            may_be_cut: self.has_cut_value || matches!(self.layout, Layout::Fixed(_)),
        }
    }

    fn add(&self, cells: &[Cow<'_, str>], number: usize, runs: &mut Runs) -> Result<(), String> {
        add_row(Row::parse(&self.arrange(cells))?, number, runs)
    }

    fn add_fixed(&mut self, cells: &[Cow<'_, str>], number: usize, runs: &mut Runs) -> Result<(), String> {
        let mut cells = self.arrange(cells);
        let restored = self.cut_ids.restore(&cells.text)?;
        if let Some(restored) = &restored {
            let [id, raw_id] = &restored.ids;
            cells.text[Column::JobID as usize] = id;
            cells.text[Column::JobIDRaw as usize] = raw_id;
            restored.caveat.inspect(|&caveat| runs.warn(caveat.into()));
        }
        add_row(Row::parse(&cells)?, number, runs)
    }
}

/// Whether a value is only the start of what sacct prints in that column.
fn is_unfinished(column: Column, value: &str) -> bool {
    let is_size = |bytes: u64| bytes.is_multiple_of(1024);
    match column {
        // Without a unit it counts bytes, and memory comes in whole pages.
        Column::MaxRSS => {
            value.parse::<f64>().is_ok_and(|number| number.fract() != 0.0 || !is_size(number as u64))
        }
        Column::Elapsed
        | Column::Timelimit
        | Column::TotalCPU
        | Column::AveCPU
        | Column::UserCPU
        | Column::SystemCPU => {
            let parts: Vec<&str> = value.split(':').collect();
            let is_whole =
                matches!(parts[..], [_, _, seconds] if seconds.len() >= 2) || value.contains(['.', ',']);
            value.starts_with(|character: char| character.is_ascii_digit()) && !is_whole
        }
        _ => false,
    }
}

/// `sacct` gives a fraction only to a time with colons or a size with a unit, so `2.880` is a spreadsheet's doing.
fn plain_number(number: &str) -> Result<Cow<'_, str>, &'static str> {
    if let [whole @ .., b'.', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9'] = number.as_bytes()
        && let [b'1'..=b'9', ..] = whole
        && whole.len() <= 3
        && whole.iter().all(u8::is_ascii_digit)
    {
        return Err("its point could mark decimals or thousands; save the file without thousands separators");
    }
    decimal_point(number)
}

/// Nearly every cell needs none, which is quicker to see than `str::trim` makes it.
fn trim(cell: &str) -> &str {
    match cell.as_bytes() {
        [] | [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
        _ => cell.trim(),
    }
}

fn add_row(row: Row<'_>, number: usize, runs: &mut Runs) -> Result<(), String> {
    if !row.unread.is_empty() {
        let mut news = row.unread.clone();
        news.retain(|&(column, _)| runs.is_first_warning_about(column));
        for alike in news.chunk_by(|(_, a), (_, b)| a == b) {
            let columns = list(alike.iter().map(|(column, _)| format!("{column:?}")));
            let (verb, why) = (if alike.len() == 1 { "is" } else { "are" }, alike[0].1);
            runs.warn(format!("line {number}: {columns} {verb} left out, here and wherever else {why}"));
        }
    }
    runs.add(row)
}

/// The ways to pick `count` of `places`, in order and with repeats; beyond a bound, only those that pick one place.
fn choices(places: &[usize], count: usize) -> Vec<Vec<usize>> {
    let mut choices = vec![Vec::new()];
    for _ in 0..count {
        if choices.len() > MAX_READINGS || count > MAX_DELIMITERS_IN_TEXT {
            return places
                .iter()
                .filter(|_| count <= MAX_READINGS)
                .map(|&place| vec![place; count])
                .collect();
        }
        let extend = |chosen: &Vec<usize>| {
            let later = places.iter().filter(|&place| Some(place) >= chosen.last());
            later.map(|&place| [chosen.as_slice(), &[place]].concat()).collect::<Vec<_>>()
        };
        choices = choices.iter().flat_map(extend).collect();
    }
    choices
}
