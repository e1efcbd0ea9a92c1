//! Matches a job that has yet to start with its workload's stored runs.

use std::io;

use super::recall;
use super::store::Index;
use crate::advice::{Forecast, InProgress, Member, NewOption, Policy, Track};
use crate::model::{
    Bytes, GpuRequest, Inventory, JobId, JobNode, JobState, Measured, MemoryRequest, NodeReport, Run,
};
use crate::slurm::directives::Directives;
use crate::slurm::options::OptionName;

/// A run of the same size is looked for among this many of the workload's latest.
const LATEST_RUNS: usize = 10;

/// A job as Slurm will probably allocate it, with the runs that bear on it.
pub struct Upcoming {
    pub job: Run,
    pub others: Vec<Member<Run>>,
    /// The latest run on as many nodes, cores and GPUs, and whether it asked for the same memory and time too.
    pub model: JobId,
    pub is_same_request: bool,
}

impl Upcoming {
    /// `known` has the job's submission and its script, and `options` all that `sbatch` was told. What Slurm makes of
    /// those is taken from an earlier run, so without one of the same size there is nothing to go by.
    pub fn of_submission(
        known: &Run,
        options: &Directives,
        index: &Index,
        policy: &Policy,
    ) -> io::Result<Option<Self>> {
        let mut latest = recall::latest_like(known, index, policy)?.take(LATEST_RUNS);
        let Some(model) =
            latest.find(|run| run.as_ref().is_ok_and(|run| has_size_of(run, options))).transpose()?
        else {
            return Ok(None);
        };
        let mut job = as_submitted(&model, options.memory());
        job.id = JobId::NONE;
        job.script.clone_from(&known.script);
        job.submission.name.clone_from(&known.submission.name);
        job.submission.comment.clone_from(&known.submission.comment);
        job.submission.arguments.clone_from(&known.submission.arguments);
        job.submission.command_line.clone_from(&known.submission.command_line);
        if let Measured::Value(request) = &mut job.request {
            request.time_limit = options.time_limit();
        }
        let is_same_request = options
            .memory()
            .is_none_or(|memory| model.request().is_some_and(|its| its.memory == Some(memory)))
            && options.time_limit().is_none_or(|limit| model.time_limit() == Some(limit));
        let others = recall::others_like(&job, index, policy)?;
        Ok(Some(Self { job, others, model: model.id, is_same_request }))
    }

    /// Stands for the tasks that still wait in the array of `task`, which has `--rightsize-auto`.
    pub fn of_waiting_tasks(task: &Run, index: &Index, policy: &Policy) -> io::Result<Self> {
        let job = as_submitted(task, task.auto.map(|auto| auto.request(auto.asked)));
        let others = recall::others_like(&job, index, policy)?;
        Ok(Self { job, others, model: task.id, is_same_request: true })
    }

    /// Returns the memory that would do, in the unit of the job's own option, if that is less than it asks for.
    pub fn memory(&self, in_progress: InProgress, inventory: &Inventory, policy: &Policy) -> Option<Bytes> {
        let mut track = Track::default();
        for other in &self.others {
            track.add(&other.run, other.stand_in, inventory, policy);
        }
        let job = Run { auto: None, ..self.job.clone() };
        let Forecast { memory, needs_pinned_tasks, .. } = track.foresee(&job, in_progress, inventory, policy);
        // Memory for each core holds however the tasks are spread, and so does one task on each node.
        let request = job.request()?;
        let is_pinned = matches!(request.memory, Some(MemoryRequest::PerCpu(_)))
            || (request.has_fixed_nodes && request.tasks == Some(job.node_count()));
        match (memory.filter(|_| is_pinned || !needs_pinned_tasks)?.0, request.memory?) {
            (NewOption::Mem(size), MemoryRequest::PerNode(_))
            | (NewOption::MemPerCpu(size), MemoryRequest::PerCpu(_)) => Some(size),
            _ => None,
        }
    }
}

/// Whether `run` had the nodes, cores and GPUs that `options` ask for, in the same partition.
fn has_size_of(run: &Run, options: &Directives) -> bool {
    let Some(request) = run.request() else { return false };
    let agrees = |name, its: Option<u32>| options.count(name).is_none_or(|count| Some(count) == its);
    let has_tasks_option =
        [OptionName::Tasks, OptionName::TasksPerNode, OptionName::TasksPerGpu, OptionName::Nodes]
            .into_iter()
            .any(|name| options.value(name).is_some());
    let gpus = |gpus: Option<&GpuRequest>| gpus.map_or(0, |gpus| gpus.count);
    let partitions = options.value(OptionName::Partition).zip(run.submission.partition.as_deref());
    options.count(OptionName::CpusPerTask).unwrap_or(1) == request.cpus_per_task.unwrap_or(1)
        && agrees(OptionName::CpusPerGpu, request.cpus_per_gpu)
        && agrees(OptionName::Tasks, request.tasks)
        && agrees(OptionName::TasksPerNode, request.tasks_per_node)
        && agrees(OptionName::Nodes, Some(run.node_count()))
        && (has_tasks_option || request.tasks.is_none_or(|tasks| tasks == 1))
        && gpus(options.gpus().as_ref()) == gpus(request.gpus.as_ref())
        && options.exclusive == request.exclusive
        && partitions.is_none_or(|(allowed, its)| allowed.split(',').any(|name| name == its))
}

/// Returns `run` as it was before it started, but asking for `memory`. Without that, its memory is the site's default.
fn as_submitted(run: &Run, memory: Option<MemoryRequest>) -> Run {
    let mut job = Run {
        submission: run.submission.clone(),
        state: JobState::Pending,
        request: run.request.clone(),
        allocation: run.allocation.clone(),
        nodes: run
            .nodes
            .iter()
            .map(|node| JobNode { report: NodeReport::Unsampled, name: node.name.clone(), cpus: node.cpus })
            .collect(),
        script: run.script.clone(),
        id: run.id,
        ..Run::blank()
    };
    let Measured::Value(request) = &mut job.request else { return job };
    if memory.is_some() || !request.default_memory {
        let cpus_with_memory = match (request.memory, run.allocation.memory) {
            (Some(MemoryRequest::PerCpu(each)), Some(all)) if each > Bytes::ZERO => {
                Some((all.0 / each.0) as u32)
            }
            _ => run.allocation.cpus,
        };
        job.allocation.memory = match memory {
            Some(MemoryRequest::PerNode(each)) => Some(each.times(run.node_count())),
            Some(MemoryRequest::PerCpu(each)) => cpus_with_memory.map(|cpus| each.times(cpus)),
            Some(MemoryRequest::PerGpu(each)) => run.allocation.gpus.map(|gpus| each.times(gpus)),
            Some(MemoryRequest::WholeNode) | None => None,
        };
        request.memory = memory;
        request.default_memory = memory.is_none();
    }
    job
}
