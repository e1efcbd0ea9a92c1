//! Finds where the data starts, below any prompt, banner or title, and how it is laid out.

use std::io;

use crate::import::dialect::Dialect;
use crate::slurm::sacct::columns::Column;
use crate::sys::lines::Lines;

/// A header further down than this is not looked for.
const MAX_PREAMBLE_LINES: usize = 1000;

pub enum Start {
    Json,
    Table(Header),
}

pub struct Header {
    pub line: String,
    pub columns: Vec<Option<Column>>,
    /// It is `None` if only spaces separate the names.
    pub dialect: Option<Dialect>,
}

pub fn find(lines: &mut Lines<'_>) -> io::Result<Start> {
    let mut line = String::new();
    while lines.number < MAX_PREAMBLE_LINES {
        if lines.peek()? == Some(b'{') {
            return Ok(Start::Json);
        }
        if !lines.read(&mut line)? {
            break;
        }
        if let Some(header) = parse(&line) {
            return Ok(Start::Table(header));
        }
    }
    Err(io::Error::new(
        io::ErrorKind::InvalidData,
        "no header with a JobID column was found; run sacct without --noheader, or with --json",
    ))
}

pub fn parse(line: &str) -> Option<Header> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "+_".contains(c);
    if line.split(|c| !is_name(c)).any(|word| word == "sacct") {
        return None;
    }
    // Any of the gaps between the names may be the delimiter: the one that reveals the most columns is.
    let mut gaps: Vec<&str> = line
        .split(is_name)
        .map(|gap| gap.trim_matches([' ', '"']))
        .filter(|gap| !gap.is_empty())
        .take(64)
        .collect();
    gaps.extend(["|", ";", ",", "\t"].into_iter().filter(|&common| line.contains(common)));
    let named = |names: &mut dyn Iterator<Item = &str>| names.map(Column::named).collect::<Vec<_>>();
    let delimited = gaps.into_iter().map(|gap| {
        let dialect = Dialect::new(gap, line);
        let mut cells = Vec::new();
        dialect.split(line, &mut cells);
        (named(&mut cells.iter().map(AsRef::as_ref)), Some(dialect))
    });
    let (columns, dialect) = [(named(&mut line.split_whitespace()), None)]
        .into_iter()
        .chain(delimited)
        .max_by_key(|(columns, _)| columns.iter().flatten().count())?;
    let has_id = columns.contains(&Some(Column::JobID)) || columns.contains(&Some(Column::JobIDRaw));
    // A title may mention a column or two, but is mostly other words.
    let is_header = dialect.is_some() || columns.iter().flatten().count() * 3 >= columns.len();
    (has_id && is_header && columns.iter().flatten().count() > 1).then(|| Header {
        line: line.into(),
        columns,
        dialect,
    })
}
