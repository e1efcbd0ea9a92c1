//! Store format 1: one line of JSON for each job's end.

use serde::{Deserialize, Serialize};

use super::frozen::{self, Frozen, Lenient, frozen_enum, frozen_struct};
use crate::model::{
    Accounting, Allocation, AutoMemory, Bytes, DaskWorkers, Exit, GpuRequest, GpuScope, JobId, JobNode,
    JobState, Measured, MemoryRequest, NodeReport, Reason, Receipt, ReceiptFinding, Record, RecordKey,
    RecordPart, Request, Resource, Run, ScriptFacts, Seconds, StepId, StepRecord, Submission, Tie, TieKind,
    UnixTime,
};

const FORMAT: u32 = 1;
/// The format and the key come first in a line, and within this many bytes.
const HEAD_BYTES: usize = 256;

/// Why a line of the store is skipped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadLine {
    NotARecord,
    LaterFormat(u32),
}

#[derive(Serialize, Deserialize)]
struct Head {
    format: u32,
    key: KeyForm,
}

#[derive(Serialize)]
struct Line {
    format: u32,
    #[serde(flatten)]
    record: RecordForm,
}

/// Returns the record's line, without a line break.
pub fn write(record: &Record) -> Vec<u8> {
    super::to_json(&Line { format: FORMAT, record: record.freeze() })
}

/// Returns `None` if the line is a record but its key is not wanted. The bulk of such a line is not parsed.
pub fn read(line: &[u8], is_wanted: impl Fn(&RecordKey) -> bool) -> Result<Option<Record>, BadLine> {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    let head = head(line).ok_or(BadLine::NotARecord)?;
    if head.format > FORMAT {
        return Err(BadLine::LaterFormat(head.format));
    }
    if !is_wanted(&RecordKey::thaw(head.key).ok_or(BadLine::NotARecord)?) {
        return Ok(None);
    }
    let form = str::from_utf8(line).ok().and_then(frozen::parse);
    form.and_then(Record::thaw).map(Some).ok_or(BadLine::NotARecord)
}

/// Returns the key of a record in this format or a later one.
pub fn key(line: &[u8]) -> Option<RecordKey> {
    RecordKey::thaw(head(line)?.key)
}

/// Reads only the line's start, unless another program has put its keys in another order.
fn head(line: &[u8]) -> Option<Head> {
    let end = memchr::memmem::find(&line[..line.len().min(HEAD_BYTES)], b",\"parts\":");
    let start = end.and_then(|end| serde_json::from_slice(&[&line[..end], b"}"].concat()).ok());
    start.or_else(|| serde_json::from_slice(line).ok())
}

frozen_struct!(RecordForm for Record {
    "key" key: RecordKey,
    "parts" parts: Vec<RecordPart>,
    "summary" summary: Option<String>,
});

frozen_struct!(KeyForm for RecordKey {
    "job" job: u32,
    "submitted" submitted: u32,
    "ended_at" ended_at: UnixTime,
    "cluster" cluster: Option<String>,
});

frozen_struct!(PartForm for RecordPart {
    "job" run: Run,
    "advice" receipt: Option<Receipt>,
});

frozen_struct!(RunForm for Run {
    "id" id: JobId,
    "submission" submission: Submission = Submission::default(),
    "state" state: JobState,
    "exit" exit: Option<Exit>,
    "started_at" started_at: UnixTime = UnixTime::default(),
    "elapsed" elapsed: Seconds = Seconds::ZERO,
    "request" request: Measured<Request>,
    "allocation" allocation: Allocation = Allocation::default(),
    "nodes" nodes: Vec<JobNode> = Vec::new(),
    "accounting" accounting: Option<Measured<Accounting>>,
    "restarts" restarts: Option<u32>,
    "resized" resized: bool = false,
    "script" script: Option<ScriptFacts>,
    "shows_crash" shows_crash: bool = false,
    "auto" auto: Option<AutoMemory>,
    "lacks_elapsed" lacks_elapsed: bool = false,
});

frozen_struct!(AutoMemoryForm for AutoMemory {
    "asked" asked: Bytes,
    "given" given: Bytes,
    "is_per_cpu" is_per_cpu: bool = false,
});

frozen_struct!(SubmissionForm for Submission {
    "name" name: Option<String>,
    "user" user: Option<String>,
    "cluster" cluster: Option<String>,
    "account" account: Option<String>,
    "partition" partition: Option<String>,
    "qos" qos: Option<String>,
    "script" script: Option<String>,
    "work_dir" work_dir: Option<String>,
    "comment" comment: Option<String>,
    "command_line" command_line: Option<String>,
    "interactive" interactive: bool = false,
    "arguments" arguments: Option<String>,
    "has_terminal" has_terminal: bool = false,
});

frozen_enum!(JobState {
    "PENDING" Pending,
    "RUNNING" Running,
    "SUSPENDED" Suspended,
    "COMPLETED" Completed,
    "FAILED" Failed,
    "CANCELLED" Cancelled,
    "TIMEOUT" Timeout,
    "OUT_OF_MEMORY" OutOfMemory,
    "REQUEUED" Requeued,
    "PREEMPTED" Preempted,
    "NODE_FAIL" NodeFail,
    "BOOT_FAIL" BootFail,
    "DEADLINE" Deadline,
    "ENDED" Ended,
} else Ended);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitForm {
    Code(u8),
    Signal(u8),
}

impl Frozen for Exit {
    type Form = ExitForm;

    fn freeze(&self) -> ExitForm {
        match *self {
            Self::Code(code) => ExitForm::Code(code),
            Self::Signal(signal) => ExitForm::Signal(signal),
        }
    }

    fn thaw(form: ExitForm) -> Option<Self> {
        Some(match form {
            ExitForm::Code(code) => Self::Code(code),
            ExitForm::Signal(signal) => Self::Signal(signal),
        })
    }
}

frozen_struct!(RequestForm for Request {
    "time_limit" time_limit: Option<Seconds>,
    "unlimited" unlimited: bool = false,
    "cpus" cpus: Option<u32>,
    "tasks" tasks: Option<u32>,
    "tasks_per_node" tasks_per_node: Option<u32>,
    "cpus_per_task" cpus_per_task: Option<u32>,
    "cpus_per_gpu" cpus_per_gpu: Option<u32>,
    "memory" memory: Option<MemoryRequest>,
    "default_memory" default_memory: bool = false,
    "gpus" gpus: Option<GpuRequest>,
    "other_gres" other_gres: Vec<String> = Vec::new(),
    "exclusive" exclusive: bool = false,
    "constraint" constraint: Option<String>,
    "time_min" time_min: Option<Seconds>,
    "signal_lead" signal_lead: Option<Seconds>,
    "min_cpus_per_node" min_cpus_per_node: Option<u32>,
    "tasks_per_gpu" tasks_per_gpu: Option<u32>,
    "threads_per_core" threads_per_core: Option<u32>,
    "has_fixed_nodes" has_fixed_nodes: bool = false,
    "has_gpu_options" has_gpu_options: bool = false,
});

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryRequestForm {
    PerNode(u64),
    PerCpu(u64),
    PerGpu(u64),
    WholeNode,
}

impl Frozen for MemoryRequest {
    type Form = MemoryRequestForm;

    fn freeze(&self) -> MemoryRequestForm {
        match *self {
            Self::PerNode(size) => MemoryRequestForm::PerNode(size.0),
            Self::PerCpu(size) => MemoryRequestForm::PerCpu(size.0),
            Self::PerGpu(size) => MemoryRequestForm::PerGpu(size.0),
            Self::WholeNode => MemoryRequestForm::WholeNode,
        }
    }

    fn thaw(form: MemoryRequestForm) -> Option<Self> {
        Some(match form {
            MemoryRequestForm::PerNode(size) => Self::PerNode(Bytes(size)),
            MemoryRequestForm::PerCpu(size) => Self::PerCpu(Bytes(size)),
            MemoryRequestForm::PerGpu(size) => Self::PerGpu(Bytes(size)),
            MemoryRequestForm::WholeNode => Self::WholeNode,
        })
    }
}

frozen_struct!(GpuRequestForm for GpuRequest {
    "scope" scope: GpuScope,
    "kind" kind: Option<String>,
    "count" count: u32,
});

frozen_enum!(GpuScope {
    "gres" Gres,
    "per_node" PerNode,
    "per_job" PerJob,
    "per_task" PerTask,
    "per_socket" PerSocket,
});

frozen_struct!(AllocationForm for Allocation {
    "cpus" cpus: Option<u32>,
    "memory" memory: Option<Bytes>,
    "gpus" gpus: Option<u32>,
    "gpu_kind" gpu_kind: Option<String>,
    "shares_gpu" shares_gpu: bool = false,
    "billing" billing: Option<u32>,
});

frozen_struct!(NodeForm for JobNode {
    "name" name: String = JobNode::UNKNOWN_NAME.into(),
    "cpus" cpus: Option<u32>,
    "report" report: NodeReport,
} else JobNode { name: JobNode::UNKNOWN_NAME.into(), cpus: None, report: NodeReport::Missing(Reason::Unreadable) });

frozen_struct!(AccountingForm for Accounting {
    "settled" settled: bool = false,
    "cpu_time" cpu_time: Option<Seconds>,
    "memory" memory: Option<Bytes>,
    "node_memory" node_memory: Option<Bytes>,
    "out_of_memory" out_of_memory: bool = false,
    "step_count" step_count: u32 = 0,
    "steps" steps: Vec<StepRecord> = Vec::new(),
    "failed_step" failed_step: Option<StepId>,
    "lacks_steps" lacks_steps: bool = false,
});

frozen_struct!(StepForm for StepRecord {
    "step" step: StepId,
    "state" state: Option<JobState>,
    "started_at" started_at: Option<UnixTime>,
    "elapsed" elapsed: Option<Seconds>,
    "nodes" nodes: Option<u32>,
    "tasks" tasks: Option<u32>,
    "cpu_time" cpu_time: Option<Seconds>,
    "busiest_task_cpu" busiest_task_cpu: Option<Seconds>,
    "largest_task" largest_task: Option<Bytes>,
    "all_tasks" all_tasks: Option<Bytes>,
    "gpu_percent" gpu_percent: Option<u32>,
    "gpu_memory" gpu_memory: Option<Bytes>,
    "exit" exit: Option<Exit>,
});

frozen_struct!(ScriptForm for ScriptFacts {
    "body_hash" body_hash: String,

    "program" program: Option<String>,
    "ties" ties: Vec<Tie>,
    "array" array: Option<String>,
    "dask_workers" dask_workers: Option<DaskWorkers>,
    "function" function: Option<String>,
    "input_size" input_size: Option<Bytes>,
});

frozen_struct!(DaskWorkersForm for DaskWorkers {
    "processes" processes: u32,
    "threads" threads: u32,
    "memory_limit" memory_limit: Bytes,
});

frozen_struct!(TieForm for Tie {
    "resource" resource: Resource,
    "kind" kind: TieKind,
    "amount" amount: Option<u64>,
    "file" file: Option<String>,
    "line" line: u32 = 0,
    "text" text: String = String::new(),
});

frozen_enum!(Resource {
    "gpus" Gpus,
    "cores" Cores,
    "memory" Memory,
    "time" Time,
});

frozen_enum!(TieKind {
    "size" Size,
    "possible_size" PossibleSize,
    "total_cores" TotalCores,
    "step_share" StepShare,
    "concurrent_steps" ConcurrentSteps,
    "arithmetic" Arithmetic,
    "default_heap" DefaultHeap,
    "workers" Workers,
    "foreign_directive" ForeignDirective,
    "ignored_directive" IgnoredDirective,
    "inner_script" InnerScript,
    "unknown" Unknown,
} else Unknown);

// The first release refuses a record whose receipt is absent, or has a severity other than `tip`, `waste`
// and `problem`.
frozen_struct!(ReceiptForm for Receipt {
    "basis" basis: String = String::new(),
    "findings" findings: Vec<ReceiptFinding> = Vec::new(),
    "next_request" next_request: Vec<String> = Vec::new(),
    "freed_gpu_hours" freed_gpu_hours: f64 = 0.0,
    "freed_core_hours" freed_core_hours: f64 = 0.0,
    "portal_url" portal_url: Option<String>,
    "based_on_runs" based_on_runs: Option<u32>,
    "like_runs" like_runs: Option<u32>,
    "memory_risk" memory_risk: Option<f64>,
    "time_risk" time_risk: Option<f64>,
});

frozen_struct!(FindingForm for ReceiptFinding {
    "rule" rule: String,
    "severity" severity: String,
    "message" message: String,
});
