//! The cluster at this moment.

use super::{Identity, Run, UnixTime};

/// A job that the controller still holds. Nothing in it is measured.
#[derive(Clone, Debug)]
pub struct QueuedJob {
    pub job: Run,
    /// Such as `123_[4-9]`, for an array's tasks that have not started.
    pub shown_as: String,
    /// Slurm's own word for why it waits.
    pub reason: String,
    /// Expected, for a job that waits.
    pub start: Option<UnixTime>,
    /// Its other groups are not known.
    pub owner: Identity,
    /// This holds even where accounting does not track GPUs.
    pub has_gpus: bool,
}

#[derive(Clone, Debug)]
pub struct NodeState {
    pub name: String,
    pub partition: String,
    pub state: String,
    pub is_down: bool,
    /// Whether an ordinary job could start on it.
    pub is_open: bool,
    pub reason: Option<String>,
    pub gpus: Vec<GpuStock>,
}

#[derive(Clone, Debug)]
pub struct GpuStock {
    pub kind: String,
    pub total: u64,
    pub used: u64,
}
