//! Resizes the waiting tasks of an array with `--rightsize-auto` as their siblings end. It runs as the job's user, after
//! the node has been released.
//!
//! It keeps no state that could be lost: whichever task ends next can do the same. To spare the controller, a task does
//! it only if it is the first to find that the ended tasks have doubled, or that they call for another size.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::advice::{InProgress, Policy};
use crate::history::recall;
use crate::history::store::Store;
use crate::history::upcoming::Upcoming;
use crate::model::{AutoMemory, Bytes, Inventory, Run};
use crate::slurm::change::{self, Task};
use crate::sys::clock::Deadline;

const CALLS_TIME: Duration = Duration::from_secs(30);
/// A size counts as another, and is worth a call, if it differs by this factor.
const STEP: f64 = 1.25;

pub fn waiting_siblings(task: &Run, store: &Store, inventory: &Inventory, policy: &Policy) -> Result<()> {
    let (Some(auto), Some((array, _))) = (task.auto, task.id.array) else { return Ok(()) };
    let (_, (upcoming, ended)) = store.with_index(u64::MAX, |index| {
        Ok((Upcoming::of_waiting_tasks(task, index, policy)?, recall::ended_tasks(task, index)?))
    })?;
    let size_with = |in_progress| upcoming.memory(in_progress, inventory, policy).unwrap_or(auto.asked);

    // The size only falls as more tasks end, unless a larger one does, so only then is a new one worth a call.
    let size = size_with(InProgress::default());
    let is_urgent = size > auto.given;
    let size_class = if is_urgent { size.as_f64().log(STEP) as u32 } else { 0 };
    let occasion = format!("{array}.{}.{size_class}", ended.max(1).ilog2());
    if (size == auto.asked && !auto.is_cut())
        || !store.claim(task.submission.cluster.as_deref(), &occasion)?
    {
        return Ok(());
    }

    let deadline = Deadline::after(CALLS_TIME);
    let tasks = change::tasks_of(array, deadline).context("its tasks cannot be listed")?;
    let mut in_progress = InProgress::default();
    for task in &tasks {
        if let Task::Running { elapsed } = *task {
            in_progress =
                InProgress { runs: in_progress.runs + 1, longest: in_progress.longest.max(elapsed) };
        }
    }
    let size = size_with(in_progress);
    let indices = to_change(&tasks, size, auto);
    if indices.is_empty() {
        return Ok(());
    }
    change::set_memory(array, &indices, auto.request(size), deadline).context("the change was refused")
}

/// Returns the indices of the waiting tasks that have too little, or much too much. One that its owner has since given
/// more than was first asked for is left alone.
fn to_change(tasks: &[Task], size: Bytes, auto: AutoMemory) -> Vec<u32> {
    let index = |task: &Task| match *task {
        Task::Waiting { index, memory }
            if memory < size || (memory >= size * STEP && memory <= auto.asked) =>
        {
            Some(index)
        }
        _ => None,
    };
    let mut indices: Vec<u32> = tasks.iter().filter_map(index).collect();
    indices.sort_unstable();
    indices
}
