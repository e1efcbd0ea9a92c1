//! One run of one job, or of one component of a heterogeneous job.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Accounting, Bytes, GpuUsage, Measured, NodeUsage, Request, Seconds, UnixTime};

/// A GPU counts as watched throughout if this share of the run, less NVML's start, was observed.
const WATCHED_SHARE: f64 = 0.9;
const NVML_START: Seconds = Seconds(1.0);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobUsage {
    pub id: JobId,
    pub submission: Submission,
    pub state: JobState,
    pub exit: Option<Exit>,
    pub started_at: UnixTime,
    /// Suspended time is left out.
    pub elapsed: Seconds,
    pub request: Measured<Request>,
    pub allocation: Allocation,
    pub nodes: Vec<JobNode>,
    /// `None` if it was not asked for.
    pub accounting: Option<Measured<Accounting>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JobId {
    pub raw: u32,
    /// The array's id and this task's index.
    pub array: Option<(u32, u32)>,
    /// The first component's id and this component's offset.
    pub het: Option<(u32, u32)>,
}

impl JobId {
    pub fn plain(raw: u32) -> Self {
        Self { raw, array: None, het: None }
    }

    /// The id that `sbatch` printed.
    pub fn submitted(self) -> u32 {
        self.array.or(self.het).map_or(self.raw, |(id, _)| id)
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&match (self.array, self.het) {
            (Some((id, task)), _) => format!("{id}_{task}"),
            (_, Some((id, offset))) => format!("{id}+{offset}"),
            _ => self.raw.to_string(),
        })
    }
}

/// Who ran what, and where. All of it is the user's text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Submission {
    pub name: Option<String>,
    pub user: Option<String>,
    pub cluster: Option<String>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub script: Option<String>,
    pub work_dir: Option<String>,
    /// Started by `srun` or `salloc`, so there is no script and no output file.
    pub interactive: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum JobState {
    Pending,
    Running,
    Suspended,
    Completed,
    Failed,
    Cancelled,
    Timeout,
    OutOfMemory,
    Requeued,
    Preempted,
    NodeFail,
    BootFail,
    Deadline,
    /// It ended, but how is not known.
    #[serde(other)]
    Ended,
}

impl JobState {
    const NAMES: [(Self, &str); 14] = [
        (Self::Pending, "PENDING"),
        (Self::Running, "RUNNING"),
        (Self::Suspended, "SUSPENDED"),
        (Self::Completed, "COMPLETED"),
        (Self::Failed, "FAILED"),
        (Self::Cancelled, "CANCELLED"),
        (Self::Timeout, "TIMEOUT"),
        (Self::OutOfMemory, "OUT_OF_MEMORY"),
        (Self::Requeued, "REQUEUED"),
        (Self::Preempted, "PREEMPTED"),
        (Self::NodeFail, "NODE_FAIL"),
        (Self::BootFail, "BOOT_FAIL"),
        (Self::Deadline, "DEADLINE"),
        (Self::Ended, "ENDED"),
    ];

    /// Reads Slurm's name for a state, such as `CANCELLED by 4242`.
    pub fn parse(text: &str) -> Option<Self> {
        let word = text.split_whitespace().next()?;
        Self::NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(word)).map(|&(state, _)| state)
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Suspended)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(Self::NAMES.iter().find(|(state, _)| state == self).map_or("", |(_, name)| name))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

impl Exit {
    pub fn from_wait_status(status: u32) -> Self {
        match (status & 0x7f) as u8 {
            0 => Self::Code((status >> 8) as u8),
            signal => Self::Signal(signal),
        }
    }
}

/// What Slurm gave the job, over all its nodes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Allocation {
    pub cpus: Option<u32>,
    pub memory: Option<Bytes>,
    pub gpus: Option<u32>,
    pub gpu_kind: Option<String>,
    /// The job had a part of a GPU, by shard or MPS.
    pub shares_gpu: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobNode {
    pub name: String,
    pub cpus: Option<u32>,
    pub report: NodeReport,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeReport {
    Sampled(Box<NodeUsage>),
    /// The node confirmed that Slurm started nothing of the job's there.
    NoStep,
    /// Nobody tried: the job is known from accounting alone.
    Unsampled,
    Missing(String),
}

impl JobNode {
    pub fn usage(&self) -> Option<&NodeUsage> {
        match &self.report {
            NodeReport::Sampled(usage) => Some(usage),
            _ => None,
        }
    }

    pub fn ran_no_step(&self) -> bool {
        match &self.report {
            NodeReport::Sampled(usage) => usage.complete && usage.steps == 0,
            NodeReport::NoStep => true,
            NodeReport::Unsampled | NodeReport::Missing(_) => false,
        }
    }

    /// Whether one of the node's GPUs was seen, with no gap, from the first step to the end.
    pub fn watched(&self, gpu: &GpuUsage) -> bool {
        let span = self.usage().map(|usage| usage.watched - usage.first_step);
        gpu.interrupted.is_none() && span.is_some_and(|span| gpu.observed + NVML_START >= span * WATCHED_SHARE)
    }

    /// Whether the node's figures cover the whole run.
    pub fn is_complete(&self) -> bool {
        self.report == NodeReport::NoStep || self.usage().is_some_and(|usage| usage.complete)
    }
}
