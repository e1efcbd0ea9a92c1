//! How much memory a run shows that each node needs.

use super::{Enough, NOISE, Proof, heap};
use crate::advice::facts::Facts;
use crate::advice::margin::Room;
use crate::advice::outcome::Doubt;
use crate::advice::policy::Policy;
use crate::advice::threshold::memory::{GROWTH, HEADROOM};
use crate::advice::{gpu_catalog, symptoms};
use crate::model::{
    Accounting, Bytes, Certainty, GpuMemoryKind, MemoryRequest, MemoryTotal, MemoryUsage, NodeUsage, RuleId,
    Seconds, Source, StepId, StepRecord,
};

/// Files that are read again do not grow as a heap does, so they get less headroom.
const CACHE_HEADROOM: f64 = 1.1;
/// Some network file systems pin written pages until their server has them. This much room is left for that.
const WRITE_BACK: Bytes = Bytes::gib(1);
/// This is Slurm's default for `JobAcctGatherFrequency`.
const DEFAULT_POLL_INTERVAL: Seconds = Seconds(30.0);
/// Slurm's figure says nothing if more than this share of the work was done between its polls.
const UNPOLLED_SHARE: f64 = 0.1;

/// What a run's memory was made of, on the node that needed most.
#[derive(Clone, Copy, Debug)]
pub struct MemoryUse {
    /// The processes and their mapped files, which get headroom.
    growing: Bytes,
    /// The room for other files.
    fixed: Bytes,
    /// The site enforces only a part of what is asked for, so this many times as much must be asked.
    scale: f32,
    is_exact: bool,
    /// It came close to its limit, and was neither killed nor short of cache.
    pub was_only_tight: bool,
}

impl MemoryUse {
    /// A run that `was_stopped` had not shown its final peak, and so gets the larger headroom.
    pub fn of(facts: &Facts<'_>, was_stopped: bool) -> Option<Self> {
        let total = facts.memory.filter(|total| total.complete)?;
        let files = || facts.job.sampled_nodes().filter_map(|(_, usage)| files_on(usage));
        let mapped = files().map(|files| files.mapped).max().unwrap_or_default();
        Some(Self {
            growing: most_held(facts, total).max(for_narrow_steps(facts, total)) + mapped,
            fixed: files().map(|files| files.other).max().unwrap_or_default(),
            scale: site_scale(facts) as f32,
            is_exact: !was_stopped
                && (total.certainty == Certainty::Exact || facts.policy.takes_figures_as_exact),
            was_only_tight: symptoms::tight_share(facts).is_some()
                && !symptoms::ran_out_of_memory(facts)
                && symptoms::thrashed(facts).is_none(),
        })
    }

    fn need(self, room: Room) -> Bytes {
        let headroom = if self.is_exact { room.exact } else { room.uncertain };
        (self.growing * headroom + self.fixed + room.extra) * f64::from(self.scale)
    }

    pub fn enough(self, room: Room, policy: &Policy) -> Enough<Bytes> {
        let need = self.need(room);
        Enough { amount: need.max(policy.min_memory), with_noise: (need * NOISE).max(policy.min_memory) }
    }
}

pub fn proof(facts: &Facts<'_>, used: Option<MemoryUse>) -> Proof<Bytes> {
    let had = facts.memory_allocated();
    let instead = had.and_then(|had| instead(facts, had));
    let Some(total) = facts.memory else { return Proof { had, instead, ..Proof::default() } };
    let seen = most_held(facts, total);
    let Some(used) = used else { return Proof { had, seen: Some(seen), instead, ..Proof::default() } };

    let room = Room::of_one_run(facts.policy);
    let need = used.need(room);
    Proof {
        had,
        seen: Some(seen),
        enough: Some(used.enough(room, facts.policy)),
        must_keep: had.and_then(|had| {
            let for_heaps =
                heap::need(facts, need).map(|(amount, doubt)| ((amount * site_scale(facts)).min(had), doubt));
            for_heaps.into_iter().chain(must_keep(facts, total, had, need)).max_by_key(|&(amount, _)| amount)
        }),
        instead,
    }
}

/// Returns the most memory on a node that the kernel could not have taken back from the job.
fn most_held(facts: &Facts<'_>, total: MemoryTotal) -> Bytes {
    let held = |memory: &MemoryUsage| memory.peak + memory.kernel.unwrap_or_default();
    facts.job.node_memories().map(held).fold(total.peak, Ord::max)
}

/// The room that one node's files need.
struct Files {
    mapped: Bytes,
    other: Bytes,
}

fn files_on(usage: &NodeUsage) -> Option<Files> {
    let memory = usage.memory.value()?;
    let cache = memory.cache_peak.unwrap_or_default();
    // Where files were not looked into, any of the cache may have been mapped.
    let Some(files) = memory.files else {
        return Some(Files { mapped: Bytes::ZERO, other: cache.max(memory.reread_cache) });
    };
    let reread = files.reread.max(memory.reread_cache - files.mapped);
    // How much of what was written stayed in the cache depends on the node's other jobs, so it is no guide.
    let write_back = usage.io.map_or(cache, |io| io.written).min(WRITE_BACK);
    Some(Files { mapped: files.mapped, other: (reread * CACHE_HEADROOM).max(write_back) })
}

/// `AllowedRAMSpace` lets a site enforce only a part of what is asked for, so that much more must be asked.
fn site_scale(facts: &Facts<'_>) -> f64 {
    let scales = facts
        .job
        .sampled_nodes()
        .filter_map(|(node, usage)| facts.job.memory_on(node)?.share_of(usage.memory.value()?.limit?));
    scales.fold(1.0, f64::max)
}

/// With memory per core, a step narrower than the job gets only its own cores' part, so each task's part
/// must hold the largest of them. This is what a node then needs.
fn for_narrow_steps(facts: &Facts<'_>, total: MemoryTotal) -> Bytes {
    let job = facts.job;
    let is_per_cpu =
        matches!(facts.request().and_then(|request| request.memory), Some(MemoryRequest::PerCpu(_)));
    let tasks_per_node = match facts.layout {
        Some(layout) if is_per_cpu && layout.tasks_per_node > 1 => layout.tasks_per_node,
        _ => return Bytes::ZERO,
    };
    let largest_process = job.node_memories().map(|memory| memory.largest_process).max().unwrap_or_default();
    let largest = match job
        .accounting()
        .filter(|rows| rows.steps.len() as u32 == rows.step_count && rows.step_count > 0)
    {
        Some(rows) => {
            let all_tasks = Some(tasks_per_node * job.node_count());
            let narrow =
                rows.steps.iter().filter(|step| step.step < StepId::INTERACTIVE && step.tasks != all_tasks);
            narrow.map(|step| step.largest_task.unwrap_or_default().max(largest_process)).max()
        }
        None => job.sampled_nodes().any(|(_, usage)| usage.steps > 1).then_some(largest_process),
    };
    largest.unwrap_or_default().min(total.peak).times(tasks_per_node)
}

fn must_keep(facts: &Facts<'_>, total: MemoryTotal, had: Bytes, need: Bytes) -> Option<(Bytes, Doubt)> {
    let job = facts.job;
    if facts.inventory.site.limits_other_memory {
        return Some((had, Doubt::OtherMemoryLimit));
    }
    if has_gpu_in_host_memory(facts) {
        return Some((had, Doubt::GpuInHostMemory));
    }
    if job.node_memories().any(MemoryUsage::has_huge_pages) {
        return Some((had, Doubt::HugePages));
    }
    if total.source == Source::Accounting
        && !facts.policy.takes_figures_as_exact
        && job.accounting().is_some_and(|rows| is_unpolled(facts, rows))
    {
        return Some((had, Doubt::Unpolled));
    }
    // Whatever was read at least twice is no larger than half of all that was read. Reads up to the size of the
    // peak are most likely the job loading its input, and the headroom covers half of those already.
    let beyond_peak = |memory: &MemoryUsage| Some(memory.files?.untraced_reads - memory.peak);
    let untraced = job.node_memories().filter_map(beyond_peak).max()?;
    (untraced > Bytes::ZERO).then(|| ((need + untraced.split(2)).min(had), Doubt::UntracedReads))
}

/// It is not known whether the memory cgroup counts what such a GPU allocates.
fn has_gpu_in_host_memory(facts: &Facts<'_>) -> bool {
    facts.job.gpus().any(|(_, gpu)| gpu.identity.memory_kind == GpuMemoryKind::Host)
        || facts.job.allocation.gpu_kind.as_deref().is_some_and(gpu_catalog::is_in_host_memory)
}

/// Slurm polls a step as it starts and then at intervals, so a shorter step shows only what it held at first.
fn is_unpolled(facts: &Facts<'_>, rows: &Accounting) -> bool {
    let interval = facts.inventory.site.poll_interval.unwrap_or(DEFAULT_POLL_INTERVAL);
    if rows.steps.is_empty() {
        return facts.job.elapsed <= interval;
    }
    let was_polled =
        |step: &&StepRecord| step.elapsed.unwrap_or(facts.job.elapsed) > interval && step.memory().is_some();
    let steps = || rows.steps.iter().filter(|step| step.step != StepId::EXTERN);
    let work = |step: &StepRecord| step.cpu_time.or(step.elapsed).unwrap_or(facts.job.elapsed);
    if steps().all(|step| was_polled(&step)) {
        return false;
    }
    // Only the longest steps are kept, so any that were left out were not polled either.
    let is_abridged = rows.step_count as usize > rows.steps.len();
    let kept: Seconds = steps().map(work).sum();
    let all = if is_abridged { rows.cpu_time.unwrap_or(kept) } else { kept };
    let polled: Seconds = steps().filter(was_polled).map(work).sum();
    polled <= all * (1.0 - UNPOLLED_SHARE)
}

/// Returns what to ask for if the run was killed for memory, was short of cache, or came close to its limit.
fn instead(facts: &Facts<'_>, had: Bytes) -> Option<Bytes> {
    let is_on = |rule| facts.policy.is_on(rule);
    if symptoms::ran_out_of_memory(facts) && is_on(RuleId::OutOfMemory) {
        return (!symptoms::had_room(facts)).then(|| had * facts.get(&GROWTH));
    }
    if facts.is_too_short {
        return None;
    }
    let for_processes = facts.memory?.peak * facts.policy.headroom(&HEADROOM);
    if symptoms::thrashed(facts).is_some() && is_on(RuleId::MemoryThrashing) {
        let files = facts
            .job
            .node_memories()
            .filter_map(|memory| memory.files)
            .map(|files| files.open.max(files.mapped + files.reread));
        let with_files = for_processes + files.max().unwrap_or_default() * CACHE_HEADROOM;
        return Some(with_files.max(had * facts.get(&GROWTH)));
    }
    (symptoms::tight_share(facts).is_some() && is_on(RuleId::MemoryTight)).then_some(for_processes)
}
