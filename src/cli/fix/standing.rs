//! Whether a run stands for a script as it is now, so that the script's request may be cut on its evidence.

use std::collections::HashSet;
use std::fmt;

use crate::history::catalog::lacks_a_task_of;
use crate::history::entry::Entry;
use crate::history::script::Script;
use crate::model::{MemoryRequest, Run, UnixTime};
use crate::slurm::directives::Directives;
use crate::slurm::options::OptionName;

/// A way in which a run differs from the script.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Difference {
    Edited,
    /// The file is newer than the run, whose record has no hash to compare with.
    MaybeEdited,
    /// Only some of the tasks of the script's `--array` have run.
    Pilot,
    /// The command line set this size.
    Overridden(&'static str),
    /// The command line set this size to what the script has too.
    Repeated(&'static str),
    OtherSize(&'static str),
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Edited => write!(out, "ran before the script's body was changed"),
            Self::MaybeEdited => {
                write!(out, "ran before the script was last saved, and its record does not say what it held")
            }
            Self::Pilot => write!(out, "ran only some of the tasks of the script's --array"),
            Self::Overridden(size) | Self::Repeated(size) => write!(
                out,
                "did not run with the script's {size}: its command line overrode it, and would override a change too"
            ),
            Self::OtherSize(size) => write!(
                out,
                "did not run with the script's {size}: the script has changed since, or its command line or environment overrode it"
            ),
        }
    }
}

pub struct Yardstick<'a> {
    script: &'a Script,
    /// This is `None` for runs from a saved file, whose times say nothing about this copy of the script.
    modified_at: Option<UnixTime>,
    has_untried_tasks: bool,
}

impl<'a> Yardstick<'a> {
    /// `other_tasks` are the indices of tasks that ran this body and are not among `runs`.
    pub fn of(
        script: &'a Script,
        modified_at: Option<UnixTime>,
        runs: &[Entry<'_>],
        other_tasks: &HashSet<u32>,
    ) -> Self {
        // Tasks that wait in the queue were submitted, and the advice allows for them by itself.
        let some_wait = runs.iter().any(|entry| !entry.has_started() && !entry.state().has_ended());
        let of_this_body = runs.iter().copied().filter(|entry| !entry.has_other_body_than(&script.facts));
        let lacks_a_task = script
            .facts
            .array
            .as_deref()
            .is_some_and(|array| lacks_a_task_of(array, of_this_body, other_tasks));
        Self { script, modified_at, has_untried_tasks: lacks_a_task && !some_wait }
    }

    pub fn stands(&self, job: &Run) -> bool {
        self.differences(job).iter().all(|difference| matches!(difference, Difference::Repeated(_)))
    }

    /// `job` must be as its record has it, with nothing filled in from the script.
    pub fn differences(&self, job: &Run) -> Vec<Difference> {
        let ran = job.script.as_ref().filter(|ran| ran.known_body().is_some());
        let mut differences = Vec::new();
        match ran {
            Some(ran) if ran.has_other_body_than(&self.script.facts) => differences.push(Difference::Edited),
            None if self.modified_at > Some(job.started_at) => differences.push(Difference::MaybeEdited),
            _ if self.has_untried_tasks => differences.push(Difference::Pilot),
            _ => {}
        }
        differences.extend(
            self.script.directives_of(job).into_iter().flat_map(|directives| other_sizes(directives, job)),
        );
        differences
    }
}

fn other_sizes(script: &Directives, job: &Run) -> Vec<Difference> {
    fn differ<T: PartialEq>(asked: Option<T>, got: Option<T>) -> bool {
        asked.zip(got).is_some_and(|(asked, got)| asked != got)
    }
    let Some(request) = job.request() else { return Vec::new() };
    let typed = Directives::of_command_line(job.submission.command_line.as_deref().unwrap_or_default());
    let size = |label, names: &[OptionName], differs: bool| {
        let mut given = names.iter().filter(|&&name| typed.value(name).is_some()).peekable();
        match (given.peek().is_some(), differs || given.any(|&name| script.value(name).is_none())) {
            (true, true) => Some(Difference::Overridden(label)),
            (true, false) => Some(Difference::Repeated(label)),
            (false, true) => Some(Difference::OtherSize(label)),
            (false, false) => None,
        }
    };

    let memory_on_a_node = job.allocation.memory.map(|memory| memory.split(job.node_count()).whole_mib());
    let memory_differs = match (script.memory(), request.memory) {
        (asked, _) if job.auto.is_some() => differ(asked, job.auto.map(|auto| auto.request(auto.asked))),
        (Some(MemoryRequest::PerNode(asked)), Some(MemoryRequest::PerNode(_)) | None) => {
            differ(Some(asked.whole_mib()), memory_on_a_node)
        }
        (asked, got) => differ(asked, got),
    };
    // With --time-min the scheduler may have shortened the limit.
    let time_differs =
        script.value(OptionName::TimeMin).is_none() && differ(script.time_limit(), request.time_limit);
    let gpus_differ =
        differ(script.gpus().map(|gpus| gpus.count), request.gpus.as_ref().map(|gpus| gpus.count));
    let partitions = script.value(OptionName::Partition).zip(job.submission.partition.as_deref());
    let partition_differs =
        partitions.is_some_and(|(allowed, got)| allowed.split(',').all(|name| name != got));
    let gpu_options = [OptionName::Gres, OptionName::Gpus, OptionName::GpusPerNode, OptionName::GpusPerTask];
    [
        size("time limit", &[OptionName::Time], time_differs),
        size("memory", &[OptionName::Mem, OptionName::MemPerCpu, OptionName::MemPerGpu], memory_differs),
        size(
            "cores",
            &[OptionName::CpusPerTask, OptionName::CpusPerGpu],
            differ(script.count(OptionName::CpusPerTask), request.cpus_per_task),
        ),
        size("GPUs", &gpu_options, gpus_differ),
        size(
            "tasks",
            &[OptionName::Tasks, OptionName::TasksPerNode],
            differ(script.count(OptionName::Tasks), request.tasks),
        ),
        partition_differs.then_some(Difference::OtherSize("partition")),
        size("nodes", &[OptionName::Nodes], differ(script.count(OptionName::Nodes), Some(job.node_count()))),
    ]
    .into_iter()
    .flatten()
    .collect()
}
