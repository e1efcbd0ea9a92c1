//! What advice consists of. It is data: `render` words all of it but the findings, which their rules word.

use std::fmt;

use super::option::{NewOption, typed};
use super::workflow::ToolRequest;
use crate::model::{Bytes, Cuts, JobId, Reason, Receipt, ReceiptFinding, Resource, RuleId, Seconds, Tie};
use crate::slurm::options::OptionName;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Advice {
    pub basis: Basis,
    /// The costliest come first.
    pub findings: Vec<Finding>,
    /// Only the options that change are listed.
    pub next_request: Vec<NewOption>,
    /// A job that a workflow tool submitted is shown this, in place of the options.
    pub tool_request: Option<ToolRequest>,
    pub held_back: Vec<HeldBack>,
    pub based_on_runs: u32,
    /// How many of those completed, and are like the job that the request is for.
    pub like_runs: u32,
    pub risk: Risk,
    /// Why the workload's other runs were not taken into account, if they could not be read.
    pub unread_history: Option<Reason>,
    /// For each resource that the job had, whether the figures show that it was a good fit.
    pub fits: Vec<(Resource, bool)>,
    /// Several ranks kept the cores busy, which they also do while they wait for each other.
    pub ranks_may_spin: bool,
    /// The job's CPUs are hardware threads, of which a core has several.
    pub cpus_are_threads: bool,
    pub stage_split: Option<StageSplit>,
    pub freed_gpu_hours: f64,
    pub freed_core_hours: f64,
    pub cuts: Cuts,
    /// The site's own page for the run.
    pub portal_url: Option<String>,
}

/// For each size that the request cuts, the chance that a run needs more. It takes several runs to tell.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Risk {
    pub memory: Option<f64>,
    pub time: Option<f64>,
}

impl Advice {
    /// Returns the word for one of the job's CPUs.
    pub fn cpu_noun(&self) -> &'static str {
        if self.cpus_are_threads { "thread" } else { "core" }
    }

    /// Returns the next request as it is typed.
    pub fn options(&self) -> Vec<String> {
        typed(&self.next_request)
    }

    /// Whether the user is shown something to change.
    pub fn has_request(&self) -> bool {
        self.tool_request
            .as_ref()
            .map_or(!self.next_request.is_empty(), |request| request.changes().next().is_some())
    }

    /// Returns what the store keeps of the advice.
    pub fn receipt(&self) -> Receipt {
        let finding = |finding: &Finding| ReceiptFinding {
            rule: finding.rule.to_string(),
            severity: finding.severity.to_string(),
            message: finding.message.clone(),
        };
        let basis = match self.basis {
            Basis::Whole => "whole",
            Basis::TooShort => "too_short",
            Basis::Unfinished | Basis::EndUnknown => "unfinished",
            // The first release refuses a record with any other word here.
            Basis::PartlyMeasured | Basis::Session | Basis::LengthUnknown => "partly_measured",
        };
        Receipt {
            basis: basis.into(),
            findings: self.findings.iter().map(finding).collect(),
            next_request: self.options(),
            freed_gpu_hours: self.freed_gpu_hours,
            freed_core_hours: self.freed_core_hours,
            portal_url: self.portal_url.clone(),
            based_on_runs: Some(self.based_on_runs),
            like_runs: Some(self.like_runs),
            memory_risk: self.risk.memory,
            time_risk: self.risk.time,
        }
    }

    /// Puts the findings and the request that the user was given in place of these, which rest on the run alone.
    pub fn with_given(self, receipt: &Receipt) -> Self {
        let finding = |told: &ReceiptFinding| {
            let severities = [Severity::Tip, Severity::Waste, Severity::Problem];
            let severity = severities.into_iter().find(|severity| severity.to_string() == told.severity)?;
            Some(Finding { rule: RuleId::named(&told.rule)?, severity, message: told.message.clone() })
        };
        let next_request = NewOption::parse_all(receipt.next_request.iter().map(String::as_str));
        let is_changed =
            |resource| next_request.iter().any(|option| option.name().resource() == Some(resource));
        let ruled_out = Resource::ALL
            .into_iter()
            .filter(|&resource| self.cuts.of(resource).is_some())
            .map(|resource| HeldBack { resource, reason: Hold::Doubt(Doubt::LargerRun) });
        Self {
            findings: receipt.findings.iter().filter_map(finding).collect(),
            held_back: self
                .held_back
                .iter()
                .cloned()
                .chain(ruled_out)
                .filter(|held| !is_changed(held.resource))
                .collect(),
            next_request,
            based_on_runs: receipt.based_on_runs.unwrap_or(self.based_on_runs),
            like_runs: receipt.like_runs.unwrap_or(self.like_runs),
            risk: Risk { memory: receipt.memory_risk, time: receipt.time_risk },
            tool_request: None,
            stage_split: None,
            freed_gpu_hours: receipt.freed_gpu_hours,
            freed_core_hours: receipt.freed_core_hours,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Tip,
    Waste,
    Problem,
}

impl fmt::Display for Severity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Tip => "tip",
            Self::Waste => "waste",
            Self::Problem => "problem",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub rule: RuleId,
    pub severity: Severity,
    pub message: String,
}

/// How far a run could be judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Basis {
    /// It completed, and was watched throughout.
    Whole,
    TooShort,
    Unfinished,
    /// The source does not say how the run ended.
    EndUnknown,
    /// The source does not say how long the run took.
    LengthUnknown,
    /// A person worked in it, so it says little about the next.
    Session,
    #[default]
    PartlyMeasured,
}

/// The job as two or three jobs that follow one another.
#[derive(Clone, Debug, PartialEq)]
pub struct StageSplit {
    pub parts: Vec<(JobPart, Freed)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct JobPart {
    /// The names of its programs, in words.
    pub programs: String,
    /// These take the place of the same options of the job as it ran.
    pub next_request: Vec<NewOption>,
    /// It needs no GPU, which it says by leaving the job's GPU options out.
    pub drops_gpu_options: bool,
}

/// What a part does without, on all its nodes, beside the next request for the whole job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Freed {
    pub gpus: u32,
    pub cores: u32,
    pub memory: Bytes,
    pub during: Seconds,
}

/// A change that the figures suggest, and that was not made or was made only in part.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldBack {
    pub resource: Resource,
    pub reason: Hold,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// The runs do not prove that less would do.
    Doubt(Doubt),
    /// A line of the script depends on the present size.
    Line(Tie),
    /// Another option depends on the present size, and cannot be changed with it.
    Option(OptionName),
    /// Slurm may place the tasks differently next time, and they cannot be pinned.
    LooseLayout,
    LimitsUnread,
    /// The cluster would refuse the request, or would undo it.
    ClusterLimit,
    /// The options would leave the job less than it was seen to need.
    BelowNeed,
    /// The job nearly ran out of time, so it cannot afford to be a little slower.
    CloseToTimeLimit,
    /// The job has `--rightsize-auto`, so its own figure is only a ceiling.
    SizedAutomatically,
}

/// Why a run does not show all that its work needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    TooShort,
    Failed,
    /// The script completed, but a step or a task in it did not.
    StepFailed,
    /// The script completed, but its error output shows that a program in it crashed.
    Crashed,
    OutOfMemory,
    /// It was cancelled, preempted or timed out.
    Stopped,
    Running,
    /// Some of the array's tasks have not run to their end.
    UnfinishedTasks,
    /// It carried on from an earlier run.
    Resumed,
    Resized,
    PartlyWatched,
    RowsMissing,
    EndUnknown,
    LengthUnknown,
    /// It left all its GPUs unused and did little else, so the program probably did not do its work.
    DidNothing,
    /// It ran another script, or on another number of nodes, tasks or cores, than the request is for.
    OtherJob,
    /// Another run of the workload needed more than this one.
    LargerRun,
    /// The runs are too few to size a run whose input is not known.
    FewRuns,
    /// The runs differ in length, and are too few to show how long one can be.
    VariedTimes,
    /// This job went badly after such a cut.
    CutDidHarm(JobId),
    NotMeasured,
    /// Its work was over before Slurm polled its memory.
    Unpolled,
    HugePages,
    /// Its GPU works in the node's main memory.
    GpuInHostMemory,
    /// The site holds jobs to a memory figure other than the one that is measured.
    OtherMemoryLimit,
    /// It read much from the node's cache, from files that were not seen.
    UntracedReads,
    /// GPUs were asked for by the task, and any one task may have used all those that worked.
    GpusOfTasks,
    /// It used the GPU with this number, although some before it were idle.
    UsedGpu(u32),
    /// It ran this many workers that mostly waited, and their number may follow the cores.
    WaitingWorkers(u32),
    Session,
    /// It is one of a dask cluster's workers, and no earlier cluster shows how they differ.
    OtherWorkers,
    /// A worker of dask runs for as long as its cluster is open.
    WorkerLifetime,
    /// A worker of dask spills, pauses and is killed well before the job's memory is full.
    WorkerLimit,
    /// A program's heap may grow to this size.
    FixedHeap(Bytes),
    /// Java sized its heap by a file of options or by the node, so the size of its heap is unknown.
    HiddenHeap,
    /// A program's heap is a share of the job's memory.
    HeapOfLimit,
    /// The same for Java. If its heap were set to `heap`, the job could do with less.
    JavaHeapOfLimit {
        heap: Bytes,
        would_do: Bytes,
    },
}

impl Doubt {
    pub(super) fn is_about_a_heap(self) -> bool {
        matches!(
            self,
            Self::FixedHeap(_) | Self::HiddenHeap | Self::HeapOfLimit | Self::JavaHeapOfLimit { .. }
        )
    }
}
