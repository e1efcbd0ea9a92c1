//! Patterns in a run's figures that both size the request and bring a finding, so that the two always agree.

use super::facts::Facts;
use super::gpu_effort;
use super::threshold::{cores, memory, starved, time};
use crate::model::{
    Bytes, Certainty, Exit, GpuSharing, GpuUsage, GpuUse, JobNode, JobState, MemoryRequest, NodeUsage, Run,
    Seconds, Series, Source, Spread,
};

/// Below this many busy cores, or this GPU utilisation, nothing is happening.
pub const IDLE: f64 = 0.02;
/// Idle times are found to within one part in this many of the run.
pub const SLOTS: u32 = 128;
/// A run with fewer busy cores than this mostly waited.
pub const WORKING_CORES: f64 = 0.3;
/// A run is brief if it is shorter than this many times `min_runtime`.
const BRIEF: f64 = 10.0;
/// From this share of its memory up, a process that was killed was very likely killed for memory.
const AT_LIMIT: f64 = 0.9;
/// A kill with the job's peak below this share of its memory was not the job's own limit at work.
const FAR_FROM_LIMIT: f64 = 0.7;
/// A context takes no more memory than this, and opening one keeps a GPU busy for no longer.
const LARGEST_CONTEXT: Bytes = Bytes::gib(1);
const OPENING_A_CONTEXT: Seconds = Seconds(1.0);
/// A GPU that was this busy outside an idle phase had work to do there.
const SOME_WORK: f64 = 0.1;

pub fn is_unused(node: &JobNode, gpu: &GpuUsage) -> bool {
    gpu.sharing != GpuSharing::Unconfirmed && gpu.did_no_work() && node.sampled(gpu)
}

/// Whether the program would run as well without an unused GPU.
///
/// Some frameworks open a context on every GPU that they see, and compute on one. More memory than that may be a
/// part of the model, and a process that is on no working GPU may ask for its own by number.
pub fn can_do_without(facts: &Facts<'_>, node: &JobNode, gpu: &GpuUsage) -> bool {
    if !is_unused(node, gpu) || gpu.is_untouched() {
        return is_unused(node, gpu);
    }
    let neighbours = node.usage().and_then(|usage| usage.gpus.value()).into_iter().flatten();
    let working: Vec<&GpuUsage> =
        neighbours.filter(|other| other.use_seen() == Some(GpuUse::Worked)).collect();
    let works_elsewhere = |process: &u32| working.iter().any(|other| other.process_ids.contains(process));
    let has_no_process_of_its_own = match gpu.process_ids.as_slice() {
        [] => facts.layout.is_some_and(|layout| layout.tasks_per_node == 1),
        processes => processes.iter().all(works_elsewhere),
    };
    let held = gpu.memory_peak.value().map(|&peak| peak - gpu.identity.memory_when_empty.unwrap_or_default());
    !working.is_empty()
        && has_no_process_of_its_own
        && held.is_some_and(|held| held <= LARGEST_CONTEXT)
        && gpu.busy_time() <= Some(OPENING_A_CONTEXT)
}

pub fn is_brief(facts: &Facts<'_>) -> bool {
    facts.job.elapsed < facts.policy.min_runtime * BRIEF
}

/// Whether the run used none of its GPUs and was brief or idle too, as is true of a program that crashed.
pub fn did_nothing(facts: &Facts<'_>) -> bool {
    let mut gpus = facts.job.gpus().peekable();
    let asked_for_gpus = facts.request().is_some_and(|request| request.gpus.is_some());
    let is_idle = facts.cpu.is_none_or(|cpu| cpu.cores < WORKING_CORES);
    asked_for_gpus
        && gpus.peek().is_some()
        && gpus.all(|(node, gpu)| is_unused(node, gpu))
        && (is_brief(facts) || is_idle)
}

/// Whether the run or a step of it was killed with its memory full, although Slurm did not say why.
pub fn was_probably_killed_for_memory(facts: &Facts<'_>) -> bool {
    let job = facts.job;
    let steps = job.accounting().into_iter().flat_map(|rows| &rows.steps);
    let failed_steps = steps.filter(|step| step.state == Some(JobState::Failed));
    let was_killed = match job.state {
        JobState::Failed if job.exit.is_some_and(Exit::was_killed) => true,
        JobState::Failed | JobState::Completed => {
            failed_steps.filter_map(|step| step.exit).any(Exit::was_killed)
        }
        _ => false,
    };
    was_killed && facts.memory.and_then(|memory| memory.share()) >= Some(AT_LIMIT)
}

pub fn ran_out_of_memory(facts: &Facts<'_>) -> bool {
    facts.job.ran_out_of_memory() || was_probably_killed_for_memory(facts)
}

/// Whether the job as a whole had memory to spare, so that what killed a process was a step's own limit.
pub fn had_room(facts: &Facts<'_>) -> bool {
    // With memory per core, a step's own limit grows with the job's.
    let spelling = facts.request().and_then(|request| request.memory);
    matches!(spelling, Some(MemoryRequest::PerNode(_) | MemoryRequest::WholeNode))
        && facts.memory.is_some_and(|memory| {
            let limit = facts.job.node_memories().filter_map(|node| node.limit).chain(memory.allocated).min();
            memory.certainty == Certainty::Exact
                && limit.is_some_and(|limit| memory.peak < limit * FAR_FROM_LIMIT)
        })
}

/// Returns the share of its memory that the job held, if that was close to all of it.
pub fn tight_share(facts: &Facts<'_>) -> Option<f64> {
    // Slurm's own figure reaches the limit whenever file cache does.
    let memory = facts.memory.filter(|memory| memory.source != Source::Accounting)?;
    memory.share().filter(|&share| share > facts.get(&memory::TIGHT))
}

/// Returns how much the job had to read again, if it was so short of cache that it did so over and over.
pub fn thrashed(facts: &Facts<'_>) -> Option<Bytes> {
    let on_node = |(node, usage): (&JobNode, &NodeUsage)| {
        let used = usage.memory.value()?;
        let allocated = facts.job.memory_on(node)?;
        let refaulted = used.refaulted?;
        (used.cache_filled(Some(allocated)) && refaulted >= allocated * facts.get(&memory::REREAD))
            .then_some(refaulted)
    };
    facts.job.sampled_nodes().filter_map(on_node).max()
}

/// Returns how long every node had been idle when the run ended, if that was long enough to be a hang.
pub fn hung_for(facts: &Facts<'_>) -> Option<Seconds> {
    let job = facts.job;
    let gpus_are_known = job.gpus().count() as u32 >= job.allocation.gpus.unwrap_or(0);
    if !gpus_are_known || !job.nodes.iter().all(JobNode::is_complete) {
        return None;
    }
    let idle_tail = |series: &Series| {
        // The last moments are the job being ended.
        let idle = series.values().rev().skip(1).take_while(|value| value.is_some_and(|busy| busy < IDLE));
        series.step() * idle.count() as f64
    };
    let cpus = job
        .sampled_nodes()
        .map(|(_, usage)| usage.cpu.value().map_or(Seconds::ZERO, |cpu| idle_tail(&cpu.series)));
    let gpus = job.gpus().map(|(_, gpu)| idle_tail(&gpu.utilization_series));
    cpus.chain(gpus).reduce(Seconds::min).filter(|&idle| idle >= job.elapsed * facts.get(&time::IDLE_TAIL))
}

pub fn is_stuck(facts: &Facts<'_>) -> bool {
    hung_for(facts).is_some() || facts.used_gpus.iter().any(|(_, gpu)| gpu_effort::is_spinning(facts, gpu))
}

/// Returns the share of the run spent waiting for storage, if that is why the job's cores were idle.
pub fn storage_wait(facts: &Facts<'_>) -> Option<f64> {
    let waited = |usage: &NodeUsage| {
        let threads = usage.cpu.value()?.threads.as_ref();
        let by_threads = threads.and_then(|threads| threads.blocked.share_of(threads.watched()));
        let by_kernel = usage.io.and_then(|io| io.stalled?.share_of(usage.watched));
        by_threads.into_iter().chain(by_kernel).reduce(f64::max)
    };
    let stalled =
        Spread::of(facts.job.sampled_nodes().filter_map(|(_, usage)| waited(usage)))?.median.min(1.0);
    // A loader that waits while the GPU works is doing its job.
    let gpus_are_busy = facts.gpu_utilization() >= Some(facts.policy.busy_gpu);
    let cores_are_idle = facts.core_efficiency()? < facts.get(&cores::BELOW);
    (stalled >= facts.get(&cores::STALLED) && cores_are_idle && !gpus_are_busy).then_some(stalled)
}

/// One long stretch in which all the used GPUs stood idle.
pub struct IdlePhase {
    /// Where it began and how long it lasted, as shares of the run.
    pub start: f64,
    pub share: f64,
}

/// Divides a run into [`SLOTS`] equal parts, and returns the numbers of those whose two ends pass the test.
pub fn slots_where(run: Seconds, holds: impl Fn(Seconds, Seconds) -> bool) -> Vec<u32> {
    let slot = run / f64::from(SLOTS);
    (0..SLOTS).filter(|&index| holds(slot * f64::from(index), slot * f64::from(index + 1))).collect()
}

pub fn idle_phase(facts: &Facts<'_>) -> Option<IdlePhase> {
    let busy = facts.gpu_utilization()?;
    let run = facts.job.run_length();
    let loads =
        facts.used_gpus.iter().map(|&(node, gpu)| (facts.job.start_of(node), &gpu.utilization_series));
    let idle = slots_where(run, |from, to| {
        loads
            .clone()
            .all(|(start, load)| load.mean_between(from - start, to - start).is_some_and(|busy| busy < IDLE))
    });
    let stretch = idle.chunk_by(|a, b| a + 1 == *b).max_by_key(|stretch| stretch.len())?;
    let share = stretch.len() as f64 / f64::from(SLOTS);
    let is_long = share > facts.get(&starved::IDLE_PHASE) && run * share >= facts.policy.min_runtime;
    // If the GPUs hardly worked in the rest of the run either, the phase is not the cause.
    let is_most_of_the_run = share > 0.5;
    let needed =
        if is_most_of_the_run { SOME_WORK.min(facts.policy.busy_gpu) } else { facts.policy.busy_gpu };
    let worked_otherwise = share < 1.0 && busy > 0.0 && busy >= needed * (1.0 - share);
    let start = f64::from(*stretch.first()?) / f64::from(SLOTS);
    (is_long && worked_otherwise).then_some(IdlePhase { start, share })
}

/// Whether the GPUs waited throughout for cores that all ran flat out.
pub fn is_short_of_cores(facts: &Facts<'_>) -> bool {
    facts.gpu_utilization().is_some_and(|busy| busy < facts.get(&starved::BELOW))
        && facts.core_efficiency() >= Some(facts.get(&starved::FLAT_OUT))
        && idle_phase(facts).is_none()
}

/// Whether a GPU's memory went straight to its peak and stayed there.
pub fn has_flat_memory(gpu: &GpuUsage) -> bool {
    let peak = gpu.memory_peak.value().map_or(0.0, |peak| peak.as_f64());
    let held: Vec<f64> = gpu.memory_series.values().flatten().filter(|&used| used > peak * 0.1).collect();
    !held.is_empty() && held.iter().filter(|&&used| used > peak * 0.98).count() * 10 >= held.len() * 9
}

pub fn has_failed_step(job: &Run) -> bool {
    job.accounting().is_some_and(|rows| rows.failure().is_some())
        || job.sampled_nodes().any(|(_, usage)| usage.task_failed)
}
