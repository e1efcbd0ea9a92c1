//! Asks accounting about a job that the samplers cannot tell all about, and leaves slurmdbd alone for a while after
//! it has been slow.

use std::io;
use std::time::Duration;

use super::backoff::Backoff;
use crate::model::{Failure, JobId, Measured, NodeReport, Reason};
use crate::node::health;
use crate::slurm::sacct::{self, AccountedRun};
use crate::sys::clock::Deadline;

pub const BACKOFF: Backoff =
    Backoff { file: "slurmdbd-was-slow", first_rest: Duration::from_secs(300), tolerated: 0 };
/// With less time than this, a failure to answer is not slurmdbd's fault.
const FAIR_TIME: Duration = Duration::from_millis(320);

pub type Rows = Measured<Vec<AccountedRun>>;

/// Whether accounting could add anything to a node's report: it was not wholly sampled, or `srun` ran a step there.
pub fn may_add_to(report: &NodeReport, ran_script: bool) -> bool {
    !matches!(report, NodeReport::Sampled(usage) if usage.is_whole() && usage.steps == u32::from(ran_script))
}

/// slurmdbd reads all of an array's rows to find a task by its index, and also for the one task whose raw id is the
/// array's own. That task is left to the command.
pub fn is_cheap_to_find(job: JobId) -> bool {
    job.array.is_none_or(|(array, _)| array != job.raw)
}

pub fn query(raw_id: u32, with_tres: bool, deadline: Deadline) -> Rows {
    if BACKOFF.is_resting() {
        return Measured::missing(Reason::SlurmdbdResting);
    }
    let had_fair_time = deadline.left() >= FAIR_TIME;
    let error = match sacct::figures_of(raw_id, with_tres, deadline) {
        Ok(runs) => {
            BACKOFF.note_timely();
            return Measured::Value(runs);
        }
        Err(error) => error,
    };
    if had_fair_time && error.kind() == io::ErrorKind::TimedOut {
        BACKOFF.note_slow();
    }
    let reason = sacct::reason(&error);
    if reason != Reason::NoSlurmdbd {
        health::report(Failure::Accounting, format_args!("accounting was not read: {reason}"));
    }
    Measured::Missing(reason)
}
