//! What a job asked for, in the user's own spelling.

use super::{Bytes, Seconds};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub time_limit: Option<Seconds>,
    /// Tells a job with no time limit from one whose limit is unknown.
    pub unlimited: bool,
    /// This counts the whole job's CPUs. Slurm may allocate more: whole cores, or whole nodes.
    pub cpus: Option<u32>,
    pub tasks: Option<u32>,
    pub tasks_per_node: Option<u32>,
    pub cpus_per_task: Option<u32>,
    pub cpus_per_gpu: Option<u32>,
    pub memory: Option<MemoryRequest>,
    /// The user named no memory, so `memory` is the site's default.
    pub default_memory: bool,
    pub gpus: Option<GpuRequest>,
    /// The rest of `--gres`, which a new `--gres` must repeat.
    pub other_gres: Vec<String>,
    pub exclusive: bool,
    pub constraint: Option<String>,
    /// `--time-min`, below which no time limit may be set.
    pub time_min: Option<Seconds>,
    /// `--signal` warns the job this long before its time limit.
    pub signal_lead: Option<Seconds>,
    /// `--mincpus`.
    pub min_cpus_per_node: Option<u32>,
    /// `--ntasks-per-gpu`.
    pub tasks_per_gpu: Option<u32>,
    /// `--threads-per-core`, which `--hint=nomultithread` also sets.
    pub threads_per_core: Option<u32>,
    /// `--nodes` gave one count, so Slurm cannot spread the tasks over more nodes next time.
    pub has_fixed_nodes: bool,
    /// An option such as `--gpu-bind` or `--gpu-freq` was given, which is refused without a GPU.
    pub has_gpu_options: bool,
}

/// The four things that a request sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Gpus,
    Cores,
    Memory,
    Time,
}

impl Resource {
    pub const ALL: [Self; 4] = [Self::Gpus, Self::Cores, Self::Memory, Self::Time];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryRequest {
    PerNode(Bytes),
    PerCpu(Bytes),
    PerGpu(Bytes),
    /// `--mem=0`.
    WholeNode,
}

/// The memory of a job with `--rightsize-auto`, in the unit of its own option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AutoMemory {
    pub asked: Bytes,
    /// What this run had.
    pub given: Bytes,
    /// The two are for each CPU, and not for the node.
    pub is_per_cpu: bool,
}

impl AutoMemory {
    pub fn is_cut(self) -> bool {
        self.given < self.asked
    }

    /// Returns the request for `amount` in the job's own option.
    pub fn request(self, amount: Bytes) -> MemoryRequest {
        if self.is_per_cpu { MemoryRequest::PerCpu(amount) } else { MemoryRequest::PerNode(amount) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuRequest {
    pub scope: GpuScope,
    /// Slurm's type name, such as `a100`.
    pub kind: Option<String>,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuScope {
    Gres,
    PerNode,
    PerJob,
    PerTask,
    PerSocket,
}
