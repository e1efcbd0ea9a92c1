//! The messages between the plugin, the sampler and the epilogue: one JSON value a connection.
//!
//! An upgrade can put different releases on the two ends, so `format` fixes how each is written.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use super::counters::{Reading, StepCgroups};
use super::{
    AutoMemory, Bytes, GpuVendor, Identity, JobId, NodeReport, NodeUsage, Seconds, StepId, UnixTime,
};

/// The sampler's command line.
#[derive(Clone, Debug)]
pub struct SamplerSetup {
    pub job: u32,
    pub node: String,
    pub interval: Duration,
    pub checkpoint: Duration,
    pub log_max_size: Bytes,
    pub idle_warning: Option<Seconds>,
    pub confine_probe: bool,
    pub prometheus_dir: Option<PathBuf>,
    /// The words on the plugin's line, with which the sampler reads the settings again.
    pub plugstack: Vec<String>,
}

#[derive(Debug)]
pub enum Message {
    /// It comes with the output's socket if `origin.batch` is set, then the log's if `log` is set, then the
    /// script's if `origin.batch` is set.
    StepStarted(Box<StepStart>),
    TasksEnded(TasksEnd),
    StepEnded(StepEnd),
    /// The socket for the watcher's frames comes with it.
    WatchStarted(Box<WatchStart>),
    WatchEnded(WatchEnd),
    /// A step has found that the job is in a partition that is not measured.
    Dismiss,
    /// The epilogue sends this. The reply is one byte with the descriptors, then a [`Handover`] and a newline.
    /// The connection closes when the sampler has let go of the GPUs.
    Finish,
}

impl Message {
    pub const MAX_BYTES: usize = 128 << 10;
}

#[derive(Clone, Debug)]
pub struct StepStart {
    pub step: StepId,
    pub stepd: u32,
    pub first_task: Option<u32>,
    /// The PID namespace in which those two numbers hold, by its inode.
    pub pid_namespace: Option<u64>,
    pub cgroups: StepCgroups,
    pub reading: Reading,
    pub slurm_cpu_time: Seconds,
    pub memory_allocated: Option<Bytes>,
    pub placement: Placement,
    pub origin: Origin,
    pub gpus: GpuAccess,
    /// It is `None` if the step's GPUs are not to be sampled.
    pub gpu_interval: Option<Duration>,
    /// Whether that came from an option of the step's own, and not from the job's.
    pub own_interval: bool,
    /// The sample log's name.
    pub log: Option<String>,
}

/// This comes from the step's environment, so it is only the user's word.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    /// The job's, on this node.
    pub cpus: Option<u32>,
    pub nodes: Option<u32>,
    /// The node that writes the log of a batch job with GPUs.
    pub log_node: Option<String>,
}

#[derive(Clone, Debug)]
pub struct WatchStart {
    pub step: StepId,
    pub stepd: u32,
    pub pid_namespace: Option<u64>,
    pub cgroups: StepCgroups,
    pub reading: Reading,
}

#[derive(Clone, Debug)]
pub struct WatchEnd {
    pub step: StepId,
    /// What the job's cgroup has counted of the step's.
    pub cpu_time: Seconds,
}

/// Sent while the step's cgroups still exist.
#[derive(Clone, Debug)]
pub struct TasksEnd {
    pub step: StepId,
    pub reading: Reading,
    pub slurm_cpu_time: Seconds,
    pub oom_kills: u32,
    /// One of the step's tasks on this node ended with an error of its own.
    pub task_failed: bool,
}

#[derive(Clone, Debug)]
pub struct StepEnd {
    pub step: StepId,
    pub children: ChildUsage,
}

/// The kernel's totals for the processes that a step's slurmstepd reaped.
#[derive(Clone, Copy, Debug, Default)]
pub struct ChildUsage {
    pub cpu_time: Seconds,
    pub largest_process: Bytes,
    pub read: Bytes,
    pub written: Bytes,
    /// The bytes that passed through read and write calls, be it to files, pipes or sockets.
    pub read_calls: Option<Bytes>,
    pub write_calls: Option<Bytes>,
}

/// What only a step can know about its job. Apart from `owner` and `batch`, it is the user's word.
#[derive(Clone, Debug)]
pub struct Origin {
    pub owner: Identity,
    /// Whether this node runs the batch step.
    pub batch: bool,
    pub name: Option<String>,
    pub first_node: Option<String>,
    /// The job's nodes, as Slurm writes such a list.
    pub node_list: Option<String>,
    pub partition: Option<String>,
    /// These two stand in where the node's name service knows users only inside their steps, as `nss_slurm` does.
    pub user_name: Option<String>,
    pub home: Option<String>,
    /// The `sbatch` command, which would otherwise have to be fetched from accounting.
    pub command_line: Option<String>,
    /// Whether the job is a component of a heterogeneous one, and not its first.
    pub in_later_component: bool,
    /// The controller does not tell `--gpus-per-node` from `--gres`.
    pub said_gpus_per_node: bool,
    /// Whether the job is a task of an array. If not, accounting can be asked before the controller has answered.
    pub in_array: bool,
    /// Whether the job has one task, so that accounting's slower columns, which compare tasks, can be left out.
    pub one_task: bool,
    /// Whether the step came from `salloc`, or has a terminal.
    pub has_terminal: bool,
    /// The job's `--signal`, as `sbatch` settled on it, or as a session's environment has it.
    pub signal: Option<String>,
    /// These two are set for a job with `--rightsize-auto`: its memory, and its id with its place in an array.
    pub auto: Option<AutoMemory>,
    pub id: Option<JobId>,
    /// For reopening the output if the sampler, which holds it, is lost.
    pub output: Option<OutputMark>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileMark {
    pub path: Vec<u8>,
    pub device: u64,
    pub inode: u64,
}

/// Where a batch job's summary may go. The error file's descriptor comes with it, if any, and then the chosen file's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputMark {
    pub path: Vec<u8>,
    pub device: u64,
    pub inode: u64,
    /// The job's own option chose the file.
    pub is_forced: bool,
    /// A separate error file, for when the chosen one is data.
    pub errors: Option<FileMark>,
}

impl OutputMark {
    pub const MAX_BYTES: usize = 64 << 10;

    pub fn chosen(&self) -> FileMark {
        FileMark { path: self.path.clone(), device: self.device, inode: self.inode }
    }
}

/// What the batch task sends along with the descriptors of its script and, if that is a file, its error output.
#[derive(Clone, Debug, PartialEq)]
pub struct ScriptCall {
    pub arguments: String,
    /// The error file's length as the job began. What comes before is another run's.
    pub errors_from: u64,
}

impl ScriptCall {
    pub const MAX_BYTES: usize = 64 << 10;
    const MAX_CHARACTERS: usize = 4096;

    /// Very long arguments are cut short, and end in a hash of the whole so that different ones still differ.
    pub fn new(arguments: &str, errors_from: u64) -> Self {
        let arguments = match arguments.char_indices().nth(Self::MAX_CHARACTERS) {
            Some((end, _)) => {
                format!("{} ... {}", &arguments[..end], super::script::hash([arguments.as_bytes()]))
            }
            None => arguments.into(),
        };
        Self { arguments, errors_from }
    }
}

/// What a step may open and what it was told, from which the sampler works out its GPUs.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GpuAccess {
    /// It is `None` if a later release names a vendor that this one does not know.
    pub vendor: Option<GpuVendor>,
    /// The numbers of that vendor's device files that its cgroup permits.
    pub permitted: Vec<u32>,
    /// Whether its cgroup denies any device.
    pub confined: bool,
    /// The slices that it may open: the number of the GPU's device file, and the slice's two ids.
    pub slices: Vec<(u32, u32, u32)>,
    /// Positions in the node's GRES list, which are neither those numbers nor the vendor's indices.
    pub positions: Vec<u32>,
    /// The devices that the vendor's variable tells its programs to use.
    pub visible: Vec<String>,
    /// Whether the step holds all of the job's GPUs on this node.
    pub whole_job: bool,
    pub shared: bool,
    /// It is shared through a server, to which the driver may book a client's work.
    pub through_server: bool,
}

/// The sampler's last word. With it come the peers' listener, then the output's and the script's
/// sockets if it has them.
#[derive(Debug)]
pub struct Handover {
    pub usage: NodeUsage,
    pub origin: Option<Origin>,
    pub reports: Reports,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    /// The time of the figures by their own node's clock, which tells the later of two reports.
    pub as_of: UnixTime,
    /// Whether the node's epilogue sent it, so that no later one will come.
    pub last: bool,
    pub content: NodeReport,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IdleNotice {
    pub as_of: UnixTime,
    /// How many GPUs the job has on the node, if all have been idle for `idle_warning`.
    pub idle_gpus: Option<u32>,
    /// It is set once the job has been quiet on the node for so long that `idle_action` may apply.
    pub quiet: Option<Quiet>,
}

/// All of the job's GPUs on a node have been idle for `time`, and nothing else of the job's was seen at work there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quiet {
    pub gpus: u32,
    pub time: Seconds,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reports {
    pub sent_at: UnixTime,
    /// How long the sender had been trying to deliver it. Unlike `sent_at`, this needs no agreement of clocks.
    pub waited: Seconds,
    /// By raw job id, since the components of a heterogeneous job can share a node; then by node.
    pub jobs: BTreeMap<u32, BTreeMap<String, Report>>,
    /// The components whose first node has passed on all that it gathered.
    pub gathered: Vec<u32>,
    /// The controller's answer, passed on so that it is asked only once.
    pub controller: Option<Vec<(String, String)>>,
    /// With the answer, the job's nodes in the order from which the tree follows.
    pub nodes: Vec<String>,
    /// These are kept by node, for the node that writes the job's log.
    pub idle: BTreeMap<String, IdleNotice>,
    /// Some node's message was in a version that could not be read.
    pub met_other_release: bool,
}

impl Reports {
    pub const MAX_BYTES: usize = 96 << 20;

    pub fn add(&mut self, job: u32, node: String, report: Report) {
        let nodes = self.jobs.entry(job).or_default();
        if nodes.get(&node).is_none_or(|held| (held.last, held.as_of) <= (report.last, report.as_of)) {
            nodes.insert(node, report);
        }
    }

    pub fn has_last(&self, job: u32, node: &str) -> bool {
        self.jobs.get(&job).and_then(|nodes| nodes.get(node)).is_some_and(|report| report.last)
    }
}
