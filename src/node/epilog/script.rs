//! Reads the script and the error output that the batch task handed over. All of it runs as the job's user.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::time::Duration;

use crate::advice::crash;
use crate::format::decode;
use crate::history::script::Script;
use crate::history::workflow;
use crate::model::messages::ScriptCall;
use crate::model::{Run, Submission};
use crate::node::output;
use crate::sys::clock::Deadline;
use crate::sys::socket;

/// The error output, and the files that a script names, are on the user's own file systems, which may hang.
const USERS_FILES_TIME: Duration = Duration::from_millis(250);
/// They get this long even when the deadline is close, since a request that missed a tie in them may not be safe.
pub const LEAST_TIME: Duration = Duration::from_millis(100);
/// This much of the error output's end holds a long stack trace and what a script usually prints after it.
const LAST_WORDS_BYTES: u64 = 16 << 10;

/// Tells each of the job's components what its script says, and whether a program in it crashed. If the script
/// cannot be read, they stay as they are.
pub fn attach(waiting: &OwnedFd, jobs: &mut [Run], deadline: Deadline) {
    let Ok((message, descriptors)) = socket::peek_with_fds(waiting, ScriptCall::MAX_BYTES) else { return };
    let mut files = descriptors.into_iter().map(File::from);
    let (Ok(call), Some(script_file)) = (decode::<ScriptCall>(&message), files.next()) else { return };
    let Ok(text) = Script::read_text(&script_file) else { return };
    let users_files_deadline = || deadline.min(Deadline::after(USERS_FILES_TIME));
    let work_dir = jobs.first().and_then(|job| job.submission.work_dir.clone());
    let script = Script::of(&text, work_dir.map(Into::into), users_files_deadline());

    let errors_from = call.errors_from;
    let last_words = files.next().and_then(|errors| {
        users_files_deadline().run(move || output::read_end(&errors, errors_from, LAST_WORDS_BYTES).ok())?
    });
    let shows_crash = last_words.is_some_and(|words| crash::is_in(&words));
    for job in jobs {
        script.attach_to(job);
        set_arguments(&mut job.submission, &call.arguments);
        workflow::describe(job, &text, users_files_deadline());
        job.shows_crash = shows_crash;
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
