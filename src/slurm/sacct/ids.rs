//! Which job, tasks and step a row is about.

use super::cells::Cells;
use super::columns::Column;
use crate::model::{JobId, StepId};

/// The job, the tasks in a range such as `125_[2-50%5]`, and the step.
pub fn identify(cells: &Cells<'_>) -> Result<(JobId, u32, Option<StepId>), String> {
    let [named, raw] =
        [Column::JobID, Column::JobIDRaw].map(|column| cells.text[column as usize].trim_start_matches('\''));
    let read = |text: &str| {
        // A spreadsheet may have turned the dot into a decimal comma.
        let (job, step) = text
            .split_once(['.', ','])
            .filter(|_| !text.contains('['))
            .map_or((text, None), |(job, step)| (job, Some(step)));
        let step = step.map(|step| step_named(step).ok_or(())).transpose().ok()?;
        match job.split_once("_[") {
            Some((array, ranges)) => Some((JobId::plain(array.parse().ok()?), count_tasks(ranges)?, None)),
            None => Some((JobId::parse(job)?, 0, step)),
        }
    };
    let by_raw = read(raw);
    let by_name = if named == raw { by_raw } else { read(named) };
    let (mut id, waiting, step) = by_name
        .or(if named.is_empty() || named.ends_with('+') { by_raw } else { None })
        .ok_or_else(|| {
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

/// One step over several components is written as `0+1`.
pub fn step_named(name: &str) -> Option<StepId> {
    StepId::parse(name.split('+').next()?)
}

/// Slurm cuts a long list short, so this can be a lower bound.
fn count_tasks(ranges: &str) -> Option<u32> {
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
