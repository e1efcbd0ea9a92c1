//! How few cores would have done for a run, or how many more it wants.

use super::{Enough, Proof};
use crate::advice::facts::Facts;
use crate::advice::layout::Layout;
use crate::advice::outcome::Doubt;
use crate::advice::symptoms;
use crate::advice::threshold::cores::{BELOW, SERIAL_PEAK, SERIAL_WORKING, SLOWDOWN};
use crate::advice::threshold::starved::GROWTH;
use crate::model::{CpuUsage, GpuSharing, GpuUsage, JobNode, RuleId, Seconds, StepId};

/// A sample this little above a whole number of cores is measuring noise.
const SAMPLE_NOISE: f64 = 1.04;
/// A step that did this share of the work, with no task this far above the mean, shows that the tasks are alike.
const MAIN_STEP: f64 = 0.9;
const EVEN_TASKS: f64 = 1.25;
/// A pipeline or a pair of helpers is two like-named processes too, so on many cores a pool begins at three.
const SMALLEST_POOL: u32 = 3;

pub fn proof(facts: &Facts<'_>) -> Proof<u32> {
    let Some(layout) = facts.layout else { return Proof::default() };
    let had = layout.cpus_per_task;
    let enough = enough(facts, layout);
    let workers = enough.and_then(|enough| waiting_workers(facts, layout, enough.amount));
    let wants_more =
        !facts.is_too_short && facts.policy.is_on(RuleId::GpuStarved) && symptoms::is_short_of_cores(facts);
    Proof {
        had: Some(had),
        seen: facts
            .cpu
            .map(|cpu| ((cpu.cores / SAMPLE_NOISE / f64::from(layout.tasks())).ceil() as u32).min(had)),
        enough,
        must_keep: workers.map(|workers| (had, Doubt::WaitingWorkers(workers))),
        instead: if wants_more { more(facts, layout) } else { None },
    }
}

fn enough(facts: &Facts<'_>, layout: Layout) -> Option<Enough<u32>> {
    // Unless the tasks are known to be alike, any one of them may have needed all that the node did.
    let sharing = if tasks_are_alike(facts, layout) { layout.tasks_per_node } else { 1 };
    let to_feed_gpus =
        u32::from(facts.job.gpus().any(|(node, gpu)| !symptoms::can_do_without(facts, node, gpu)));
    let per_task = |tolerance| {
        Some((needed(facts, tolerance)?.div_ceil(sharing) + to_feed_gpus) * facts.cpus_per_core())
    };
    let tolerance = facts.get(&SLOWDOWN);
    let sampled = Enough { amount: per_task(tolerance)?, with_noise: per_task(tolerance / 2.0)? };

    let is_on = |rule| facts.policy.is_on(rule);
    let is_reported = is_on(RuleId::ExcessCpus)
        || (is_on(RuleId::SerialCode) && is_serial(facts))
        || (is_on(RuleId::IoBound) && symptoms::storage_wait(facts).is_some());
    // With nodes that ran nothing, it is the nodes that should go.
    let can_be_cut = is_reported && are_idle(facts) && !facts.job.nodes.iter().any(JobNode::ran_no_step);
    Some(if can_be_cut { sampled } else { Enough::exactly(layout.cpus_per_task) })
}

/// Returns the share of the run that it would take to do, on `cores`, all the work done while more were busy.
///
/// That overstates the slowdown, but unlike the true figure it stays the same once the cut is made,
/// so the next summary does not cut again.
fn slowdown(cpu: &CpuUsage, cores: f64, allocated: f64) -> f64 {
    let cost = |busy: f64| match busy / cores {
        ratio if ratio > SAMPLE_NOISE => ratio,
        ratio => (ratio - 1.0).max(0.0),
    };
    let total: Seconds = cpu.levels.iter().map(|level| level.during).sum();
    let added: Seconds = cpu
        .levels
        .iter()
        .map(|level| level.during * cost(level.cpu_time.share_of(level.during).unwrap_or(0.0)))
        .sum();
    let in_bursts =
        cpu.threads.as_ref().map_or(0.0, |threads| threads.mean(|runnable| cost(runnable.min(allocated))));
    added.share_of(total).unwrap_or(f64::INFINITY).max(in_bursts)
}

/// Returns the fewest cores on any node at which the run is slower by less than `tolerance`. That takes samples.
pub fn needed(facts: &Facts<'_>, tolerance: f64) -> Option<u32> {
    let on_each_node = facts.job.sampled_nodes().map(|(node, usage)| {
        let cpu = usage.cpu.value().filter(|cpu| !cpu.levels.is_empty())?;
        let allocated = node.cpus?;
        Some(
            (1..allocated)
                .find(|&cores| slowdown(cpu, cores.into(), allocated.into()) < tolerance)
                .unwrap_or(allocated),
        )
    });
    on_each_node.collect::<Option<Vec<_>>>()?.into_iter().max()
}

/// Whether the job's cores sat idle with no excuse, such as a GPU that may be waiting for them.
pub fn are_idle(facts: &Facts<'_>) -> bool {
    let job = facts.job;
    let is_fed = |(node, gpu): (&JobNode, &GpuUsage)| {
        let is_busy = gpu.sharing != GpuSharing::Unconfirmed && gpu.busy() >= Some(facts.policy.busy_gpu);
        // If the only GPUs were held and did nothing, the program may not have come to their part yet.
        let is_left_out = gpu.is_untouched() || (gpu.did_no_work() && !facts.used_gpus.is_empty());
        is_busy || (is_left_out && node.watched(gpu))
    };
    let gpus_are_fed =
        || job.gpus().count() as u32 >= job.allocation.gpus.unwrap_or(0).max(1) && job.gpus().all(is_fed);
    !facts.limits.whole_nodes
        && facts.physical_cores() > Some(job.node_count())
        && facts.core_efficiency().is_some_and(|efficiency| efficiency < facts.get(&BELOW))
        && (!job.has_gpus() || gpus_are_fed())
}

/// Whether one core worked, and no second one ever did.
pub fn is_serial(facts: &Facts<'_>) -> bool {
    facts.cpu.is_some_and(|cpu| {
        cpu.cores >= facts.get(&SERIAL_WORKING)
            && cpu.peak_cores.is_some_and(|peak| peak <= facts.get(&SERIAL_PEAK))
        // The threads' snapshots show parallel bursts that no sample does.
    }) && needed(facts, facts.get(&SLOWDOWN)) == Some(1)
}

fn tasks_are_alike(facts: &Facts<'_>, layout: Layout) -> bool {
    let (Some(rows), Some(all)) = (facts.job.accounting(), facts.cpu) else { return false };
    let mut full_steps = rows
        .steps
        .iter()
        .filter(|step| step.step < StepId::INTERACTIVE && step.tasks == Some(layout.tasks()));
    full_steps.any(|step| {
        step.cpu_time.zip(step.busiest_task_cpu).is_some_and(|(time, busiest)| {
            time >= all.time * MAIN_STEP && busiest <= time / f64::from(layout.tasks()) * EVEN_TASKS
        })
    })
}

/// Finds a pool of processes about as large as the job's cores. If its size follows the cores and its members
/// wait on the network, fewer cores make the job slower although they are idle.
fn waiting_workers(facts: &Facts<'_>, layout: Layout, enough_per_task: u32) -> Option<u32> {
    let pools =
        facts.job.sampled_nodes().filter_map(|(_, usage)| usage.cpu.value()?.threads.as_ref()?.workers);
    let workers = pools.max()?;
    let cpus = layout.cpus_per_task * layout.tasks_per_node;
    let is_pool = workers >= SMALLEST_POOL || cpus <= SMALLEST_POOL;
    (is_pool && workers >= cpus / 2 && workers > enough_per_task * layout.tasks_per_node).then_some(workers)
}

/// Stays within the used GPUs' fair share of the node, so that the other GPUs there can still be used.
fn more(facts: &Facts<'_>, layout: Layout) -> Option<u32> {
    if facts.has_whole_nodes() {
        return None;
    }
    let gpus = (facts.used_gpus.len() as u32).div_ceil(layout.nodes);
    let fair_share = (facts.limits.cpus_per_gpu? * gpus).min(facts.limits.cpus_per_node?);
    let now = f64::from(layout.cpus_per_task);
    let more = ((now * facts.get(&GROWTH)).ceil() as u32).min(fair_share / layout.tasks_per_node);
    (f64::from(more) >= now * (1.0 + facts.policy.min_change())).then_some(more)
}
