//! Which runs a report is about.

use crate::model::{RunRow, UnixTime};

/// An end that is `None` is open.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub since: Option<UnixTime>,
    pub until: Option<UnixTime>,
}

impl Period {
    /// Returns how many of the run's hours fall within the period, unless it lies outside.
    pub fn hours_of(self, row: &RunRow<'_>) -> Option<f64> {
        let since = self.since.map_or(f64::NEG_INFINITY, |since| since.0);
        let until = self.until.map_or(f64::INFINITY, |until| until.0);
        let (start, end) = (row.started_at.0, row.ended_at.0);
        let overlap = end.min(until) - start.max(since);
        if end > start {
            (overlap > 0.0).then(|| row.elapsed.hours() * overlap / (end - start))
        } else {
            (since..until).contains(&start).then(|| row.elapsed.hours())
        }
    }
}

/// An empty list stands for all.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub period: Period,
    pub users: Vec<String>,
    pub accounts: Vec<String>,
    pub partitions: Vec<String>,
}

impl Scope {
    /// Whether the run is of the chosen users, accounts and partitions, whenever it ran.
    pub fn chooses(&self, row: &RunRow<'_>) -> bool {
        self.has(row.user.as_deref(), row.account.as_deref(), row.partition.as_deref())
    }

    pub fn has(&self, user: Option<&str>, account: Option<&str>, partition: Option<&str>) -> bool {
        let is_among = |names: &[String], is_it: &dyn Fn(&str) -> bool| {
            names.is_empty() || names.iter().any(|name| is_it(name))
        };
        // Slurm itself ignores the case of an account's name.
        let is_account = |name: &str| account.is_some_and(|own| own.eq_ignore_ascii_case(name));
        is_among(&self.users, &|name| user == Some(name))
            && is_among(&self.accounts, &is_account)
            && is_among(&self.partitions, &|name| partition == Some(name))
    }
}
