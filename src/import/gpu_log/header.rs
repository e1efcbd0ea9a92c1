//! The line that names a log's columns.

use super::columns::Column;
use crate::import::dialect::Dialect;

pub const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];

pub struct Header {
    pub dialect: Dialect,
    pub columns: Vec<Option<Column>>,
}

impl Header {
    pub fn parse(line: &str) -> Option<Self> {
        if line.contains("--query") {
            return None;
        }
        let with = |delimiter| {
            let dialect = Dialect::new(delimiter, line);
            let mut names = Vec::new();
            dialect.split(line, &mut names);
            let named = names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1);
            Self { columns: names[..named].iter().map(|name| Column::named(name)).collect(), dialect }
        };
        let header = DELIMITERS
            .map(with)
            .into_iter()
            .rev()
            .max_by_key(|header| header.columns.iter().flatten().count())?;
        header.columns.iter().flatten().any(|column| column.is_measurement()).then_some(header)
    }
}
