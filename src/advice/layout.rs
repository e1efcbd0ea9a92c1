//! How a job's tasks, cores and GPUs were spread over its nodes.

use crate::model::{GpuScope, Request, Run};
use crate::slurm::limits::Limits;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub nodes: u32,
    pub tasks_per_node: u32,
    pub cpus_per_task: u32,
    /// The job got its cores for its GPUs, by option or by site default.
    pub cpus_follow_gpus: bool,
}

impl Layout {
    /// Returns `None` if the tasks are unknown or uneven, since a figure for each task then promises nothing.
    pub fn of(job: &Run, limits: &Limits) -> Option<Self> {
        let request = job.request()?;
        let nodes = job.node_count();
        let allocated = job.allocation.cpus?;
        let tasks = request.tasks.filter(|tasks| tasks.is_multiple_of(nodes) && *tasks > 0)?;
        // A node counts only the threads that the job may use, while the allocation counts all of each core's.
        let on_each_node = job.nodes.first().and_then(|node| node.cpus).unwrap_or(allocated / nodes);
        if !allocated.is_multiple_of(nodes)
            || job.nodes.iter().any(|node| node.cpus.is_some_and(|cpus| cpus != on_each_node))
        {
            return None;
        }
        let for_each_task = on_each_node / (tasks / nodes);
        let asked = request.cpus_per_task.unwrap_or(1);
        let got_more = for_each_task > asked.next_multiple_of(limits.threads_per_core.max(2));
        let cpus_follow_gpus = request.cpus_per_gpu.is_some()
            || (got_more && request.gpus.is_some() && !is_whole_node(request, limits));
        let follow_minimum = request.min_cpus_per_node > Some(asked.saturating_mul(tasks / nodes));
        Some(Self {
            nodes,
            tasks_per_node: tasks / nodes,
            cpus_per_task: if cpus_follow_gpus || follow_minimum { for_each_task.max(1) } else { asked },

            cpus_follow_gpus,
        })
    }

    pub fn tasks(self) -> u32 {
        self.nodes * self.tasks_per_node
    }

    /// Returns how many GPUs the whole job gets for `count` in `scope`.
    pub fn gpus_for(self, scope: GpuScope, count: u32) -> Option<u32> {
        match scope {
            GpuScope::Gres | GpuScope::PerNode => Some(count.saturating_mul(self.nodes)),
            GpuScope::PerJob => Some(count),
            GpuScope::PerTask => Some(count.saturating_mul(self.tasks())),
            GpuScope::PerSocket => None,
        }
    }
}

pub fn is_whole_node(request: &Request, limits: &Limits) -> bool {
    request.exclusive || limits.whole_nodes
}
