//! Version 1 of the messages between the plugin, the sampler, the epilogue and `rightsize watch`.
//!
//! A message is a JSON object whose last key is `version`. The first release wrote no such key.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::frozen::{self, Frozen, Lenient, frozen_struct};
use super::to_json;
use crate::model::counters::{CpuReading, MemoryReading, Reading, StepCgroups};
use crate::model::messages::{
    ChildUsage, FileMark, GpuAccess, Handover, IdleNotice, Message, Origin, OutputMark, Placement, Quiet,
    Report, Reports, SamplerSetup, ScriptCall, StepEnd, StepStart, TasksEnd, WatchEnd, WatchStart,
};
use crate::model::{
    AutoMemory, Bytes, GpuMoment, GpuVendor, Identity, IoUsage, JobId, LiveNode, Moment, NodeReport,
    NodeUsage, Seconds, StepId, UnixTime,
};

const VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Damaged,
    OtherVersion(u32),
}

impl fmt::Display for Unreadable {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged => write!(out, "a message is damaged, or of an unknown kind"),
            Self::OtherVersion(version) => {
                write!(out, "a message has version {version}, and this release reads {VERSION}")
            }
        }
    }
}

impl std::error::Error for Unreadable {}

impl From<Unreadable> for io::Error {
    fn from(problem: Unreadable) -> Self {
        Self::new(io::ErrorKind::InvalidData, problem)
    }
}

impl Unreadable {
    /// Whether `error` came from a message of another version.
    pub fn is_other_version(error: &io::Error) -> bool {
        matches!(error.get_ref().and_then(|inner| inner.downcast_ref()), Some(Self::OtherVersion(_)))
    }
}

#[derive(Serialize)]
struct Versioned<F> {
    #[serde(flatten)]
    content: F,
    version: u32,
}

#[derive(Deserialize)]
struct Version {
    version: Option<u32>,
}

/// Only a path that is not UTF-8 cannot be written, and the reader then refuses the empty message.
pub fn encode(value: &impl Frozen) -> Vec<u8> {
    to_json(&Versioned { content: value.freeze(), version: VERSION })
}

pub fn decode<T: Frozen>(bytes: &[u8]) -> Result<T, Unreadable> {
    // Checking the whole text at once is much quicker than checking each of its short strings.
    let text = str::from_utf8(bytes).map_err(|_| Unreadable::Damaged)?;
    let Version { version } = serde_json::from_str(text).map_err(|_| Unreadable::Damaged)?;
    match version.unwrap_or(1) {
        VERSION => frozen::parse(text).and_then(T::thaw).ok_or(Unreadable::Damaged),
        other => Err(Unreadable::OtherVersion(other)),
    }
}

/// A message to the sampler is an object with one key, which names its kind, and the version is inside that.
/// `dismiss` and `finish` are bare words, and the reply to `finish` carries the version.
pub fn encode_message(message: &Message) -> Vec<u8> {
    let (kind, content) = match message {
        Message::StepStarted(start) => ("step_started", encode(&**start)),
        Message::TasksEnded(end) => ("tasks_ended", encode(end)),
        Message::StepEnded(end) => ("step_ended", encode(end)),
        Message::WatchStarted(start) => ("watch_started", encode(&**start)),
        Message::WatchEnded(end) => ("watch_ended", encode(end)),
        Message::Dismiss => return to_json(&"dismiss"),
        Message::Finish => return to_json(&"finish"),
    };
    [format!("{{\"{kind}\":").as_bytes(), &content, b"}"].concat()
}

pub fn decode_message(bytes: &[u8]) -> Result<Message, Unreadable> {
    match serde_json::from_slice(bytes) {
        Ok("finish") => return Ok(Message::Finish),
        Ok("dismiss") => return Ok(Message::Dismiss),
        _ => {}
    }
    let mut keys: BTreeMap<&str, &RawValue> =
        serde_json::from_slice(bytes).map_err(|_| Unreadable::Damaged)?;
    let (kind, content) = keys.pop_first().ok_or(Unreadable::Damaged)?;
    let content = content.get().as_bytes();
    Ok(match kind {
        "step_started" => Message::StepStarted(Box::new(decode(content)?)),
        "tasks_ended" => Message::TasksEnded(decode(content)?),
        "step_ended" => Message::StepEnded(decode(content)?),
        "watch_started" => Message::WatchStarted(Box::new(decode(content)?)),
        "watch_ended" => Message::WatchEnded(decode(content)?),
        _ => return Err(Unreadable::Damaged),
    })
}

// From the plugin to the sampler.

frozen_struct!(SetupForm for SamplerSetup {
    "job" job: u32,
    "node" node: String,
    "interval" interval: Duration,
    "checkpoint" checkpoint: Duration,
    "log_max_size" log_max_size: Bytes,
    "idle_warning" idle_warning: Option<Seconds>,
    "prometheus_dir" prometheus_dir: Option<PathBuf>,
    "plugstack" plugstack: Vec<String> = Vec::new(),
    "confine_probe" confine_probe: bool = true,
});

frozen_struct!(StepStartForm for StepStart {
    "step" step: StepId,
    "stepd" stepd: u32,
    "first_task" first_task: Option<u32>,
    "pid_namespace" pid_namespace: Option<u64>,
    "cgroups" cgroups: StepCgroups,
    "reading" reading: Reading,
    "slurm_cpu_time" slurm_cpu_time: Seconds = Seconds::ZERO,
    "memory_allocated" memory_allocated: Option<Bytes>,
    "placement" placement: Placement = Placement::default(),
    "origin" origin: Origin,
    "gpus" gpus: GpuAccess = GpuAccess::default(),
    "gpu_interval" gpu_interval: Option<Duration>,
    "own_interval" own_interval: bool = false,
    "log" log: Option<String>,
});

frozen_struct!(PlacementForm for Placement {
    "cpus" cpus: Option<u32>,
    "nodes" nodes: Option<u32>,
    "log_node" log_node: Option<String>,
});

frozen_struct!(OriginForm for Origin {
    "owner" owner: Identity,
    "batch" batch: bool,
    "name" name: Option<String>,
    "first_node" first_node: Option<String>,
    "node_list" node_list: Option<String>,
    "partition" partition: Option<String>,
    "user_name" user_name: Option<String>,
    "home" home: Option<String>,
    "command_line" command_line: Option<String>,
    "in_later_component" in_later_component: bool = false,
    "said_gpus_per_node" said_gpus_per_node: bool = false,
    "in_array" in_array: bool = true,
    "one_task" one_task: bool = false,
    "has_terminal" has_terminal: bool = false,
    "signal" signal: Option<String>,
    "auto" auto: Option<AutoMemory>,
    "id" id: Option<JobId>,
    "output" output: Option<OutputMark>,
});

frozen_struct!(IdentityForm for Identity {
    "uid" uid: u32,
    "gid" gid: u32,
    "groups" groups: Vec<u32>,
});

frozen_struct!(FileMarkForm for FileMark {
    "path" path: Vec<u8>,
    "device" device: u64,
    "inode" inode: u64,
});

frozen_struct!(OutputMarkForm for OutputMark {
    "path" path: Vec<u8>,
    "device" device: u64,
    "inode" inode: u64,
    "is_forced" is_forced: bool = false,
    "errors" errors: Option<FileMark>,
});

frozen_struct!(ScriptCallForm for ScriptCall {
    "arguments" arguments: String,
    "errors_from" errors_from: u64 = 0,
});

frozen_struct!(GpuAccessForm for GpuAccess {
    "permitted" permitted: Vec<u32>,
    "confined" confined: bool,
    "slices" slices: Vec<(u32, u32, u32)>,
    "positions" positions: Vec<u32>,
    "visible" visible: Vec<String>,
    "whole_job" whole_job: bool,
    "shared" shared: bool,
    "mps" through_server: bool,
    // The releases that wrote no vendor looked only for this one's devices.
    "vendor" vendor: Option<GpuVendor> = Some(GpuVendor::Nvidia),
});

frozen_struct!(TasksEndForm for TasksEnd {
    "step" step: StepId,
    "reading" reading: Reading,
    "slurm_cpu_time" slurm_cpu_time: Seconds = Seconds::ZERO,
    "oom_kills" oom_kills: u32,
    "task_failed" task_failed: bool = false,
});

frozen_struct!(StepEndForm for StepEnd {
    "step" step: StepId,
    "children" children: ChildUsage,
});

frozen_struct!(ChildrenForm for ChildUsage {
    "cpu_time" cpu_time: Seconds,
    "largest_process" largest_process: Bytes,
    "read" read: Bytes,
    "written" written: Bytes,
    "read_calls" read_calls: Option<Bytes>,
    "write_calls" write_calls: Option<Bytes>,
});

frozen_struct!(WatchStartForm for WatchStart {
    "step" step: StepId,
    "stepd" stepd: u32,
    "pid_namespace" pid_namespace: Option<u64>,
    "cgroups" cgroups: StepCgroups,
    "reading" reading: Reading,
});

frozen_struct!(WatchEndForm for WatchEnd {
    "step" step: StepId,
    "cpu_time" cpu_time: Seconds,
});

frozen_struct!(ReadingForm for Reading {
    "uptime" uptime: Seconds,
    "incarnation" incarnation: u64,
    "cpu" cpu: Option<CpuReading>,
    "memory" memory: Option<MemoryReading>,
});

frozen_struct!(CpuReadingForm for CpuReading {
    "time" time: Seconds,
    "io" io: Option<IoUsage>,
    "io_stalled" io_stalled: Option<Seconds>,
});

frozen_struct!(MemoryReadingForm for MemoryReading {
    "usage" usage: Bytes,
    "cache" cache: Bytes,
    "private" private: Bytes,
    "mapped_files" mapped_files: Bytes,
    "active_cache" active_cache: Bytes,
    "mark" mark: Option<Bytes>,
    "mark_is_recent" mark_is_recent: bool = false,
    "kernel" kernel: Option<Bytes>,
    "refaulted" refaulted: Option<Bytes>,
    "limit" limit: Option<Bytes>,
});

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CgroupsForm {
    V1 { cpu: Option<PathBuf>, memory: Option<PathBuf>, freezer: Option<PathBuf> },
    V2(PathBuf),
}

impl Frozen for StepCgroups {
    type Form = CgroupsForm;

    fn freeze(&self) -> CgroupsForm {
        match self.clone() {
            Self::V1 { cpu, memory, freezer } => CgroupsForm::V1 { cpu, memory, freezer },
            Self::V2(step) => CgroupsForm::V2(step),
        }
    }

    fn thaw(form: CgroupsForm) -> Option<Self> {
        Some(match form {
            CgroupsForm::V1 { cpu, memory, freezer } => Self::V1 { cpu, memory, freezer },
            CgroupsForm::V2(step) => Self::V2(step),
        })
    }

    fn unknown() -> Option<Self> {
        Some(Self::V1 { cpu: None, memory: None, freezer: None })
    }
}

// From the sampler to the epilogue, and between nodes.

frozen_struct!(HandoverForm for Handover {
    "usage" usage: NodeUsage,
    "origin" origin: Option<Origin>,
    "reports" reports: Reports = Reports::default(),
});

frozen_struct!(ReportsForm for Reports {
    "sent_at" sent_at: UnixTime,
    "waited" waited: Seconds = Seconds::ZERO,
    "jobs" jobs: BTreeMap<u32, BTreeMap<String, Report>>,
    "gathered" gathered: Vec<u32> = Vec::new(),
    "controller" controller: Option<Vec<(String, String)>>,
    "nodes" nodes: Vec<String> = Vec::new(),
    "idle" idle: BTreeMap<String, IdleNotice>,
    "met_other_release" met_other_release: bool = false,
});

frozen_struct!(ReportForm for Report {
    "as_of" as_of: UnixTime,
    "last" last: bool,
    "content" content: NodeReport,
});

frozen_struct!(IdleNoticeForm for IdleNotice {
    "as_of" as_of: UnixTime,
    "idle_gpus" idle_gpus: Option<u32>,
    "quiet" quiet: Option<Quiet>,
});

frozen_struct!(QuietForm for Quiet {
    "gpus" gpus: u32,
    "time" time: Seconds,
});

// From the sampler to `rightsize watch`.

frozen_struct!(FrameForm for LiveNode {
    "usage" usage: NodeUsage,
    "cpus" cpus: Option<u32>,
    "now" now: Moment = Moment::default(),
});

frozen_struct!(MomentForm for Moment {
    "cores" cores: Option<f64>,
    "memory" memory: Option<Bytes>,
    "gpus" gpus: Vec<GpuMoment> = Vec::new(),
});

frozen_struct!(GpuMomentForm for GpuMoment {
    "utilization" utilization: Option<f32>,
    "memory" memory: Option<Bytes>,
    "power_w" power_w: Option<f32>,
    "celsius" celsius: Option<u32>,
    "idle_for" idle_for: Option<Seconds>,
} else GpuMoment::default());
