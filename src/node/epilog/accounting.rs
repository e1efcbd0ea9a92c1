//! Asks accounting about the job, once, and leaves slurmdbd alone for a while after it has been slow.

use std::time::Duration;
use std::{fs, io};

use crate::model::{JobId, Measured, Reason};
use crate::node::node_file;
use crate::slurm::sacct::{self, AccountedRun};
use crate::sys::clock::Deadline;
use crate::sys::files;

const SLOW_MARK: &str = "slurmdbd-was-slow";
const REST: Duration = Duration::from_secs(300);
/// With less time than this, a failure to answer is not slurmdbd's fault.
const FAIR_TIME: Duration = Duration::from_millis(300);

pub fn is_resting() -> bool {
    node_file(SLOW_MARK).ok().and_then(|mark| files::age(&mark)).is_some_and(|age| age < REST)
}

pub fn query(job: JobId, with_tres: bool, deadline: Deadline) -> Measured<Vec<AccountedRun>> {
    if is_resting() {
        return Measured::missing(Reason::SlurmdbdResting);
    }
    let had_fair_time = deadline.left() >= FAIR_TIME;
    let outcome = sacct::figures_of(job, with_tres, deadline);
    let was_slow =
        had_fair_time && outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut);
    let _ = node_file(SLOW_MARK)
        .and_then(|mark| if was_slow { fs::write(mark, "") } else { fs::remove_file(mark) });
    outcome.map_or_else(|error| Measured::Missing(sacct::reason(&error)), Measured::Value)
}
