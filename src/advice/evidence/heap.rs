//! How much memory a runtime's heap needs, which is more than the run shows.
//!
//! A heap of a fixed size may fill up before garbage is collected. One that is a share of the job's memory shrinks
//! with the request, and must still hold all that it held.

use crate::advice::facts::Facts;
use crate::advice::outcome::Doubt;
use crate::advice::threshold::memory::HEADROOM;
use crate::model::{Bytes, MemoryRequest, NodeUsage, Program, Resource, TieKind};

/// A program that is told to use so much memory takes this much more for itself, as a JVM does beside its heap.
const OVERHEAD: f64 = 1.25;
const FIXED_OVERHEAD: Bytes = Bytes::mib(256);
/// Java may keep only two thirds of its heap for lasting objects.
const LEAST_HEADROOM: f64 = 1.5;
/// Below about this much memory Java changes to a slower collector. It also covers a JVM too brief to be seen.
const LEAST_FOR_JAVA: Bytes = Bytes::gib(2);

pub fn with_overhead(size: Bytes) -> Bytes {
    size * OVERHEAD + FIXED_OVERHEAD
}

/// Returns the memory in which a heap that takes `share` of it has room for `used`.
pub fn limit_for(used: Bytes, share: f32) -> Bytes {
    used * (LEAST_HEADROOM / f64::from(share))
}

/// Returns the most that any heap asks of a node's memory, and why. `need` is what the run needs otherwise.
pub fn need(facts: &Facts<'_>, need: Bytes) -> Option<(Bytes, Doubt)> {
    if facts.job.node_programs().any(|(.., program)| program.heap.is_hidden) {
        return Some((facts.memory_allocated()?, Doubt::HiddenHeap));
    }
    let of_each = facts.job.node_programs().flat_map(|(_, usage, program)| {
        [of_fixed(facts, usage, program), of_share(facts, usage, program, need)]
    });
    of_each.flatten().max_by_key(|&(amount, _)| amount)
}

fn of_fixed(facts: &Facts<'_>, usage: &NodeUsage, program: &Program) -> Option<(Bytes, Doubt)> {
    let size = program.heap.fixed?;
    let at_most = |program: &Program| match program.heap.fixed {
        Some(size) => with_overhead(size).times(program.processes),
        None => program.whole().memory_peak,
    };
    let whole = program.whole();
    let ran_beside =
        |other: &&Program| other.whole().overlap(&whole) > whole.length().min(other.whole().length()) / 2.0;
    let others =
        usage.programs.iter().flat_map(|table| &table.named).filter(|other| other.name != program.name);
    let beside = others.filter(ran_beside).map(at_most).filter(|&memory| memory > FIXED_OVERHEAD).sum();
    let amount = (at_most(program) + beside).max(with_overhead(size).times(narrow_steps(facts, usage)));

    // The script's own line says the same, and can be named.
    let is_in_script = facts.ties().any(|tie| {
        (tie.resource, tie.kind) == (Resource::Memory, TieKind::Size)
            && tie.amount.is_some_and(|told| with_overhead(Bytes(told)) >= amount)
    });
    (!is_in_script).then_some((amount, Doubt::FixedHeap(size)))
}

fn of_share(facts: &Facts<'_>, usage: &NodeUsage, program: &Program, need: Bytes) -> Option<(Bytes, Doubt)> {
    let share = program.heap.share_of_limit?;
    // Memory that came and went unseen may have been a brief run of the same runtime.
    let used =
        program.whole().memory_peak.max(usage.programs.as_ref()?.other_memory_peak.unwrap_or_default());
    let headroom = facts.get(&HEADROOM).max(LEAST_HEADROOM);
    let amount = (limit_for(used, share) * (headroom / LEAST_HEADROOM)).times(narrow_steps(facts, usage));
    if !program.is_java() {
        return Some((amount, Doubt::HeapOfLimit));
    }
    let amount = amount.max(LEAST_FOR_JAVA);
    let heap = (used * headroom).round_up_to(Bytes::mib(100));
    let would_do = with_overhead(heap).max(need).round_up_to(Bytes::mib(100));
    let kept = usage.memory_allocated.map_or(amount, |had| had.min(amount));
    let is_worth_saying =
        program.processes == 1 && facts.policy.is_worthwhile_cut(kept.as_f64(), would_do.as_f64());
    Some((
        amount,
        if is_worth_saying { Doubt::JavaHeapOfLimit { heap, would_do } } else { Doubt::HeapOfLimit },
    ))
}

/// With memory for each core, a step may have only one task's part of the node's. Returns how many parts there are.
fn narrow_steps(facts: &Facts<'_>, usage: &NodeUsage) -> u32 {
    let is_per_cpu =
        matches!(facts.request().and_then(|request| request.memory), Some(MemoryRequest::PerCpu(_)));
    let has_steps = usage.steps > u32::from(!facts.job.submission.interactive) || facts.job.node_count() > 1;
    facts.layout.filter(|_| is_per_cpu && has_steps).map_or(1, |layout| layout.tasks_per_node)
}
