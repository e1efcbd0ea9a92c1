//! A row's cells, and their values. A blank or one of Slurm's markers is unknown; anything else must be readable.

use std::borrow::Cow;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use once_cell::sync::Lazy;

use super::accounted_run::{AskedMemory, TimeLimit};
use super::columns::{COUNT, Column};
use crate::model::{Bytes, JobState, Seconds, UnixTime};
use crate::slurm::tres::Tres;
use crate::slurm::values;

static LOCAL: Lazy<TimeZone> = Lazy::new(TimeZone::system);
const MARKERS: [&str; 9] =
    ["unknown", "none", "n/a", "na", "nan", "null", "invalid", "0?", "partition_limit"];
/// In a raw memory request, the top bit means "per CPU".
const PER_CPU_BIT: u64 = 1 << 63;

pub struct Cells<'a> {
    pub text: [&'a str; COUNT],
    /// Undoes what a spreadsheet may have done to a number, or says why it cannot.
    pub plain_number: fn(&str) -> Result<Cow<'_, str>, &'static str>,
    /// Fixed-width output ends a value that does not fit with `+`.
    pub may_be_cut: bool,
}

pub struct Parser<'c, 'a> {
    pub cells: &'c Cells<'a>,
    pub unread: Vec<(Column, &'static str)>,
}

impl<'a> Parser<'_, 'a> {
    #[inline]
    pub fn cell(&mut self, column: Column) -> Option<&'a str> {
        // Most columns are absent, and this much is done in line.
        Some(self.cells.text[column as usize]).filter(|text| !text.is_empty() && self.is_value(column, text))
    }

    fn is_value(&mut self, column: Column, text: &str) -> bool {
        if self.cells.may_be_cut && text.ends_with('+') {
            self.unread.push((column, "sacct cut it short; use sacct -P"));
            return false;
        }
        text.as_bytes().last().is_some_and(u8::is_ascii_digit)
            || !MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text))
    }

    pub fn get<T>(
        &mut self,
        column: Column,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.cell(column) else { return Ok(None) };
        let number =
            (self.cells.plain_number)(text).map_err(|why| format!("{column:?} is {text:?}, and {why}"))?;
        read(&number).map(Some).ok_or_else(|| format!("{column:?} is {text:?}, which is not {expected}"))
    }

    pub fn count(&mut self, column: Column) -> Result<Option<u32>, String> {
        let count = self.get(column, "a count", |text| values::size(text, Bytes(1)))?;
        Ok(count
            .and_then(|count| u32::try_from(count.0).ok())
            .filter(|&count| count > 0 && count < 0xffff_fffe))
    }

    pub fn duration(&mut self, column: Column) -> Result<Option<Seconds>, String> {
        self.get(column, "a time such as 1-02:03:04", values::duration)
    }

    /// Reads `AveCPU`, the mean of a step's tasks. Some releases print one of their markers there as millions of years.
    pub fn mean_cpu_time(&mut self) -> Option<Seconds> {
        let text = self.cell(Column::AveCPU)?;
        let time = (self.cells.plain_number)(text).ok().and_then(|number| values::duration(&number));
        if time.is_none() {
            self.unread.push((Column::AveCPU, "it is not a time such as 1-02:03:04"));
        }
        time.filter(|time| time.0 < f64::from(u32::MAX))
    }

    /// Only for putting things in order, so one that cannot be read is left out with a warning.
    pub fn moment(&mut self, column: Column) -> Option<UnixTime> {
        let text = self.cell(column)?;
        let civil = || LOCAL.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        let stamp =
            || (if text.len() > 19 { text.parse::<jiff::Timestamp>().ok() } else { None }).or_else(civil);
        let seconds = text.parse::<u32>().ok().map(f64::from).or_else(|| Some(stamp()?.as_second() as f64));
        if seconds.is_none() {
            self.unread.push((column, "it is not written as 2025-01-31T09:00:00"));
        }
        seconds.filter(|&seconds| seconds > 0.0).map(UnixTime)
    }

    pub fn tres(&mut self, column: Column) -> Result<Tres<'a>, String> {
        let text = self.cell(column).unwrap_or_default();
        let is_list = text.is_empty() || text.split(',').all(|item| item.contains('='));
        is_list
            .then_some(Tres(text))
            .ok_or_else(|| format!("{column:?} is {text:?}, which is not a list such as cpu=4,mem=8G"))
    }

    pub fn state(&mut self) -> Result<Option<JobState>, String> {
        match self.cells.text[Column::State as usize] {
            "" => Ok(None),
            text => JobState::parse(text)
                .map(Some)
                .ok_or_else(|| format!("State is {text:?}, which is not one of Slurm's states")),
        }
    }

    pub fn limit(&mut self) -> Result<TimeLimit, String> {
        let says = |word: &str| {
            [Column::Timelimit, Column::TimelimitRaw].iter().any(|&column| {
                let text = self.cells.text[column as usize];
                text.len() >= word.len()
                    && text.as_bytes()[..word.len()].eq_ignore_ascii_case(word.as_bytes())
            })
        };
        Ok(if says("unlimited") {
            TimeLimit::Unlimited
        } else if says("partition") {
            TimeLimit::Partitions
        } else {
            let minutes = self.count(Column::TimelimitRaw)?.map(|minutes| Seconds::minutes(minutes.into()));
            minutes
                .or(self.duration(Column::Timelimit)?)
                .filter(|&limit| limit > Seconds::ZERO)
                .map_or(TimeLimit::Unknown, TimeLimit::Of)
        })
    }

    /// Before 21.08 a `c` or `n` gave the scope; since then it is the job's total.
    pub fn asked_memory(&mut self) -> Result<Option<AskedMemory>, String> {
        let read = |text: &str| {
            if let Ok(raw @ PER_CPU_BIT..) = text.parse::<u64>() {
                return Some(
                    (raw - PER_CPU_BIT < 1 << 40).then(|| AskedMemory::PerCpu(Bytes::mib(raw - PER_CPU_BIT))),
                );
            }
            let (size, scope): (_, fn(Bytes) -> AskedMemory) =
                match (text.strip_suffix(['c', 'C']), text.strip_suffix(['n', 'N'])) {
                    (Some(size), _) => (size, AskedMemory::PerCpu),
                    (_, Some(size)) => (size, AskedMemory::PerNode),
                    _ => (text, AskedMemory::Total),
                };
            // sacct prints its marker for an unknown size as a number in the unit `?`, such as `16?`.
            if size.ends_with('?') {
                return Some(None);
            }
            Some(values::size_or_marker(size, Bytes::mib(1))?.filter(|&size| size > Bytes::ZERO).map(scope))
        };
        Ok(self.get(Column::ReqMem, "a size such as 4G", read)?.flatten())
    }
}
