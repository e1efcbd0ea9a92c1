//! What a job asked for, in the user's own spelling.

use serde::{Deserialize, Serialize};

use super::{Bytes, Seconds};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Request {
    pub time_limit: Option<Seconds>,
    /// Tells a job with no time limit from one whose limit is unknown.
    pub unlimited: bool,
    /// In the whole job. Slurm may allocate more: whole cores, or whole nodes.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryRequest {
    PerNode(Bytes),
    PerCpu(Bytes),
    PerGpu(Bytes),
    /// `--mem=0`.
    WholeNode,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuRequest {
    pub scope: GpuScope,
    /// Slurm's type name, such as `a100`.
    pub kind: Option<String>,
    pub count: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuScope {
    Gres,
    PerNode,
    PerJob,
    PerTask,
    PerSocket,
}

impl GpuScope {
    pub fn option(self) -> &'static str {
        match self {
            Self::Gres => "--gres",
            Self::PerNode => "--gpus-per-node",
            Self::PerJob => "--gpus",
            Self::PerTask => "--gpus-per-task",
            Self::PerSocket => "--gpus-per-socket",
        }
    }
}
