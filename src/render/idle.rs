//! What the user of a running job is told of its idle GPUs.

use crate::model::{JobId, Seconds};
use crate::words::roughly;

pub const COMMENT_OPENING: &str = "rightsize: ";

/// `now` is the local time.
pub fn line(now: &str, text: &str) -> String {
    format!("rightsize: {now}: {text}\n")
}

fn have_been_idle(gpus: u32, time: Seconds) -> String {
    let subject = if gpus == 1 { "GPU has".into() } else { format!("{gpus} GPUs have") };
    format!("{subject} been idle for {time}")
}

pub fn warning(job: u32, gpus: u32, idle_for: Seconds) -> String {
    format!("job {job}'s {}. The job goes on; `scancel {job}` ends it.", have_been_idle(gpus, idle_for))
}

pub fn cancel_warning(
    job: JobId,
    gpus: u32,
    idle_for: Seconds,
    time_left: Seconds,
    needs_waiting_job: bool,
) -> String {
    let condition =
        if needs_waiting_job { ", or as soon after that as another job waits for such GPUs" } else { "" };
    format!(
        "job {job}'s {}. Unless it goes back to work, it will be cancelled in about {}{condition}.",
        have_been_idle(gpus, idle_for),
        roughly(time_left)
    )
}

/// It has no apostrophe, which some releases of slurmdbd cannot store.
pub fn reason(gpus: u32, limit: Seconds, needs_waiting_job: bool) -> String {
    let waiting = if needs_waiting_job { ", and another job is waiting" } else { "" };
    format!("its {} or more, which is the limit here{waiting}", have_been_idle(gpus, limit))
}

pub fn signal_notice(job: JobId, signal: &str, reason: &str) -> String {
    format!(
        "job {job} gets its signal {signal} now, and unless it then uses its GPUs it is cancelled: {reason}."
    )
}

pub fn cancel_notice(job: JobId, reason: &str) -> String {
    format!("job {job} is cancelled: {reason}.")
}

/// Returns the note for accounting, in which `done` is what was done to the job.
pub fn comment(done: &str, reason: &str) -> String {
    format!("{COMMENT_OPENING}{done}: {reason}")
}
