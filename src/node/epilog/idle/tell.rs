//! Gets a line to the user of an idle job: into a batch job's log, or onto a session's terminal.

use std::io;
use std::os::fd::AsFd;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};

use super::{STEP_TIME, as_owner};
use crate::node::idle_errand::Errand;
use crate::node::output::{JobFiles, Placed};
use crate::render::idle;
use crate::slurm::command;
use crate::slurm::controller::JobRecord;
use crate::sys::clock::{self, Deadline};

/// The controller passes a message on in the background, and the job's end must not overtake it.
const DELIVERY_TIME: Duration = Duration::from_secs(1);

/// `is_last` says that the job is cancelled straight afterwards.
pub fn tell(errand: &Errand, record: JobRecord<'_>, text: &str, is_last: bool) -> Result<()> {
    let line = idle::line(&clock::local_time(), text);
    let write_to_log = || {
        let name = record.submission().name.unwrap_or_default();
        let files = JobFiles::of(Some(io::stdin().as_fd()), None, errand.job, &name);
        let placed =
            files.append_notice(&line, is_last).map_err(|error| io::Error::other(format!("{error:#}")))?;
        Ok(placed == Placed::Written)
    };
    // An output that was deleted, or is on a full disk, must not keep the job alive for ever.
    if record.is_batch() && as_owner(errand, write_to_log).unwrap_or(false) {
        return Ok(());
    }
    match command::run(
        "scontrol",
        &["notify", &errand.job.to_string(), line.trim_end()],
        Deadline::after(STEP_TIME),
    ) {
        // An allocation that was made with `--no-shell` has nobody listening.
        Err(error) if error.to_string().contains("presently disabled") => Ok(()),
        sent => sent.map(|_| thread::sleep(DELIVERY_TIME)).context("its user cannot be told"),
    }
}
