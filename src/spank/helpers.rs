//! Starts the sampler and the epilogue, which are installed beside the plugin.
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use super::ffi;
use crate::cgroup::Membership;
use crate::node::{self, EPILOG, JobDirectory, SAMPLER, SamplerSetup};
use crate::sys::clock::Deadline;
use crate::sys::detach::Helper;

/// The longest that a launch waits for the sampler to be executed. It usually takes about a millisecond.
const START_TIME: Duration = Duration::from_secs(1);

/// `PREFIX/libexec/rightsize/NAME`, for a plugin in `PREFIX/lib/slurm`, `PREFIX/lib64/slurm` or `PREFIX/lib/TRIPLET/slurm`.
fn locate(name: &str) -> io::Result<PathBuf> {
    let plugin = ffi::plugin_path().unwrap_or_default();
    let plugin = plugin.canonicalize().unwrap_or(plugin);
    let library = plugin.ancestors().find(|path| path.ends_with("lib") || path.ends_with("lib64"));
    let prefix = library.and_then(|library| library.parent()).ok_or_else(|| {
        io::Error::other(format!("{} is not in a lib directory, so its prefix is unknown", plugin.display()))
    })?;
    Ok(prefix.join("libexec/rightsize").join(name))
}

/// Starts the job's sampler unless another step has.
pub fn ensure_sampler(directory: &JobDirectory, setup: &SamplerSetup) -> io::Result<()> {
    let Some(listener) = directory.claim_sampler()? else { return Ok(()) };
    let helper = Helper {
        program: &locate(SAMPLER)?,
        arguments: vec!["job".into(), serde_json::to_string(setup)?],
        environment: Vec::new(),
        stdin: Some(listener.as_fd()),
        stderr: None,
        cgroups: Membership::of("self").ways_out(),
    };
    match helper.start(Deadline::after(START_TIME)) {
        // It is only slow, and its messages wait for it.
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Ok(()),
        outcome => outcome,
    }
}

/// Runs the epilogue and copies what it says to slurmd's log.
pub fn run_epilogue(job: u32, plugstack: &[String], environment: Vec<(OsString, OsString)>) {
    let program = locate(EPILOG).unwrap_or_else(|_| EPILOG.into());
    for line in node::run_epilogue(&program, job, plugstack, environment) {
        ffi::error(&format!("job {job}: {line}"));
    }
}
