//! Offers a job in two or three parts, where one stage drives the request or the others leave the GPUs idle.
//!
//! Each part's request is the whole job's need, less what only the other parts needed. It passes the gate as any does.

mod demand;

use super::decision::Decision;
use super::evidence::{Enough, time};
use super::facts::Facts;
use super::need::{Need, Needs};
use super::outcome::{Doubt, Freed, JobPart, StageSplit};
use super::threshold::memory::MIN_SAVING;
use super::{CORES_PER_GIB, CORES_PER_GPU, culprits};
use crate::model::{Bytes, GpuScope, MemoryRequest, Seconds};
use demand::Demand;

/// A split is offered if it frees this share of what the job would otherwise hold of some resource.
const WORTH_THE_TROUBLE: f64 = 0.25;
/// A third part must add this much to what two would free.
const WORTH_A_THIRD_PART: f64 = 1.25;

/// `whole` is the decision for the job as it is.
pub fn offer(facts: &Facts<'_>, whole: &Decision) -> Option<StageSplit> {
    if facts.job.id.array.is_some() || facts.has_whole_nodes() || whole.needs.memory.objection().is_some() {
        return None;
    }
    let stages = facts.stages();
    if stages.len() < 2 {
        return None;
    }
    let stretches = Demand::of_stretches(facts, &stages);
    let demands = best_parts(facts, whole, &stretches)?;
    let parts: Vec<(JobPart, Freed)> = demands.iter().map(|demand| part(facts, whole, demand)).collect();

    let held = whole.passed.grant();
    let share_freed = |amount: fn(&Freed) -> f64, held: Option<f64>| {
        let freed: Seconds = parts.iter().map(|(_, freed)| freed.during * amount(freed)).sum();
        held.and_then(|held| freed.share_of(facts.job.run_length() * held)).unwrap_or(0.0)
    };
    let nodes = facts.job.node_count();
    let shares = [
        share_freed(|freed| freed.gpus.into(), held.all_gpus.map(f64::from)),
        share_freed(
            |freed| freed.cores.into(),
            held.cpus_per_node.map(|cpus| f64::from(cpus) * f64::from(nodes)),
        ),
        share_freed(
            |freed| freed.memory.as_f64(),
            held.sizes.memory.map(|memory| memory.times(nodes).as_f64()),
        ),
    ];
    shares.into_iter().any(|share| share >= WORTH_THE_TROUBLE).then_some(StageSplit { parts })
}

/// Joins the stretches into the two or three parts that promise to free most.
fn best_parts<'a>(facts: &Facts<'_>, whole: &Decision, stretches: &[Demand<'a>]) -> Option<Vec<Demand<'a>>> {
    let cut_at = |places: &[usize]| {
        let ends: Vec<usize> = [&[0], places, &[stretches.len()]].concat();
        let parts: Vec<Demand<'a>> =
            ends.windows(2).map(|ends| Demand::of_all(&stretches[ends[0]..ends[1]])).collect();
        let promise: f64 = parts.iter().map(|part| promise(facts, whole, part)).sum();
        (if places.len() > 1 { promise / WORTH_A_THIRD_PART } else { promise }, parts)
    };
    let places = 1..stretches.len();
    let in_two = places.clone().map(|place| cut_at(&[place]));
    let in_three = places.flat_map(|first| (first + 1..stretches.len()).map(move |second| [first, second]));
    let best = in_two.chain(in_three.map(|places| cut_at(&places))).max_by(|a, b| a.0.total_cmp(&b.0));
    best.filter(|(promise, _)| *promise > 0.0).map(|(_, parts)| parts)
}

/// Estimates what a part would free, in core-hours on each node.
fn promise(facts: &Facts<'_>, whole: &Decision, part: &Demand<'_>) -> f64 {
    if part.length < facts.policy.min_runtime {
        return 0.0;
    }
    let held = whole.passed.grant().sizes;
    let gpus = if part.needs_gpus { 0 } else { held.gpus.unwrap_or(0) };
    let cores =
        if part.is_serial { held.cores.unwrap_or(1).saturating_sub(facts.cpus_per_core()) } else { 0 };
    let memory = held.memory.zip(memory_need(facts, whole, part).enough).map(|(held, enough)| {
        held - enough.amount.max(if part.has_heap { whole.needs.memory.floor(held) } else { Bytes::ZERO })
    });
    let memory = memory.filter(|&memory| memory >= Bytes::mib(facts.get(&MIN_SAVING) as u64));
    let gib = memory.unwrap_or_default().as_f64() / Bytes::gib(1).as_f64();
    (f64::from(gpus) * CORES_PER_GPU + f64::from(cores) + gib * CORES_PER_GIB) * part.length.hours()
}

/// The part keeps the job's room for files and for the kernel, since it is not known when they were needed.
fn memory_need(facts: &Facts<'_>, whole: &Decision, part: &Demand<'_>) -> Need<Bytes> {
    let mut need = whole.needs.memory;
    need.must_keep = need.must_keep.filter(|(_, doubt)| part.has_heap || !doubt.is_about_a_heap());
    let peak = facts.memory.map(|memory| memory.peak).unwrap_or_default();
    let spared = peak - part.memory;
    if let (Some(seen), Some(enough)) = (need.seen, need.enough)
        && facts.policy.is_worthwhile_cut(peak.as_f64(), part.memory.as_f64())
    {
        let headroom = whole.needs.margins.memory_room(facts.policy).exact;
        let less = |amount: Bytes| (amount - spared * headroom).max(facts.policy.min_memory);
        need.narrow_to(seen - spared, Enough::exactly(less(enough.amount)));
    }
    need
}

fn part(facts: &Facts<'_>, whole: &Decision, demand: &Demand<'_>) -> (JobPart, Freed) {
    let mut facts = Facts::of(facts.job, facts.inventory, facts.policy);
    facts.leaves_out_heaps = !demand.has_heap;
    facts.leaves_out_gpus = !demand.needs_gpus;
    let mut needs = Needs { memory: memory_need(&facts, whole, demand), ..whole.needs };
    needs.time.narrow_to(demand.length, time::enough(&facts, demand.length));
    if demand.is_serial && facts.layout.is_some_and(|layout| layout.tasks_per_node == 1) {
        needs.cores.narrow_to(1, Enough::exactly(facts.cpus_per_core()));
    }
    let drops_gpu_options = facts.job.has_gpus() && !demand.needs_gpus && can_only_drop_gpu_options(&facts);
    if drops_gpu_options {
        needs.gpus.must_keep = facts.gpus_per_node().map(|had| (had, Doubt::NotMeasured));
    } else if !demand.needs_gpus {
        needs.gpus.narrow_to(0, Enough::exactly(0));
        needs.gpus.must_keep = None;
    }

    let decision = Decision::of(&facts, &needs);
    let (before, after) = (whole.passed.grant(), decision.passed.grant());
    let nodes = facts.job.node_count();
    let fewer =
        |before: Option<u32>, after: Option<u32>| before.zip(after).map_or(0, |(a, b)| a.saturating_sub(b));
    let freed = Freed {
        gpus: fewer(before.all_gpus, if drops_gpu_options { Some(0) } else { after.all_gpus }),
        cores: fewer(before.cpus_per_node, after.cpus_per_node).saturating_mul(nodes),
        memory: before
            .sizes
            .memory
            .zip(after.sizes.memory)
            .map(|(a, b)| (a - b).times(nodes))
            .unwrap_or_default(),
        during: demand.length,
    };
    let programs = culprits::names(demand.names.iter().copied()).unwrap_or_default();
    (JobPart { programs, next_request: decision.passed.options().to_vec(), drops_gpu_options }, freed)
}

/// No value of `--gpus` and its kin means none, so those are left out. That is safe only if nothing follows the GPUs.
fn can_only_drop_gpu_options(facts: &Facts<'_>) -> bool {
    let Some(request) = facts.request() else { return false };
    let follows_gpus = request.default_memory
        || matches!(request.memory, Some(MemoryRequest::PerGpu(_)))
        || request.tasks_per_gpu.is_some()
        || facts.layout.is_none_or(|layout| layout.cpus_follow_gpus);
    let asks_for_gpus =
        request.gpus.as_ref().is_some_and(|gpus| gpus.scope != GpuScope::Gres || request.has_gpu_options);
    asks_for_gpus && !follows_gpus && facts.limits.min_gpus == 0
}
