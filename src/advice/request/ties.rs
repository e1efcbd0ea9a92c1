//! How far the script's body and its other options let each resource go down.

use crate::advice::evidence::heap::with_overhead;
use crate::advice::facts::Facts;
use crate::advice::outcome::Hold;
use crate::advice::sizes::Sizes;
use crate::model::{Bytes, GpuScope, MemoryRequest, Resource, Seconds, Tie, TieKind};
use crate::slurm::options::OptionName;

/// Slurm may send the signal of `--signal` this much earlier than it was asked to.
const EARLY_SIGNAL: Seconds = Seconds(60.0);

/// The least of each resource that what ties it can do with, and the tie that says so.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub gpus: Option<(u32, Hold)>,
    pub cores: Option<(u32, Hold)>,
    pub memory: Option<(Bytes, Hold)>,
    /// The work must be over this long before the time limit.
    pub time_reserve: Seconds,
}

impl Bounds {
    pub fn of(facts: &Facts<'_>, now: Sizes) -> Self {
        let lead = facts.request().and_then(|request| request.signal_lead);
        Self {
            gpus: now.gpus.and_then(|now| highest(facts, Resource::Gpus, |tie| least_gpus(tie, now))),
            cores: now
                .cores
                .and_then(|now| highest(facts, Resource::Cores, |tie| least_cores(facts, tie, now))),
            memory: now
                .memory
                .and_then(|now| highest(facts, Resource::Memory, |tie| least_memory(facts, tie, now))),
            time_reserve: lead.map_or(Seconds::ZERO, |lead| lead + EARLY_SIGNAL),
        }
    }

    /// Returns the bound on one resource as a plain number.
    pub fn on(&self, resource: Resource) -> Option<(f64, &Hold)> {
        match resource {
            Resource::Gpus => self.gpus.as_ref().map(|(count, hold)| (f64::from(*count), hold)),
            Resource::Cores => self.cores.as_ref().map(|(count, hold)| (f64::from(*count), hold)),
            Resource::Memory => self.memory.as_ref().map(|(size, hold)| (size.as_f64(), hold)),
            Resource::Time => None,
        }
    }

    /// Returns a line because of which a new option for `resource` would have no effect, or the wrong one.
    pub fn overriding_line<'a>(facts: &Facts<'a>, resource: Resource, is_raise: bool) -> Option<&'a Tie> {
        let takes_all_memory =
            |tie: &Tie| tie.amount.is_some() && tie.amount.map(Bytes) >= facts.memory_allocated();
        facts.ties().filter(|tie| tie.resource == resource).find(|tie| match tie.kind {
            TieKind::ForeignDirective | TieKind::IgnoredDirective | TieKind::InnerScript => true,
            // The step would keep its own limit, however much the job had.
            TieKind::StepShare => resource == Resource::Memory && is_raise && takes_all_memory(tie),
            // What the script reads would change, and a memory variable could vanish with another spelling.
            TieKind::Arithmetic | TieKind::DefaultHeap | TieKind::Unknown => {
                matches!(resource, Resource::Memory | Resource::Time) && !is_raise
            }
            _ => false,
        })
    }

    /// Whether one of the job's other options is refused unless the job has a GPU.
    pub fn needs_a_gpu(facts: &Facts<'_>) -> Option<OptionName> {
        let request = facts.request()?;
        let scope = request.gpus.as_ref()?.scope;
        let dependents = [
            (request.cpus_per_gpu.is_some(), OptionName::CpusPerGpu),
            (matches!(request.memory, Some(MemoryRequest::PerGpu(_))), OptionName::MemPerGpu),
            (request.tasks_per_gpu.is_some(), OptionName::TasksPerGpu),
            (request.has_gpu_options, OptionName::GpuBind),
            (scope != GpuScope::Gres, OptionName::for_gpus(scope)),
        ];
        dependents.into_iter().find_map(|(is_given, name)| is_given.then_some(name))
    }
}

/// Returns the highest bound that a line puts on `resource`. Of equal ones, the earliest line is named.
fn highest<T: Ord + Copy>(
    facts: &Facts<'_>,
    resource: Resource,
    least: impl Fn(&Tie) -> Option<T>,
) -> Option<(T, Hold)> {
    let bounds =
        facts.ties().filter(|tie| tie.resource == resource).filter_map(|tie| Some((least(tie)?, tie)));
    let (amount, tie) = bounds.min_by_key(|&(amount, _)| std::cmp::Reverse(amount))?;
    Some((amount, Hold::Line(tie.clone())))
}

fn count_of(tie: &Tie) -> Option<u32> {
    tie.amount.map(|amount| u32::try_from(amount).unwrap_or(u32::MAX))
}

fn least_gpus(tie: &Tie, now: u32) -> Option<u32> {
    match (tie.kind, count_of(tie)) {
        (TieKind::Size | TieKind::StepShare, Some(count)) => Some(count.min(now)),
        (TieKind::PossibleSize, count) => (count == Some(now)).then_some(now),
        _ => Some(now),
    }
}

fn least_cores(facts: &Facts<'_>, tie: &Tie, now: u32) -> Option<u32> {
    let tasks = facts.layout?.tasks();
    match (tie.kind, count_of(tie)) {
        (TieKind::Size | TieKind::StepShare, Some(count)) => Some(count.min(now)),
        (TieKind::TotalCores, Some(count)) => Some(count.div_ceil(tasks).min(now)),
        (TieKind::PossibleSize, count) => (count == Some(now)).then_some(now),
        _ => Some(now),
    }
}

fn least_memory(facts: &Facts<'_>, tie: &Tie, now: Bytes) -> Option<Bytes> {
    let tasks_per_node = facts.layout.map_or(1, |layout| layout.tasks_per_node);
    match (tie.kind, tie.amount.map(Bytes)) {
        (TieKind::Size, Some(size)) => Some(with_overhead(size).times(tasks_per_node).min(now)),
        (TieKind::StepShare, Some(size)) => Some(size.min(now)),
        (TieKind::PossibleSize, size) => (size == Some(now)).then_some(now),
        _ => Some(now),
    }
}
