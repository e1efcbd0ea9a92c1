//! Requeues a job that was killed for memory which `--rightsize-auto` took away, with the memory that it asked for.
//!
//! It runs as the job's user while Slurm still has the job as running, so dependencies and `sbatch --wait` see no end.
//! It never holds the job: Slurm itself delays a requeued job by two minutes, which is time enough to mend its request.
//! If this process dies in between, the job merely runs with too little once more, and is rescued then.
#![forbid(unsafe_code)]

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::format::as_frozen;
use crate::model::{AutoMemory, Identity, JobId};
use crate::slurm::change;
use crate::sys::clock::Deadline;
use crate::sys::self_limits::KillTimer;

/// The sampler's program does it in this role.
pub const ROLE: &str = "rescue";
/// The role prints this when it has done all that it could, which tells it from one that was killed.
pub const DONE: &str = "done";
/// It is killed after this long, which a controller that answers never needs.
pub const LIFE: Duration = Duration::from_secs(25);
/// Where a site refuses the change of memory, a job must not be requeued for ever.
const MAX_RESTARTS: u32 = 5;

#[derive(Clone, Serialize, Deserialize)]
pub struct Rescue {
    #[serde(with = "as_frozen")]
    pub owner: Identity,
    /// A task of an array must be named as such, since its raw id may mean the whole array.
    #[serde(with = "as_frozen")]
    pub job: JobId,
    #[serde(with = "as_frozen")]
    pub memory: AutoMemory,
}

impl Rescue {
    /// It may be run twice, and by two processes at once.
    pub fn run(&self) -> Result<()> {
        KillTimer::start(LIFE)?;
        self.owner.become_irrevocably()?;
        let deadline = Deadline::after(LIFE);
        let standing = change::standing(self.job, deadline).context("the controller cannot be asked")?;
        if standing.is_running {
            ensure!(standing.restarts < MAX_RESTARTS, "it has been requeued {MAX_RESTARTS} times already");
            if let Err(error) = change::requeue(self.job, deadline) {
                ensure!(change::standing(self.job, deadline)?.is_requeued, "it cannot be requeued: {error}");
            }
        } else if !standing.is_requeued {
            // It has been cancelled, or has timed out.
            return Ok(());
        }
        change::start_soon_with(self.job, self.memory.request(self.memory.asked), deadline)
            .context("its memory cannot be restored")
    }
}
