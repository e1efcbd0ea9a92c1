//! Reads the script that the batch task handed over. All of it runs as the job's user.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::time::Duration;

use crate::format::decode;
use crate::history::script::Script;
use crate::model::messages::ScriptCall;
use crate::model::{Run, Submission};
use crate::sys::clock::Deadline;
use crate::sys::socket;

/// The files that a script names are on the user's own file systems, which may hang.
const NAMED_FILES_TIME: Duration = Duration::from_millis(250);

/// Tells each of the job's components what its script says. If that cannot be read, they stay as they are.
pub fn attach(waiting: &OwnedFd, jobs: &mut [Run], deadline: Deadline) {
    let Ok((message, mut descriptors)) = socket::receive(waiting, ScriptCall::MAX_BYTES) else { return };
    let (Ok(call), Some(file)) = (decode::<ScriptCall>(&message), descriptors.pop()) else { return };
    let Ok(text) = Script::read_text(&File::from(file)) else { return };
    let work_dir = jobs.first().and_then(|job| job.submission.work_dir.clone());
    let script = Script::of(&text, work_dir.map(Into::into), deadline.min(Deadline::after(NAMED_FILES_TIME)));
    for job in jobs {
        script.attach_to(job);
        set_arguments(&mut job.submission, &call.arguments);
    }
}

/// Before Slurm 23.02 the controller gives the path and the arguments as one line. Knowing the arguments
/// settles where that line was to be split.
fn set_arguments(submission: &mut Submission, arguments: &str) {
    if let (Some(path), Some(rest)) = (&submission.script, &submission.arguments)
        && let Some(path) = format!("{path} {rest}").trim_end().strip_suffix(arguments)
    {
        submission.script = Some(path.trim_end().into());
    }
    submission.arguments = Some(arguments.into());
}
