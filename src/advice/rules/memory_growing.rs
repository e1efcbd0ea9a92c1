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
        running job reaches its memory limit before its time limit, or one that has ended would have in a run \
        three times as long. A heap that is filling up to its own size does not count.",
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
    let on_each_node = case.job.sampled_nodes().filter_map(|(node, usage)| on_node(case, node, usage));
    let (_, message) = on_each_node.min_by(|a, b| a.0.0.total_cmp(&b.0.0))?;
    Some(Verdict::new(Severity::Tip, case.cost_of_run(), message))
}

/// Returns the time until the node's memory is full, and the finding's words.
fn on_node(case: &Case<'_>, node: &JobNode, usage: &NodeUsage) -> Option<(Seconds, String)> {
    let memory = usage.memory.value()?;
    let limit = memory.limit.into_iter().chain(case.job.memory_on(node)).min()?;
    let climb = climb(&memory.series, SHORTEST.max(case.policy.min_runtime).max(usage.watched / 4.0))?;
    let length = climb.to - climb.from;
    let until_full = length * (limit - climb.top).share_of(climb.rise)?;
    let is_a_danger = if case.is_live {
        let time_left = case.job.time_limit().map(|limit| limit - case.job.elapsed);
        usage.watched - climb.to <= (usage.watched * RECENT).max(Seconds(3.0))
            && until_full <= time_left.unwrap_or(usage.watched * HORIZON_WITHOUT_LIMIT)
    } else {
        until_full <= usage.watched * HORIZON
    };
    let climber = usage.programs.iter().flat_map(|table| &table.named).find(|program| program.made_peak);
    if !is_a_danger
        || climb.rise < limit * case.get(&RISE)
        || climber.is_some_and(|program| stops_by_itself(program, limit))
    {
        return None;
    }

    let subject =
        climber.map_or_else(|| "Memory".to_owned(), |program| format!("The memory of {}", program.name));
    let place = if case.job.node_count() > 1 { format!(" on {}", node.name) } else { String::new() };
    let reached = format!("{} of your {limit}", percent(climb.top.share_of(limit)?.min(1.0)));
    let outlook = if symptoms::ran_out_of_memory(case) {
        "If that is a leak, more memory only puts off the kill.".to_owned()
    } else if case.is_live {
        format!("At this rate it is full in about {}.", roughly(until_full))
    } else {
        format!(
            "At this rate it is full in about {} more, so a longer run would be killed.",
            roughly(until_full)
        )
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

/// Returns the longest steady climb that ends at the series' peak and lasts at least `shortest`.
fn climb(series: &Series, shortest: Seconds) -> Option<Climb> {
    const STARTS: usize = 16;
    let levels: Vec<f64> = series.values().map(Option::unwrap_or_default).collect();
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
        let [from, to] = [start, end].map(|index| series.step() * (index + 1) as f64);
        let rise = Bytes((peak - level_after(0)) as u64);
        (is_steady && to - from >= shortest).then_some(Climb { from, to, rise, top: Bytes(peak as u64) })
    };
    (0..STARTS).map(|part| end * part / STARTS).find_map(from_start)
}
