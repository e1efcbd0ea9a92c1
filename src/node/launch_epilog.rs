//! Runs the epilogue's work in a detached process and waits for it no longer than the site's deadline.
//! Whatever that process gets stuck on, the one that Slurm waits for is not.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use super::{EPILOG, JobDirectory};
use crate::measure::host::cgroup::Membership;
use crate::settings::Settings;
use crate::sys::clock::Deadline;
use crate::sys::detach::Helper;

/// Set by the plugin where slurmd does not name the job's nodes.
pub const POSITION_VARIABLE: &str = "SLURM_RIGHTSIZE_NODE_POSITION";

/// Returns the lines to log. The worker releases the node by closing its standard error.
pub fn run_epilogue(
    program: &Path,
    job: u32,
    plugstack: &[String],
    mut environment: Vec<(OsString, OsString)>,
) -> Vec<String> {
    let deadline = Deadline::after(Settings::load(plugstack).0.deadline);
    // Users can set variables here too, but only ones that start with SPANK_.
    environment.retain(|(name, _)| name.as_encoded_bytes().starts_with(b"SLURM"));
    let mut said = Vec::new();
    let outcome = io::pipe().and_then(|(reader, writer)| {
        let worker = Helper {
            program,
            arguments: ["work".to_owned()].into_iter().chain(plugstack.iter().cloned()).collect(),
            environment,
            stdin: None,
            stderr: Some(writer.as_fd()),
            cgroups: Membership::of("self").cgroups_outside_job(),
        };
        worker.start(deadline)?;
        drop(writer);
        deadline.read_to_end(reader, 64 << 10, &mut said)
    });
    // Whatever became of the worker, nothing of the job's stays on the node.
    let directory = JobDirectory::of(job);
    if directory.exists() {
        directory.kill_sampler();
        directory.remove();
    }
    let failure = outcome.err().map(|error| format!("{EPILOG} did not finish: {error}"));
    String::from_utf8_lossy(&said).lines().map(str::to_owned).chain(failure).collect()
}
