//! The arguments of submitit's `update_parameters` and of dask-jobqueue's `SLURMCluster`.

use super::{Form, Part, Value, as_slurm_options, gpus_by_hand, is_only_a_hint};
use crate::advice::facts::Facts;
use crate::advice::option::NewOption;
use crate::model::{Bytes, GpuScope, Resource};

/// The names are those of `AutoExecutor`.
pub fn for_submitit(facts: &Facts<'_>, options: &[NewOption]) -> Vec<Part> {
    let part = |option: &NewOption| {
        let count = |count: u32| Value::Count(count.into());
        let text = || Value::Text(option.value());
        let (key, value) = match *option {
            NewOption::Gpus { ref gpus, .. } => match (gpus.scope, &gpus.kind) {
                (GpuScope::PerNode, None) => ("gpus_per_node", count(gpus.count)),
                (GpuScope::PerNode, Some(_)) => ("slurm_gpus_per_node", text()),
                (GpuScope::PerTask, _) => ("slurm_gpus_per_task", text()),
                (GpuScope::Gres, _) => ("slurm_gres", text()),
                _ => return Some(vec![gpus_by_hand(option, "slurm_additional_parameters")]),
            },
            NewOption::CpusPerTask(cpus) => ("cpus_per_task", count(cpus)),
            NewOption::CpusPerGpu(cpus) => ("slurm_cpus_per_gpu", count(cpus)),
            NewOption::TasksPerNode(tasks) => ("tasks_per_node", count(tasks)),
            // submitit multiplies this by 1024 and rounds down.
            NewOption::Mem(size) => ("mem_gb", Value::Decimal((size.whole_mib() * 100).div_ceil(1024))),
            NewOption::MemPerCpu(_) => ("slurm_mem_per_cpu", text()),
            NewOption::MemPerGpu(_) => ("slurm_mem_per_gpu", text()),
            NewOption::Time(time) => ("timeout_min", Value::Count((time.0 / 60.0).ceil() as u64)),
            NewOption::TasksPerGpu(_) | NewOption::MinCpus(_) | NewOption::TimeMin(_) => return None,
        };
        Some(vec![setting(option, key, value)])
    };
    each_or_none(facts, options, part, "the executor")
}

pub fn for_dask(facts: &Facts<'_>, options: &[NewOption]) -> Vec<Part> {
    let part = |option: &NewOption| {
        let text = || Value::Text(option.value());
        Some(match *option {
            NewOption::Gpus { .. } => vec![gpus_by_hand(option, "job_extra_directives")],
            // `cores` would also change the number of threads and processes, and so each one's memory.
            NewOption::CpusPerTask(cpus) => vec![setting(option, "job_cpu", Value::Count(cpus.into()))],
            // From `memory` alone dask would round the job's up to a whole GiB, or use an earlier `job_mem`.
            NewOption::Mem(size) => {
                let limit = Value::Text(format!("{}MiB", workers_memory(facts, size).whole_mib()));
                vec![setting(option, "memory", limit), setting(option, "job_mem", text())]
            }
            NewOption::Time(_) => vec![setting(option, "walltime", text())],
            _ => return None,
        })
    };
    each_or_none(facts, options, part, "the cluster")
}

/// Returns the limit for all the workers of a job that gets `next`. It is never raised but by the job's own growth, since
/// a limit well below the job's memory is how a user makes dask spill in time.
fn workers_memory(facts: &Facts<'_>, next: Bytes) -> Bytes {
    let Some(workers) = facts.job.dask_workers() else { return next };
    let growth = facts.memory_allocated().and_then(|had| next.share_of(had)).unwrap_or(1.0);
    (workers.memory() * growth.max(1.0)).min(next)
}

fn setting(option: &NewOption, key: &'static str, value: Value) -> Part {
    Part::change(option.name().resource().unwrap_or(Resource::Cores), Form::Setting(key, value))
}

/// Returns each option's parts, or all the options as they are if one has none.
fn each_or_none(
    facts: &Facts<'_>,
    options: &[NewOption],
    parts_of: impl Fn(&NewOption) -> Option<Vec<Part>>,
    place: &str,
) -> Vec<Part> {
    let needed = options.iter().filter(|option| !is_only_a_hint(option, facts));
    match needed.map(parts_of).collect::<Option<Vec<_>>>() {
        Some(parts) => parts.concat(),
        None => as_slurm_options(options, place).into_iter().collect(),
    }
}
