use super::prelude::*;
use crate::advice::evidence::heap;
use crate::model::{JobNode, NodeUsage, Program, Series};
use crate::words::roughly;

const ID: RuleId = RuleId::MemoryGrowing;
const RISE: Threshold =
    Threshold::new(ID, "rise", Share(0.05), "The climb must add at least this share of the job's memory");

pub static RULE: Rule = Rule {
    id: ID,
    detects: "Memory climbed steadily for a quarter of the run or more, and never levelled off. At that rate a \
        running job reaches its memory limit before its time limit, or one that has ended would reach that or its \
        next request in a run three times as long. A heap that is filling up to its own size does not count.",
    why: "A program that leaks, or keeps every result, is killed once it runs for long enough. More memory only \
        puts that off.",
    remedy: "Look for what the program keeps from one round to the next. If it has to keep it, ask for memory in \
        step with the length of the run.",
    thresholds: &[RISE],
    yields_to: &[],
    check: Check::Run(check),
};

/// A climb is steady if each of this many equal pieces rose by between these multiples of their mean.
const PIECES: usize = 4;
const STEADY: std::ops::RangeInclusive<f64> = 0.5..=1.6;
const SHORTEST: Seconds = Seconds(8.0);
/// A program is named for a climb only if it held this share of what was added, and ran for this share of it.
const MOST_OF_THE_CLIMB: f64 = 0.7;
/// A climb is still going on if it was within this share of the run from the end.
const RECENT: f64 = 0.1;
/// A run that has ended is told if memory would have been full after this many times its length more.
const HORIZON: f64 = 2.0;
/// The same holds for a running job that has no time limit.
const HORIZON_WITHOUT_LIMIT: f64 = 10.0;

struct Climb {
    from: Seconds,
    to: Seconds,
    rise: Bytes,
    top: Bytes,
}

fn check(case: &Case<'_>) -> Option<Verdict> {
    let was_killed = symptoms::ran_out_of_memory(case);
    let on_each_node = case.job.sampled_nodes().flat_map(|(node, usage)| {
        climbs(case, usage)
            .into_iter()
            .filter_map(move |(climb, climber)| judge(case, node, usage, &climb, climber, was_killed))
    });
    let (_, message) = on_each_node.min_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
    Some(Verdict::new(Severity::Tip, case.cost_of_run(), message))
}

/// Returns the climb to the node's peak, and that within each large program, since an earlier one may have peaked higher.
fn climbs<'a>(case: &Case<'_>, usage: &'a NodeUsage) -> Vec<(Climb, Option<&'a Program>)> {
    let Some(series) = usage.memory.value().map(|memory| &memory.series) else { return Vec::new() };
    let shortest = SHORTEST.max(case.policy.min_runtime).max(usage.watched / 4.0);
    let programs = || usage.programs.iter().flat_map(|table| &table.named);
    let of_node = climb(series, Seconds::ZERO, usage.watched, shortest);
    let of_node = of_node.map(|climb| (climb, programs().find(|program| program.made_peak)));
    let of_program = |program: &'a Program| {
        let last = program.stints.last().filter(|stint| stint.length() >= shortest && !program.made_peak)?;
        // The first sample may still show the program before.
        let climb = climb(series, last.from + series.step() + Seconds(1.0), last.to, shortest)?;
        (last.memory_peak >= climb.rise * MOST_OF_THE_CLIMB).then_some((climb, Some(program)))
    };
    // Runs that each take more than the last, and give it all back, make steps but no climb.
    let lived_through = |(climb, climber): &(Climb, Option<&Program>)| {
        climber.is_none_or(|program| program.longest_life >= (climb.to - climb.from) * MOST_OF_THE_CLIMB)
    };
    of_node.into_iter().chain(programs().filter_map(of_program)).filter(lived_through).collect()
}

/// Returns the time until the node's memory is full and the finding's words, if the climb is a danger.
fn judge(
    case: &Case<'_>,
    node: &JobNode,
    usage: &NodeUsage,
    climb: &Climb,
    climber: Option<&Program>,
    was_killed: bool,
) -> Option<(Seconds, String)> {
    let limit = usage.memory.value()?.limit.into_iter().chain(case.job.memory_on(node)).min()?;
    let next_limit = case.proposal.plan.memory.filter(|&next| next < limit && !case.is_live);
    let length = climb.to - climb.from;
    let until = |limit: Bytes| Some(length * (limit - climb.top).share_of(climb.rise)?);
    let until_full = until(limit)?;
    let is_a_danger = if case.is_live {
        let time_left = case.job.time_limit().map(|limit| limit - case.job.elapsed);
        usage.watched - climb.to <= (usage.watched * RECENT).max(Seconds(3.0))
            && until_full <= time_left.unwrap_or(usage.watched * HORIZON_WITHOUT_LIMIT)
    } else {
        until(next_limit.unwrap_or(limit))? <= usage.watched * HORIZON
    };
    let is_large = climb.rise >= next_limit.unwrap_or(limit) * case.get(&RISE);
    if !is_a_danger || !is_large || climber.is_some_and(|program| stops_by_itself(program, limit)) {
        return None;
    }

    let subject =
        climber.map_or_else(|| "Memory".to_owned(), |program| format!("The memory of {}", program.name));
    let place = if case.job.node_count() > 1 { format!(" on {}", node.name) } else { String::new() };
    let reached = format!("{} of your {limit}", percent(climb.top.share_of(limit)?.min(1.0)));
    let full = format!("At this rate it is full in about {}", roughly(until_full));
    let outlook = match next_limit.and_then(until) {
        _ if was_killed => "If that is a leak, more memory only puts off the kill.".to_owned(),
        _ if case.is_live => format!("{full}."),
        Some(sooner) => format!("{full} more, and the next request in about {}.", roughly(sooner)),
        None => format!("{full} more, should it run for longer."),
    };
    let message =
        format!("{subject}{place} climbed steadily, by {} in {length}, to {reached}. {outlook}", climb.rise);
    Some((until_full, message))
}

fn stops_by_itself(program: &Program, limit: Bytes) -> bool {
    let fits = |size| heap::with_overhead(size).times(program.processes) <= limit;
    let at_most = program.heap.fixed.or(program.heap.share_of_limit.map(|share| limit * f64::from(share)));
    at_most.is_some_and(|size| {
        fits(size) && program.whole().memory_peak <= heap::with_overhead(size).times(program.processes)
    })
}

/// Returns the longest steady climb that ends at the peak between two times, and lasts at least `shortest`.
fn climb(series: &Series, from: Seconds, to: Seconds, shortest: Seconds) -> Option<Climb> {
    const STARTS: usize = 16;
    let [first, last] = [from, to].map(|time| time.share_of(series.step()).unwrap_or(0.0) as usize);
    let levels: Vec<f64> =
        series.values().take(last.saturating_add(1)).skip(first).map(Option::unwrap_or_default).collect();
    let peak = levels.iter().copied().fold(0.0, f64::max);
    let end = levels.iter().rposition(|&level| level >= peak)?;
    let from_start = |start: usize| {
        // Collected garbage and freed buffers make dips, so each point is the highest so far.
        let level_after = |piece: usize| {
            levels[start..=start + (end - start) * piece / PIECES].iter().copied().fold(0.0, f64::max)
        };
        let mean = (peak - level_after(0)) / PIECES as f64;
        let is_steady =
            (0..PIECES).all(|piece| STEADY.contains(&((level_after(piece + 1) - level_after(piece)) / mean)));
        let [from, to] = [start, end].map(|index| series.step() * (first + index + 1) as f64);
        let rise = Bytes((peak - level_after(0)) as u64);
        (is_steady && to - from >= shortest).then_some(Climb { from, to, rise, top: Bytes(peak as u64) })
    };
    (0..STARTS).map(|part| end * part / STARTS).find_map(from_start)
}
