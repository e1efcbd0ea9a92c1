//! What Slurm would give the job for a set of new options, with all its other options as they were.

use crate::advice::facts::Facts;
use crate::advice::option::NewOption;
use crate::advice::sizes::Sizes;
use crate::model::{Bytes, MemoryRequest, Request};
use crate::slurm::limits::Knowledge;

#[derive(Clone, Debug)]
pub struct Grant {
    /// The job's request, with the new options in place of the old.
    pub request: Request,
    pub sizes: Sizes,
    pub all_gpus: Option<u32>,
    pub cpus_per_node: Option<u32>,
}

pub fn granted(facts: &Facts<'_>, options: &[NewOption]) -> Grant {
    let unknown = Request::default();
    let before = facts.request().unwrap_or(&unknown);
    let request = amended(before, options);
    let now = Sizes::of(facts);
    let nodes = facts.job.node_count();

    let gpus_change = request.gpus != before.gpus;
    let all_gpus = match (&request.gpus, facts.layout) {
        (Some(gpus), Some(layout)) if gpus_change => layout.gpus_for(gpus.scope, gpus.count),
        _ => facts.job.allocation.gpus,
    };
    let gpus = all_gpus.map(|all| all.div_ceil(nodes));

    let names_cpus =
        options.iter().any(|option| matches!(option, NewOption::CpusPerTask(_) | NewOption::CpusPerGpu(_)));
    let cpus_change =
        names_cpus || (gpus_change && facts.layout.is_some_and(|layout| layout.cpus_follow_gpus));
    let new_cpus = if cpus_change { cpus_per_node(facts, &request, gpus) } else { None };
    let cores = match (new_cpus, facts.layout) {
        (Some(cpus), Some(layout)) => Some(cpus / layout.tasks_per_node),
        _ => now.cores,
    };

    let names_memory = options.iter().any(NewOption::is_memory);
    let memory = if names_memory || cpus_change || gpus_change {
        memory_per_node(facts, &request, new_cpus, gpus)
    } else {
        now.memory
    };
    Grant {
        sizes: Sizes { gpus, cores, memory, time: request.time_limit.or(now.time) },
        all_gpus,
        cpus_per_node: new_cpus.or(facts.job.allocation.cpus.map(|cpus| cpus / nodes)),
        request,
    }
}

fn amended(before: &Request, options: &[NewOption]) -> Request {
    let mut request = before.clone();
    for option in options {
        match *option {
            NewOption::Gpus { ref gpus, .. } => request.gpus = Some(gpus.clone()),
            NewOption::TasksPerGpu(tasks) => request.tasks_per_gpu = Some(tasks),
            NewOption::CpusPerTask(cpus) => request.cpus_per_task = Some(cpus),
            NewOption::CpusPerGpu(cpus) => request.cpus_per_gpu = Some(cpus),
            NewOption::MinCpus(cpus) => request.min_cpus_per_node = Some(cpus),
            NewOption::Mem(all) => request.memory = Some(MemoryRequest::PerNode(all)),
            NewOption::MemPerCpu(each) => request.memory = Some(MemoryRequest::PerCpu(each)),
            NewOption::MemPerGpu(each) => request.memory = Some(MemoryRequest::PerGpu(each)),
            NewOption::TasksPerNode(tasks) => request.tasks_per_node = Some(tasks),
            NewOption::Time(time) => request.time_limit = Some(time),
            NewOption::TimeMin(time) => request.time_min = Some(time),
        }
    }
    request.default_memory &= request.memory == before.memory;
    request
}

fn cpus_per_node(facts: &Facts<'_>, request: &Request, gpus: Option<u32>) -> Option<u32> {
    let asked = match request.cpus_per_gpu {
        Some(each) => each.saturating_mul(gpus?),
        None => request.cpus_per_task.unwrap_or(1).saturating_mul(facts.layout?.tasks_per_node),
    };
    Some(asked.max(request.min_cpus_per_node.unwrap_or(0)))
}

/// Returns `None` where the site's default decides, and cannot be worked out.
fn memory_per_node(
    facts: &Facts<'_>,
    request: &Request,
    new_cpus: Option<u32>,
    gpus: Option<u32>,
) -> Option<Bytes> {
    match request.memory? {
        MemoryRequest::PerNode(all) => Some(all),
        MemoryRequest::PerCpu(each) => Some(each.times(new_cpus.or_else(|| cpus_with_memory(facts))?)),
        MemoryRequest::PerGpu(each) => Some(each.times(gpus?)),
        MemoryRequest::WholeNode if request.default_memory => None,
        MemoryRequest::WholeNode => facts.memory_allocated(),
    }
}

/// Returns how many times a node gets `--mem-per-cpu` while the job's cores stay as they are.
///
/// That is not always the number of CPUs allocated: with one thread a core, Slurm counts both of a core's
/// threads and gives memory for one.
fn cpus_with_memory(facts: &Facts<'_>) -> Option<u32> {
    let request = facts.request()?;
    let nodes_are_alike = facts.limits.has_uniform_threads || facts.limits.knowledge == Knowledge::NoCluster;
    if let (Some(MemoryRequest::PerCpu(each)), Some(all)) = (request.memory, facts.memory_allocated())
        && nodes_are_alike
        && each > Bytes::ZERO
        && all.0.is_multiple_of(each.0)
    {
        return u32::try_from(all.0 / each.0).ok();
    }
    let asked =
        facts.layout.map(|layout| layout.cpus_per_task.saturating_mul(layout.tasks())).or(request.cpus);
    let cpus = asked.into_iter().chain(facts.job.allocation.cpus).min()?;
    Some(cpus / facts.job.node_count())
}
