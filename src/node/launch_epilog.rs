//! Runs the epilogue's work in a detached process and waits for it no longer than the site's deadline.
//! Whatever that process gets stuck on, the one that Slurm waits for is not.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;

use super::{EPILOG, JobDirectory, health, log, site_settings};
use crate::measure::host::cgroup::Membership;
use crate::model::messages::Message;
use crate::model::{Event, Failure};
use crate::sys::clock::{self, Deadline};
use crate::sys::detach::Helper;

/// Set by the plugin where slurmd does not name the job's nodes.
pub const POSITION_VARIABLE: &str = "SLURM_RIGHTSIZE_NODE_POSITION";
/// The node's uptime when the job's end began, from which the epilogue can tell that it is late.
pub const BEGAN_VARIABLE: &str = "SLURM_RIGHTSIZE_BEGAN";
/// The line on standard error with which the epilogue lets the node go. Every other line is a failure.
pub const RELEASE_LINE: &str = "the node is released";

/// Returns the lines for slurmd's log, those that other processes have kept for it included.
pub fn run_epilogue(
    program: &Path,
    job: u32,
    plugstack: &[String],
    environment: Vec<(OsString, OsString)>,
) -> Vec<String> {
    let began = Deadline::after(Duration::ZERO);
    let (settings, problems) = site_settings::load(plugstack);
    let failures = if settings.enabled || JobDirectory::of(job).is_in_use() {
        run_helper(program, job, plugstack, environment, began.later_by(settings.deadline))
    } else {
        problems
    };
    let mut lines = log::take_kept();
    lines.extend(failures.iter().filter_map(|cause| log::admit(job, cause)));
    lines
}

fn run_helper(
    program: &Path,
    job: u32,
    plugstack: &[String],
    mut environment: Vec<(OsString, OsString)>,
    deadline: Deadline,
) -> Vec<String> {
    // Users can set variables here too, but only ones that start with SPANK_.
    environment.retain(|(name, _)| name.as_encoded_bytes().starts_with(b"SLURM"));
    environment.push((BEGAN_VARIABLE.into(), clock::uptime().0.to_string().into()));
    let mut said = Vec::new();
    let outcome = io::pipe().and_then(|(reader, writer)| {
        let helper = Helper {
            program,
            arguments: ["work".to_owned()].into_iter().chain(plugstack.iter().cloned()).collect(),
            environment,
            stdin: None,
            stderr: Some(writer.as_fd()),
            cgroups: Membership::of("self").cgroups_outside_job(),
        };
        helper.start(deadline)?;
        drop(writer);
        deadline.read_to_end(reader, 64 << 10, &mut said)
    });
    let said = String::from_utf8_lossy(&said);
    let mut failures: Vec<String> =
        said.lines().filter(|&line| line != RELEASE_LINE).map(str::to_owned).collect();
    if said.lines().any(|line| line == RELEASE_LINE) {
        return failures;
    }

    let directory = JobDirectory::of(job);
    let cause = outcome.err().unwrap_or_else(|| io::Error::other("it died"));
    if cause.kind() == io::ErrorKind::TimedOut {
        // The helper is only late. The sampler must let go of the GPUs now, and leaves its figures for it.
        let _ = directory.tell(&Message::Finish, &[]);
    } else if let Some(_lock) = directory.lock_as_epilogue() {
        // No other epilogue is at work on the job, so nothing of the job's is to stay on the node.
        directory.kill_sampler();
        directory.remove();
    }
    health::count(Event::Failed(Failure::Epilogue));
    failures.push(format!("{EPILOG} did not finish: {cause}"));
    failures
}
