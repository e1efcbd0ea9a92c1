//! The columns of a file that was saved with `--noheader`, as the user names them.

use std::str::FromStr;

use super::fixed_width::Spans;
use super::header::Header;
use super::headings::{default_width, name_and_width};
use super::table::Layout;
use crate::import::dialect::Dialect;

/// A list such as `JobID,JobName%30,State`, as it was given to `sacct --format`.
#[derive(Clone, Debug)]
pub struct NamedColumns {
    names: Vec<String>,
    widths: Vec<usize>,
}

impl FromStr for NamedColumns {
    type Err = &'static str;

    fn from_str(list: &str) -> Result<Self, Self::Err> {
        let items = list.split([',', '|', ' ']).filter(|item| !item.is_empty()).map(name_and_width);
        let (names, widths) = items
            .map(|(name, width)| (name.to_owned(), width.unwrap_or_else(|| default_width(name))))
            .unzip();
        let columns = Self { names, widths };
        if columns.header().has_id() {
            Ok(columns)
        } else {
            Err("JobID or JobIDRaw must be among the columns")
        }
    }
}

impl NamedColumns {
    pub(super) fn header(&self) -> Header {
        Header::of(String::new(), self.names.clone(), None)
    }

    /// Returns the ways in which a file that has these lines might be laid out, the likeliest first.
    pub(super) fn layouts(&self, lines: &[&str]) -> Vec<Layout> {
        // Any --delimiter shows after an id that comes first.
        let is_of_an_id = |c: char| c.is_alphanumeric() || "_.+".contains(c);
        let first_row = lines.iter().find(|line| line.starts_with(|c: char| c.is_ascii_digit()));
        let after_id = first_row.and_then(|row| row.split(is_of_an_id).find(|gap| !gap.is_empty()));
        let delimiters = after_id.filter(|gap| !gap.contains(' ')).into_iter().chain(["|", ";", "\t", ","]);
        let delimited = delimiters.map(|delimiter| Layout::Delimited(Dialect::new(delimiter, "")));
        delimited.chain([Layout::Fixed(Spans::of_widths(&self.widths))]).collect()
    }
}
