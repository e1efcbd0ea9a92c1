//! Starts the sampler and the epilogue, which are installed beside the plugin.
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;

use super::ffi;
use crate::format::encode;
use crate::measure::host::cgroup::Membership;
use crate::model::messages::SamplerSetup;
use crate::node::{self, EPILOG, JobDirectory};
use crate::sys::clock::Deadline;
use crate::sys::detach::Helper;
use crate::sys::own_program::SAMPLER;

/// The longest that a launch waits for the sampler to be executed. It usually takes about a millisecond.
const START_TIME: Duration = Duration::from_secs(1);

fn locate(name: &str) -> io::Result<PathBuf> {
    node::helper_beside(&ffi::plugin_path().unwrap_or_default(), name)
}

/// Starts the job's sampler unless another step has.
pub fn ensure_sampler(directory: &JobDirectory, setup: &SamplerSetup) -> io::Result<()> {
    let Some(listener) = directory.claim_sampler()? else { return Ok(()) };
    let helper = Helper {
        program: &locate(SAMPLER)?,
        arguments: vec!["job".into(), String::from_utf8_lossy(&encode(setup)).into_owned()],
        environment: Vec::new(),
        stdin: Some(listener.as_fd()),
        stderr: None,
        cgroups: Membership::of("self").cgroups_outside_job(),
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
