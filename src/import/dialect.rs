//! Splits a line into cells, the way its header shows it to be written.

use std::borrow::Cow;

#[derive(Clone, Debug)]
pub struct Dialect {
    pub delimiter: String,
    /// Programs do not quote, so a quote in their output is the user's text. Spreadsheets do.
    quotes: bool,
}

impl Dialect {
    pub fn new(delimiter: &str, header: &str) -> Self {
        Self {
            delimiter: delimiter.into(),
            quotes: header.contains('"') || matches!(delimiter, "," | ";" | "\t"),
        }
    }

    /// The cells of a line in which no quote counts.
    pub fn split_plain<'a>(&self, line: &'a str) -> impl Iterator<Item = &'a str> {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let text = rest?;
            // Cells are too short for a vectorised search to pay.
            let end = match self.delimiter.as_bytes() {
                &[delimiter] => text.bytes().position(|byte| byte == delimiter),
                _ => text.find(&self.delimiter),
            };
            rest = end.map(|end| &text[end + self.delimiter.len()..]);
            Some(&text[..end.unwrap_or(text.len())])
        })
    }

    /// The cells, not trimmed. False if the line ends inside quotes.
    pub fn split<'a>(&self, line: &'a str, cells: &mut Vec<Cow<'a, str>>) -> bool {
        cells.clear();
        let delimiter = self.delimiter.as_str();
        if !(self.quotes && line.contains('"')) {
            cells.extend(self.split_plain(line).map(Cow::from));
            return true;
        }
        let mut rest = Some(line);
        while let Some(text) = rest {
            let quoted =
                text.trim_start_matches(' ').strip_prefix('"').map(|inner| (inner, closing_quote(inner)));
            let unquoted = match quoted {
                Some((_, None)) => return false,
                Some((inner, Some(end))) => {
                    let after = inner[end + 1..].trim_start_matches(' ');
                    (after.is_empty() || after.starts_with(delimiter))
                        .then(|| (inner[..end].replace("\"\"", "\""), after))
                }
                None => None,
            };
            let (cell, after) = unquoted.map_or_else(
                || {
                    text.split_once(delimiter)
                        .map_or((text.into(), None), |(cell, after)| (cell.into(), Some(after)))
                },
                |(cell, after)| (Cow::Owned(cell), after.strip_prefix(delimiter)),
            );
            cells.push(cell);
            rest = after;
        }
        true
    }
}

fn closing_quote(inner: &str) -> Option<usize> {
    let mut quotes = inner.match_indices('"').map(|(at, _)| at).peekable();
    while let Some(at) = quotes.next() {
        if quotes.next_if_eq(&(at + 1)).is_none() {
            return Some(at);
        }
    }
    None
}

/// Rewrites a spreadsheet's decimal comma. Refuses `1,234`, which could as well be a thousand and more.
pub fn decimal_point(number: &str) -> Result<Cow<'_, str>, &'static str> {
    let Some((whole, fraction)) = number.as_bytes().contains(&b',').then(|| number.split_once(',')).flatten()
    else {
        return Ok(number.into());
    };
    let digits = fraction.bytes().take_while(u8::is_ascii_digit).count();
    if digits == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0') && !whole.contains(':') {
        return Err("its comma could mark decimals or thousands; save the file without thousands separators");
    }
    Ok(format!("{whole}.{fraction}").into())
}
