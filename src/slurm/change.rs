//! Looks at and changes the caller's own jobs, for `--rightsize-auto`. The caller must already be their user.

use std::io;

use super::inventory::field;
use super::{command, values};
use crate::model::{Bytes, JobId, MemoryRequest, Seconds};
use crate::sys::clock::Deadline;
use crate::words::index_ranges;

/// A requeued job's new launch must come after the old one has been cleared away. If that takes longer than this,
/// Slurm waits its own two minutes instead.
const RESTART_DELAY: &str = "StartTime=now+10";

pub struct Standing {
    pub is_running: bool,
    /// It has been requeued, and may still be leaving its nodes.
    pub is_requeued: bool,
    pub restarts: u32,
}

/// One of an array's tasks that has not ended.
pub enum Task {
    /// It has never started, and has this much memory in the unit of its own option.
    Waiting {
        index: u32,
        memory: Bytes,
    },
    Running {
        elapsed: Seconds,
    },
}

pub fn standing(job: JobId, deadline: Deadline) -> io::Result<Standing> {
    let line = command::run("scontrol", &["--oneliner", "show", "job", &job.to_string()], deadline)?;
    // The job's name comes first in the line, and could hold any of these words.
    let fields = line.split_once(" UserId=").map_or("", |(_, rest)| rest);
    let state = field(fields, "JobState");
    let restarts = field(fields, "Restarts").and_then(|count| count.parse().ok()).unwrap_or(0);
    let is_requeued = restarts > 0 && matches!(state, Some("PENDING" | "COMPLETING"));
    Ok(Standing { is_running: state == Some("RUNNING"), is_requeued, restarts })
}

pub fn requeue(job: JobId, deadline: Deadline) -> io::Result<()> {
    command::run("scontrol", &["requeue", &job.to_string()], deadline).map(drop)
}

fn memory_setting(memory: MemoryRequest) -> io::Result<String> {
    match memory {
        MemoryRequest::PerNode(size) => Ok(format!("MinMemoryNode={}", size.whole_mib())),
        MemoryRequest::PerCpu(size) => Ok(format!("MinMemoryCPU={}", size.whole_mib())),
        MemoryRequest::PerGpu(_) | MemoryRequest::WholeNode => Err(io::ErrorKind::Unsupported.into()),
    }
}

/// Sets a requeued job's memory, and in the same call cuts short the time that Slurm would make it wait.
pub fn start_soon_with(job: JobId, memory: MemoryRequest, deadline: Deadline) -> io::Result<()> {
    let arguments = ["update", &format!("JobId={job}"), &memory_setting(memory)?, RESTART_DELAY];
    command::run("scontrol", &arguments, deadline).map(drop)
}

/// A task that has been requeued is left out, since it may have been given its memory back.
pub fn tasks_of(array: u32, deadline: Deadline) -> io::Result<Vec<Task>> {
    const COLUMNS: &str = "--Format=ArrayTaskID:|,State:|,RestartCnt:|,MinMemory:|,TimeUsed:|";
    let arguments = ["--noheader", "--array", "--all", "--noconvert", COLUMNS, &format!("--jobs={array}")];
    let task = |line: &str| match line.split('|').map(str::trim).collect::<Vec<_>>()[..] {
        [index, "PENDING", "0", memory, ..] => {
            Some(Task::Waiting { index: index.parse().ok()?, memory: values::size(memory, Bytes::mib(1))? })
        }
        [_, "RUNNING", _, _, elapsed, ..] => {
            Some(Task::Running { elapsed: values::duration(elapsed).unwrap_or_default() })
        }
        _ => None,
    };
    Ok(command::run("squeue", &arguments, deadline)?.lines().filter_map(task).collect())
}

/// Changes the tasks with these `indices`, which rise, in one call. Those that have started meanwhile stay as they are.
pub fn set_memory(array: u32, indices: &[u32], memory: MemoryRequest, deadline: Deadline) -> io::Result<()> {
    let tasks = format!("JobId={array}_[{}]", index_ranges(indices));
    // For such tasks scontrol fails, with a line for them and one for the others, in either order.
    let is_partial = |error: &io::Error| {
        ["no longer pending", "No error", "already finished"]
            .iter()
            .any(|words| error.to_string().contains(words))
    };
    match command::run("scontrol", &["update", &tasks, &memory_setting(memory)?], deadline) {
        Err(error) if !is_partial(&error) => Err(error),
        _ => Ok(()),
    }
}
