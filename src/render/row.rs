//! One row of the table of what was requested and used.

use super::page::{Page, shorten};
use crate::words::percent;

pub const NOT_MEASURED: &str = "not measured";
/// The room for what was used, where a share follows it.
pub const USED_WIDTH: usize = 27;

#[derive(Default)]
pub struct Row {
    pub label: String,
    pub requested: String,
    pub used: String,
    pub share: Option<f64>,
    pub over_time: String,
}

impl Row {
    pub fn new(label: &str, requested: Option<String>, used: String) -> Self {
        Self {
            label: label.into(),
            requested: requested.unwrap_or_else(|| "-".into()),
            used,
            ..Self::default()
        }
    }

    pub fn write(self, page: &mut Page) {
        let Self { label, requested, used, over_time, .. } = self;
        let share = self.share.map(percent).unwrap_or_default();
        let room = if share.is_empty() && over_time.is_empty() { 55 } else { USED_WIDTH };
        page.line(format!(
            "{label:<10}{:<15}{:<USED_WIDTH$}{share:>4}   {over_time}",
            shorten(requested, 14),
            shorten(used, room)
        ));
    }
}

/// "from 3% (a) to 90% (b), median 80%".
pub fn spread<T>(
    mut parts: Vec<(f64, T)>,
    figure: impl Fn(f64) -> String,
    name: impl Fn(&T) -> String,
) -> Option<String> {
    parts.sort_by(|a, b| a.0.total_cmp(&b.0));
    let least = parts.first()?;
    let most = parts.last()?;
    let named = |part: &(f64, T)| format!("{} ({})", figure(part.0), name(&part.1));
    Some(format!("from {} to {}, median {}", named(least), named(most), figure(parts[parts.len() / 2].0)))
}
