//! Finds where the data starts, below any prompt, banner or title, and how it is laid out.

use std::io;

use super::headings::is_saccts;
use super::seff;
use crate::import::dialect::Dialect;
use crate::slurm::sacct::Runs;
use crate::slurm::sacct::columns::Column;
use crate::sys::lines::Lines;

/// Data that starts further down than this is not looked for.
const MAX_PREAMBLE_LINES: usize = 1000;
/// This is several times the length of `sacct --format=ALL`'s header.
const MAX_HEADER_BYTES: usize = 16 << 10;

pub enum Start {
    Json,
    Table(Header),
    /// The whole file has been read, and has only what `seff` printed.
    Seff(seff::Blocks),
}

#[derive(Clone)]
pub struct Header {
    pub line: String,
    pub headings: Vec<String>,
    /// There is one for each heading. It is `None` for a column that is not read.
    pub columns: Vec<Option<Column>>,
    /// It is `None` if only spaces separate the names.
    pub dialect: Option<Dialect>,
}

impl Header {
    pub fn of(line: String, headings: Vec<String>, dialect: Option<Dialect>) -> Self {
        // An id that was read as a JobID is right whichever of the two it is.
        let cut_id = |heading: &str| match heading.to_ascii_lowercase().as_str() {
            "jobi" => Some(Column::JobID),
            "jobidr" | "jobidra" => Some(Column::JobIDRaw),
            _ => None,
        };
        let columns =
            headings.iter().map(|heading| Column::named(heading).or_else(|| cut_id(heading))).collect();
        Self { line, headings, columns, dialect }
    }

    pub fn id_position(&self) -> Option<usize> {
        self.columns.iter().position(|column| matches!(column, Some(Column::JobID | Column::JobIDRaw)))
    }

    pub fn has_id(&self) -> bool {
        self.id_position().is_some()
    }

    fn known_headings(&self) -> usize {
        self.headings.iter().filter(|heading| is_saccts(heading)).count()
    }
}

/// A table has more than `seff` shows, so a file with both is read for its table.
pub fn find(lines: &mut Lines<'_>, runs: &mut Runs) -> io::Result<Start> {
    let mut blocks = seff::Blocks::default();
    let mut line = String::new();
    while lines.number < MAX_PREAMBLE_LINES || blocks.are_found() {
        if !blocks.are_found() && lines.peek()? == Some(b'{') {
            return Ok(Start::Json);
        }
        if !lines.read(&mut line)? {
            break;
        }
        if line.contains('\u{a0}') {
            lines.has_hard_spaces = true;
            line = line.replace('\u{a0}', " ");
        }
        if let Some(header) = parse(&line, lines.peek()? == Some(b'-')) {
            if blocks.are_found() {
                runs.warn(format!(
                    "seff's output is skipped, since sacct's follows on line {}",
                    lines.number
                ));
            }
            return Ok(Start::Table(header));
        }
        blocks.take(&line, lines.number);
    }
    if blocks.are_found() {
        return Ok(Start::Seff(blocks));
    }
    let place = if lines.number < MAX_PREAMBLE_LINES { "" } else { " in the first 1,000 lines" };
    Err(io::Error::new(
        io::ErrorKind::InvalidData,
        format!(
            "no header with a JobID column was found{place}, and no output of seff; \
             if sacct ran with --noheader, give its list of columns to --sacct-columns"
        ),
    ))
}

/// `is_underlined` says that the next line begins with a dash.
pub fn parse(line: &str, is_underlined: bool) -> Option<Header> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "+_".contains(c);
    let may_name_an_id = || line.as_bytes().windows(3).any(|word| word.eq_ignore_ascii_case(b"job"));
    if line.trim_end().len() > MAX_HEADER_BYTES
        || !may_name_an_id()
        || line.split(|c| !is_name(c)).any(|word| word == "sacct")
    {
        return None;
    }
    // Any of the gaps between the names may be the delimiter: the one that reveals the most columns is.
    let mut gaps: Vec<&str> = line
        .split(is_name)
        .map(|gap| gap.trim_matches([' ', '"']))
        .filter(|gap| !gap.is_empty())
        .take(64)
        .collect();
    gaps.dedup();
    gaps.extend(["|", ";", ",", "\t"].into_iter().filter(|&common| line.contains(common)));
    let delimited = gaps.into_iter().map(|gap| {
        let dialect = Dialect::new(gap, line);
        let mut cells = Vec::new();
        dialect.split(line, &mut cells);
        Header::of(line.into(), cells.iter().map(|cell| cell.trim().into()).collect(), Some(dialect))
    });
    let spaced = Header::of(line.into(), line.split_whitespace().map(Into::into).collect(), None);
    let header = [spaced].into_iter().chain(delimited).max_by_key(Header::known_headings)?;
    let known = header.known_headings();
    // A title may mention a column or two, but is mostly other words.
    let is_header = match header.dialect {
        Some(_) => known > 1,
        None => known > 1 && known * 3 >= header.headings.len(),
    };
    let is_a_table = || is_underlined && header.headings.len() > 1 && header.id_position() == Some(0);
    (header.has_id() && (is_header || is_a_table())).then_some(header)
}
