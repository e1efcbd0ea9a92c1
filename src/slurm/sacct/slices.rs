//! Asks for a long period in slices. slurmdbd holds a whole answer in memory, and `MaxQueryTimeRange` may refuse it.

use std::collections::HashSet;
use std::io;
use std::ops::Range;
use std::time::Duration;

use super::{AccountedRun, Runs, query_into};
use crate::model::UnixTime;
use crate::sys::clock;

/// These three are in seconds.
const FIRST_SLICE: i64 = 3600;
const SHORTEST_SLICE: i64 = 30;
/// A quiet stretch says little about the day before it, so a slice is longer only where there have long been no jobs.
const USUAL_LONGEST_SLICE: i64 = 86_400;
/// Slices are sized for about this many runs, which cost slurmdbd some 25 MiB.
const RUNS_PER_SLICE: usize = 5000;
const MOST_GROWTH: f64 = 4.0;
/// slurmdbd answers only once it has finished its search.
const SLICE_WAIT: Duration = Duration::from_secs(300);

/// Whether slurmdbd refused a query for spanning more than `MaxQueryTimeRange`.
pub fn is_too_wide(error: &io::Error) -> bool {
    error.to_string().contains("Too wide of a date range")
}

/// Puts each slice's runs into new `runs`, the latest slice first, and returns the warnings. `users` is sacct's option
/// for whose jobs are wanted. A run comes once for each slice that it touches.
pub fn query_in_slices(
    users: &str,
    period: Range<UnixTime>,
    runs: &dyn Fn() -> Runs,
    watch: &mut dyn FnMut(usize),
) -> io::Result<Vec<String>> {
    each_slice(users, period, runs, watch, &mut drop)
}

/// Does the same, but gives `take` the runs of each slice that were in no slice before it.
pub fn distinct_in_slices(
    users: &str,
    period: Range<UnixTime>,
    watch: &mut dyn FnMut(usize),
    take: &mut dyn FnMut(Vec<AccountedRun>),
) -> io::Result<Vec<String>> {
    let mut seen = HashSet::new();
    each_slice(users, period, &Runs::default, watch, &mut |mut runs| {
        runs.retain(|run| seen.insert((run.id, run.started_at.map(|start| start.0 as i64))));
        take(runs);
    })
}

fn each_slice(
    users: &str,
    period: Range<UnixTime>,
    runs: &dyn Fn() -> Runs,
    watch: &mut dyn FnMut(usize),
    take: &mut dyn FnMut(Vec<AccountedRun>),
) -> io::Result<Vec<String>> {
    let since = period.start.0.max(1.0) as i64;
    let mut until = period.end.0.min(clock::now().0).ceil() as i64;
    let mut warnings = Vec::new();
    let mut length = FIRST_SLICE;
    let mut longest_allowed = i64::MAX;
    let mut empty_for = 0;
    while until > since {
        let start = (until - length).max(since);
        let selection =
            [users.into(), format!("--starttime={}", stamp(start)), format!("--endtime={}", stamp(until))];
        let found = match query_into(
            runs().counting_from(UnixTime(start as f64)),
            &selection,
            SLICE_WAIT,
            &mut *watch,
        ) {
            Err(error) if is_too_wide(&error) && until - start > SHORTEST_SLICE => {
                longest_allowed = (until - start) / 2;
                length = longest_allowed;
                continue;
            }
            found => found?,
        };
        empty_for = if found.count == 0 { empty_for + (until - start) } else { 0 };
        // Long jobs are in every slice however short it is, so only the runs that began in it count.
        let growth = (RUNS_PER_SLICE as f64 / found.count as f64).min(MOST_GROWTH);
        let longest = USUAL_LONGEST_SLICE.max(empty_for / 4).min(longest_allowed);
        length = ((length as f64 * growth) as i64).max(SHORTEST_SLICE).min(longest);
        until = start;
        take(found.runs);
        for warning in found.warnings {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }
    Ok(warnings)
}

/// sacct is run in UTC, in which no hour comes twice.
fn stamp(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap_or_default().strftime("%Y-%m-%dT%H:%M:%S").to_string()
}
