//! The trend: a tally for each calendar week. A run that spans several has its hours shared out among them.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use super::scope::Period;
use super::tally::Tally;
use crate::model::{RuleId, RunRow, UnixTime};

pub struct Week {
    pub monday: Date,
    /// The report's period covers only a part of it.
    pub is_partial: bool,
    pub tally: Tally,
    ends_at: UnixTime,
}

pub struct Weeks {
    zone: TimeZone,
    period: Period,
    /// The key is the second at which the week begins.
    by_start: BTreeMap<i64, Week>,
}

pub fn monday_of(time: UnixTime, zone: &TimeZone) -> Option<Date> {
    let day = zone.to_datetime(Timestamp::from_second(time.0 as i64).ok()?).date();
    day.checked_sub(day.weekday().to_monday_zero_offset().days()).ok()
}

impl Weeks {
    pub fn new(period: Period, zone: TimeZone) -> Self {
        Self { zone, period, by_start: BTreeMap::new() }
    }

    /// The run must be within the period. One whose start is unknown is in no week.
    pub fn add(&mut self, row: &RunRow<'_>, rules: &[RuleId]) {
        let until = self.period.until.map_or(f64::INFINITY, |until| until.0);
        let mut since = UnixTime(row.started_at.0.max(self.period.since.map_or(0.0, |since| since.0)));
        while row.started_at.0 > 0.0
            && let Some(week) = self.week_of(since)
        {
            let part = Period { since: Some(since), until: Some(UnixTime(week.ends_at.0.min(until))) };
            if let Some(hours) = part.hours_of(row) {
                week.tally.add(&Tally::of(row, rules, hours));
            }
            since = week.ends_at;
            if since.0 >= row.ended_at.0.min(until) {
                return;
            }
        }
    }

    fn week_of(&mut self, time: UnixTime) -> Option<&mut Week> {
        let known = self.by_start.range(..=time.0 as i64).next_back().filter(|(_, week)| time < week.ends_at);
        if let Some((&start, _)) = known {
            return self.by_start.get_mut(&start);
        }
        let monday = monday_of(time, &self.zone)?;
        let start_of =
            |day: Date| Some(UnixTime(self.zone.to_timestamp(day.into()).ok()?.as_second() as f64));
        let (starts_at, ends_at) = (start_of(monday)?, start_of(monday.checked_add(1.week()).ok()?)?);
        let is_partial = self.period.since.is_some_and(|since| since > starts_at)
            || self.period.until.is_some_and(|until| until < ends_at);
        let week = Week { monday, is_partial, tally: Tally::default(), ends_at };
        Some(self.by_start.entry(starts_at.0 as i64).or_insert(week))
    }

    /// The earliest comes first. A week in which nothing ran is left out.
    pub fn all(&self) -> impl Iterator<Item = &Week> + Clone {
        self.by_start.values()
    }
}
