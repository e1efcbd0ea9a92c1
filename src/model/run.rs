//! One run of one job, or of one component of a heterogeneous job.

use super::{
    Accounting, AutoMemory, Bytes, Exit, GpuUsage, JobId, JobState, Measured, NodeUsage, Reason, Request,
    ScriptFacts, Seconds, UnixTime, is_generated,
};

/// A GPU counts as watched throughout if this share of the run, less the probe's start, was observed.
const WATCHED_SHARE: f64 = 0.9;
const PROBE_START: Seconds = Seconds(1.0);
/// If sampling ended early, nothing is known of the rest, so this much must have been observed.
const WATCHED_SHARE_IF_INTERRUPTED: f64 = 0.98;
/// A driver that has to start its GPUs can take this long. Up to a quarter of a run may be lost to that.
const DRIVER_START: Seconds = Seconds(15.0);
/// Slurm's clock for a job starts up to this long before its first task does.
const LAUNCH_TIME: Seconds = Seconds(10.0);
/// Samples that hold less than this share of accounting's CPU time have missed some of the work.
const ACCOUNTED_SHARE: f64 = 0.5;

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    pub id: JobId,
    pub submission: Submission,
    pub state: JobState,
    pub exit: Option<Exit>,
    pub started_at: UnixTime,
    /// Suspended time is left out.
    pub elapsed: Seconds,
    /// The source does not say how long the run took, so `elapsed` is 0 and means nothing.
    pub lacks_elapsed: bool,
    pub request: Measured<Request>,
    pub allocation: Allocation,
    pub nodes: Vec<JobNode>,
    /// It is `None` if accounting was not asked.
    pub accounting: Option<Measured<Accounting>>,
    /// How often the job had been requeued before this run, where that is known.
    pub restarts: Option<u32>,
    /// The job gave up nodes or memory while it ran.
    pub resized: bool,
    /// The end of the job's error output has the last words of a program that crashed.
    pub shows_crash: bool,
    /// What the job's script said, if it could be read. It is kept only in the user's own store.
    pub script: Option<ScriptFacts>,
    /// It is set for a job that was submitted with `--rightsize-auto`.
    pub auto: Option<AutoMemory>,
}

/// What tells one run from every other. Slurm reuses ids, and a requeued job has several runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunKey<'a> {
    pub id: JobId,
    /// The second in which the run began.
    pub start: i64,
    pub cluster: Option<&'a str>,
}

/// Who ran what, and where. All of it is the user's text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Submission {
    pub name: Option<String>,
    pub user: Option<String>,
    pub cluster: Option<String>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub qos: Option<String>,
    pub script: Option<String>,
    pub work_dir: Option<String>,
    /// Accounting keeps it only with `AccountingStoreFlags=job_comment`.
    pub comment: Option<String>,
    /// The whole `sbatch` or `srun` command, as accounting has it: without its quotes.
    pub command_line: Option<String>,
    /// What followed the script on the command line, joined by spaces.
    pub arguments: Option<String>,
    /// Started by `srun` or `salloc`, so there is no script and no output file.
    pub interactive: bool,
    /// Started by `salloc` or with `--pty`, so a person typed what ran.
    pub has_terminal: bool,
}

impl Submission {
    pub fn shown_name(&self) -> &str {
        self.title().unwrap_or("-")
    }

    /// Whether the way in which the job was submitted shows a person to have worked in it.
    pub fn is_session(&self) -> bool {
        // Open OnDemand names its sessions after their apps, and runs each in a folder of its own.
        let is_named_so = self.name.as_deref().is_some_and(|name| name.contains("sys/dashboard/"));
        let is_placed_so =
            self.work_dir.as_deref().is_some_and(|folder| folder.contains("/dashboard/batch_connect/"));
        self.has_terminal || is_named_so || is_placed_so
    }

    /// Whether a person keeps the job's script, and no program writes it anew for each job.
    pub fn has_own_script(&self) -> bool {
        let is_snakemakes = self.name.as_deref().is_some_and(|name| name.starts_with("snakejob."));
        self.script.as_deref().is_some_and(|path| !is_generated(path))
            && !is_snakemakes
            && self.nextflow_process().is_none()
    }

    /// The script's path, made absolute and without `.` where the working directory is known.
    pub fn script_path(&self) -> Option<String> {
        if self.interactive {
            return None;
        }
        let script = self.script.as_deref()?;
        let path: std::path::PathBuf = std::path::Path::new(self.work_dir.as_deref().unwrap_or_default())
            .join(script)
            .components()
            .collect();
        Some(path.to_string_lossy().into_owned())
    }
}

/// What Slurm gave the job, over all its nodes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allocation {
    pub cpus: Option<u32>,
    pub memory: Option<Bytes>,
    pub gpus: Option<u32>,
    pub gpu_kind: Option<String>,
    /// The job had a part of a GPU, by shard or MPS.
    pub shares_gpu: bool,
    /// What Slurm charges for the job. Without `TRESBillingWeights` that is its CPUs.
    pub billing: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobNode {
    pub name: String,
    pub cpus: Option<u32>,
    pub report: NodeReport,
}

#[derive(Clone, Debug, PartialEq)]
pub enum NodeReport {
    Sampled(Box<NodeUsage>),
    /// The node confirmed that Slurm started nothing of the job's there.
    NoStep,
    /// Nobody tried: the job is known from accounting alone.
    Unsampled,
    Missing(Reason),
}

impl Run {
    /// Returns a run of which nothing is known yet, for each source to fill in what it has.
    pub fn blank() -> Self {
        Self {
            id: JobId::NONE,
            submission: Submission::default(),
            state: JobState::Ended,
            exit: None,
            started_at: UnixTime::default(),
            elapsed: Seconds::ZERO,
            lacks_elapsed: false,
            request: Measured::Value(Request::default()),
            allocation: Allocation::default(),
            nodes: Vec::new(),
            accounting: None,
            restarts: None,
            resized: false,
            shows_crash: false,
            script: None,
            auto: None,
        }
    }

    pub fn known_elapsed(&self) -> Option<Seconds> {
        (!self.lacks_elapsed).then_some(self.elapsed)
    }

    pub fn was_cut_automatically(&self) -> bool {
        self.auto.is_some_and(AutoMemory::is_cut)
    }

    pub fn key(&self) -> RunKey<'_> {
        RunKey { id: self.id, start: self.started_at.0 as i64, cluster: self.submission.cluster.as_deref() }
    }

    /// Marks the nodes' figures as partial if sampling began late, as when the plugin is turned on under a
    /// running job. Having been handed the script proves that it did not, however long a prolog took.
    pub fn check_coverage(&mut self) {
        let longest = self.sampled_nodes().map(|(_, usage)| usage.watched).fold(Seconds::ZERO, Seconds::max);
        let is_short = self.script.is_none() && longest + LAUNCH_TIME < self.elapsed * WATCHED_SHARE;
        let sampled_cpu: Option<Seconds> =
            self.sampled_nodes().map(|(_, usage)| Some(usage.cpu.value()?.time)).sum();
        let accounted_cpu = self.accounting().and_then(|rows| rows.cpu_time);
        let missed_work = match (sampled_cpu, accounted_cpu) {
            (Some(sampled), Some(accounted)) => sampled + LAUNCH_TIME < accounted * ACCOUNTED_SHARE,
            _ => false,
        };
        if !(is_short || missed_work) || !self.nodes.iter().all(JobNode::is_complete) {
            return;
        }
        for node in &mut self.nodes {
            if let NodeReport::Sampled(usage) = &mut node.report {
                usage.complete = false;
                usage.missed_start = true;
            }
        }
    }

    pub fn has_run(&self) -> bool {
        !self.nodes.is_empty()
    }

    pub fn is_only_a_gpu_log(&self) -> bool {
        self.id == JobId::NONE && self.cpu().value().is_none()
    }

    /// Where Slurm did not say how the cores were spread, they are taken to be even if they can be.
    pub fn spread_cpus_evenly(&mut self) {
        let even = self
            .allocation
            .cpus
            .filter(|cpus| cpus.is_multiple_of(self.node_count()))
            .map(|cpus| cpus / self.node_count());
        for node in &mut self.nodes {
            node.cpus = node.cpus.or(even);
        }
        self.allocation.cpus = self.allocation.cpus.or_else(|| {
            self.nodes.iter().map(|node| node.cpus).sum::<Option<u32>>().filter(|&cpus| cpus > 0)
        });
    }
}

impl JobNode {
    /// This stands for the name of a node that the controller counted but no longer listed.
    pub const UNKNOWN_NAME: &str = "(unknown)";

    /// Where accounting gave only a count, nodes are called "node 1" and so on, which no real one can be.
    pub fn is_named(&self) -> bool {
        !self.name.is_empty() && !self.name.contains(' ') && self.name != Self::UNKNOWN_NAME
    }

    pub fn usage(&self) -> Option<&NodeUsage> {
        match &self.report {
            NodeReport::Sampled(usage) => Some(usage),
            _ => None,
        }
    }

    pub fn ran_no_step(&self) -> bool {
        match &self.report {
            NodeReport::Sampled(usage) => usage.complete && usage.steps == 0 && !usage.shows_work(),
            NodeReport::NoStep => true,
            NodeReport::Unsampled | NodeReport::Missing(_) => false,
        }
    }

    /// Whether one of the node's GPUs was seen, with no gap, from the first step to the end.
    pub fn watched(&self, gpu: &GpuUsage) -> bool {
        let span = self.usage().map(|usage| usage.watched - usage.first_step);
        let span = span.filter(|_| !gpu.health.lost);
        span.is_some_and(|span| match gpu.interrupted {
            None => gpu.observed + PROBE_START >= span * WATCHED_SHARE,
            Some(_) => gpu.observed >= span * WATCHED_SHARE_IF_INTERRUPTED,
        })
    }

    /// Whether its samples span that time, even if they are too far apart to rule out a brief use.
    pub fn sampled(&self, gpu: &GpuUsage) -> bool {
        self.usage().is_some_and(|usage| usage.complete) && self.sampled_so_far(gpu)
    }

    /// Whether a GPU's samples span nearly all the time for which the node was sampled.
    pub fn sampled_so_far(&self, gpu: &GpuUsage) -> bool {
        let span = self.usage().filter(|_| !gpu.health.lost).map(|usage| usage.watched - usage.first_step);
        span.is_some_and(|span| {
            let start = gpu.lost_to_start.min(DRIVER_START).min(span / 4.0);
            gpu.sampled + start.max(PROBE_START) >= span * WATCHED_SHARE
        })
    }

    /// Whether the node's figures cover the whole run.
    pub fn is_complete(&self) -> bool {
        self.report == NodeReport::NoStep || self.usage().is_some_and(|usage| usage.complete)
    }
}
