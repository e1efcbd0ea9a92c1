//! One row of accounting, typed. A blank or one of Slurm's markers is unknown; anything else must be readable.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use once_cell::sync::Lazy;

use super::columns::{COUNT, Column};
use crate::slurm::tres::Tres;
use crate::slurm::values;
use crate::text::decimal_point;
use crate::usage::{Allocation, Bytes, Exit, JobId, JobState, Seconds, StepId, StepRecord, UnixTime};

static LOCAL: Lazy<TimeZone> = Lazy::new(TimeZone::system);
const MARKERS: [&str; 9] =
    ["unknown", "none", "n/a", "na", "nan", "null", "invalid", "0?", "partition_limit"];
/// In a raw memory request, the top bit means "per CPU".
const PER_CPU_BIT: u64 = 1 << 63;

pub struct Cells<'a> {
    pub text: [&'a str; COUNT],
    /// Fixed-width output ends a value that does not fit with `+`.
    pub may_be_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AskedMemory {
    Total(Bytes),
    PerCpu(Bytes),
    PerNode(Bytes),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TimeLimit {
    #[default]
    Unknown,
    Partitions,
    Unlimited,
    Of(Seconds),
}

pub struct Row<'a> {
    pub id: JobId,
    /// The tasks of an array that have not been given rows of their own; else 0.
    pub waiting_tasks: u32,
    pub is_step: bool,
    /// For a job's own row, its `step` means nothing.
    pub figures: StepRecord,
    pub uid: Option<u32>,
    pub exit: Option<Exit>,
    pub ended_at: Option<UnixTime>,
    pub limit: TimeLimit,
    pub asked_cpus: Option<u32>,
    pub asked_memory: Option<AskedMemory>,
    pub allocation: Allocation,
    pub text: [&'a str; COUNT],
    pub unread: Vec<(Column, &'static str)>,
}

struct Parser<'c, 'a> {
    cells: &'c Cells<'a>,
    unread: Vec<(Column, &'static str)>,
}

impl<'a> Parser<'_, 'a> {
    fn cell(&mut self, column: Column) -> Option<&'a str> {
        let text = self.cells.text[column as usize];
        if self.cells.may_be_cut && text.ends_with('+') {
            self.unread.push((column, "sacct cut it short; use sacct -P"));
            return None;
        }
        let is_marker = !text.starts_with(|c: char| matches!(c, '1'..='9'))
            && MARKERS.iter().any(|marker| marker.eq_ignore_ascii_case(text));
        (!text.is_empty() && !is_marker).then_some(text)
    }

    fn get<T>(
        &mut self,
        column: Column,
        expected: &str,
        read: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let Some(text) = self.cell(column) else { return Ok(None) };
        let number = decimal_point(text).map_err(|why| format!("{column:?} is {text:?}, and {why}"))?;
        read(&number).map(Some).ok_or_else(|| format!("{column:?} is {text:?}, which is not {expected}"))
    }

    fn count(&mut self, column: Column) -> Result<Option<u32>, String> {
        let count = self.get(column, "a count", |text| values::size(text, Bytes(1)))?;
        Ok(count
            .and_then(|count| u32::try_from(count.0).ok())
            .filter(|&count| count > 0 && count < 0xffff_fffe))
    }

    fn duration(&mut self, column: Column) -> Result<Option<Seconds>, String> {
        self.get(column, "a time such as 1-02:03:04", values::duration)
    }

    /// Only for putting things in order, so one that cannot be read is left out with a warning.
    fn moment(&mut self, column: Column) -> Option<UnixTime> {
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

    fn tres(&mut self, column: Column) -> Result<Tres<'a>, String> {
        let text = self.cell(column).unwrap_or_default();
        let is_list = text.is_empty() || text.split(',').all(|item| item.contains('='));
        is_list
            .then_some(Tres(text))
            .ok_or_else(|| format!("{column:?} is {text:?}, which is not a list such as cpu=4,mem=8G"))
    }

    fn state(&mut self) -> Result<Option<JobState>, String> {
        match self.cells.text[Column::State as usize] {
            "" => Ok(None),
            text => JobState::parse(text)
                .map(Some)
                .ok_or_else(|| format!("State is {text:?}, which is not one of Slurm's states")),
        }
    }

    fn limit(&mut self) -> Result<TimeLimit, String> {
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
    fn asked_memory(&mut self) -> Result<Option<AskedMemory>, String> {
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
                    _ => (text.trim_end_matches('?'), AskedMemory::Total),
                };
            Some(values::size_or_marker(size, Bytes::mib(1))?.filter(|&size| size > Bytes::ZERO).map(scope))
        };
        Ok(self.get(Column::ReqMem, "a size such as 4G", read)?.flatten())
    }
}

impl<'a> Row<'a> {
    pub fn parse(cells: &Cells<'a>) -> Result<Self, String> {
        let mut parser = Parser { cells, unread: Vec::new() };
        let (id, waiting_tasks, step) = identify(cells)?;
        let (started_at, ended_at) = (parser.moment(Column::Start), parser.moment(Column::End));
        let whole_seconds = parser
            .get(Column::ElapsedRaw, "a number of seconds", |text| values::decimal(text).map(Seconds))?;
        let elapsed = whole_seconds
            .or(parser.duration(Column::Elapsed)?)
            .or_else(|| Some(ended_at?.since(started_at?)));
        let (held, asked) = (parser.tres(Column::AllocTRES)?, parser.tres(Column::ReqTRES)?);
        let (total, most) = (parser.tres(Column::TRESUsageInTot)?, parser.tres(Column::TRESUsageInMax)?);
        let parts = parser
            .duration(Column::UserCPU)?
            .zip(parser.duration(Column::SystemCPU)?)
            .map(|(user, system)| user + system);
        let used = |tres: Tres<'_>, name| {
            tres.get(name).and_then(|size| values::size(size, Bytes(1))).filter(|&size| size > Bytes::ZERO)
        };
        let cpu_in = |tres: Tres<'_>| tres.get("cpu").and_then(values::duration);
        let figures = StepRecord {
            step: step.unwrap_or(StepId(0)),
            state: parser.state()?,
            started_at,
            elapsed,
            nodes: parser
                .count(Column::NNodes)?
                .or_else(|| held.count("node"))
                .or(parser.count(Column::ReqNodes)?),
            tasks: parser.count(Column::NTasks)?,
            // Some releases leave TotalCPU at zero.
            cpu_time: [parser.duration(Column::TotalCPU)?.or(parts), cpu_in(total)]
                .into_iter()
                .flatten()
                .reduce(Seconds::max),
            busiest_task_cpu: cpu_in(most),
            largest_task: parser
                .get(Column::MaxRSS, "a size such as 4G", |text| values::size_or_marker(text, Bytes(1)))?
                .flatten()
                .or_else(|| used(most, "mem")),
            all_tasks: used(total, "mem"),
            gpu_percent: total.count("gres/gpuutil").filter(|&percent| percent > 0 && percent < 10_000_000),
            gpu_memory: used(total, "gres/gpumem"),
        };
        let mut allocation = if step.is_none() { held.allocation() } else { Allocation::default() };
        allocation.cpus = allocation.cpus.or(parser.count(Column::AllocCPUS)?);
        let exit = |text: &str| match text
            .split(':')
            .map(|part| part.parse::<u8>().ok())
            .collect::<Option<Vec<_>>>()?
            .as_slice()
        {
            [_, signal, ..] if *signal > 0 => Some(Exit::Signal(*signal)),
            parts => parts.first().copied().map(Exit::Code),
        };
        Ok(Self {
            id,
            waiting_tasks,
            is_step: step.is_some(),
            uid: parser.cell(Column::UID).and_then(|uid| uid.parse().ok()),
            exit: parser
                .cell(Column::ExitCode)
                .filter(|_| figures.state == Some(JobState::Failed))
                .and_then(exit),
            figures,
            ended_at,
            limit: parser.limit()?,
            asked_cpus: asked.count("cpu").or(parser.count(Column::ReqCPUS)?),
            asked_memory: parser.asked_memory()?.or_else(|| asked.memory().map(AskedMemory::Total)),
            allocation,
            text: cells.text,
            unread: parser.unread,
        })
    }
}

/// The job, the tasks in a range such as `125_[2-50%5]`, and the step.
fn identify(cells: &Cells<'_>) -> Result<(JobId, u32, Option<StepId>), String> {
    let [named, raw] =
        [Column::JobID, Column::JobIDRaw].map(|column| cells.text[column as usize].trim_start_matches('\''));
    let read = |text: &str| {
        // A spreadsheet may have turned the dot into a decimal comma.
        let (job, step) = text
            .split_once(['.', ','])
            .filter(|_| !text.contains('['))
            .map_or((text, None), |(job, step)| (job, Some(step)));
        let step = step.map(|step| step_named(step, cells.may_be_cut).ok_or(())).transpose().ok()?;
        match job.split_once("_[") {
            Some((array, ranges)) => Some((JobId::plain(array.parse().ok()?), count_tasks(ranges)?, None)),
            None => Some((JobId::parse(job)?, 0, step)),
        }
    };
    let by_raw = read(raw);
    let (mut id, waiting, step) =
        read(named).or(by_raw.filter(|_| named.is_empty() || named.ends_with('+'))).ok_or_else(|| {
            let text = if named.is_empty() { raw } else { named };
            if text.ends_with('+') {
                format!("sacct cut the JobID {text:?} short; use sacct -P")
            } else {
                format!("{text:?} is not a job's id")
            }
        })?;
    id.raw = by_raw.map_or(id.raw, |(raw, ..)| raw.raw);
    Ok((id, waiting, step))
}

fn step_named(name: &str, may_be_cut: bool) -> Option<StepId> {
    match name.strip_suffix('+').filter(|_| may_be_cut) {
        Some(start) => [StepId::BATCH, StepId::EXTERN, StepId::INTERACTIVE]
            .into_iter()
            .find(|step| !start.is_empty() && step.to_string().starts_with(start)),
        // One step over several components is written as `0+1`.
        None => StepId::parse(name.split('+').next()?),
    }
}

/// Slurm cuts a long list short, so this can be a lower bound.
pub fn count_tasks(ranges: &str) -> Option<u32> {
    let list = ranges.split(['%', ']', '+']).next()?.trim_end_matches(['.', ',', '-']);
    list.split(',').try_fold(0_u32, |count, range| {
        let (range, stride) = range
            .split_once(':')
            .map_or(Some((range, 1)), |(range, stride)| Some((range, stride.parse().ok()?)))?;
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        count.checked_add(
            last.parse::<u32>()
                .ok()?
                .saturating_sub(first.parse().ok()?)
                .checked_div(stride)?
                .checked_add(1)?,
        )
    })
}
