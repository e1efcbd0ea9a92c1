//! Starts the sampler and the epilogue, which are installed beside the plugin.
#![forbid(unsafe_code)]

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use super::ffi;
use crate::format::encode;
use crate::measure::host::cgroup::Membership;
use crate::model::messages::SamplerSetup;
use crate::model::{Event, Failure};
use crate::node::rescue::{self, Rescue};
use crate::node::{self, EPILOG, JobDirectory, health, log};
use crate::sys::clock::Deadline;
use crate::sys::detach::Helper;
use crate::sys::own_program::SAMPLER;

/// The longest that a launch waits for the sampler to be executed. It usually takes about a millisecond.
const START_TIME: Duration = Duration::from_millis(300);

fn locate(name: &str) -> io::Result<PathBuf> {
    node::helper_beside(&plugin_path()?, name)
}

/// The kernel's list of our mappings gives the path with its links resolved, and asks no file system.
fn plugin_path() -> io::Result<PathBuf> {
    let own_code = plugin_path as *const () as usize;
    let holds_own_code = |line: &&str| {
        let range = line.split(' ').next().and_then(|range| range.split_once('-'));
        let address = |hex| usize::from_str_radix(hex, 16).unwrap_or(0);
        range.is_some_and(|(start, end)| (address(start)..address(end)).contains(&own_code))
    };
    let maps = fs::read("/proc/self/maps")?;
    let maps = String::from_utf8_lossy(&maps);
    let path = maps.lines().find(holds_own_code).and_then(|line| Some(&line[line.find('/')?..]));
    path.map(PathBuf::from).ok_or_else(|| io::Error::other("the plugin cannot find its own file"))
}

/// Whether the site hands out a generic resource, for each of which slurmstepd has loaded a plugin.
pub fn has_resource(name: &str) -> bool {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    String::from_utf8_lossy(&maps).contains(&format!("/gres_{name}.so"))
}

/// Counts a failure, and writes it to slurmd's log unless enough like it have been.
pub fn log_failure(job: u32, failure: Failure, cause: &str) {
    health::count(Event::Failed(failure));
    if let Some(line) = log::admit(job, cause) {
        ffi::log(&line);
    }
}

/// Starts the job's sampler unless another step has.
pub fn ensure_sampler(directory: &JobDirectory, setup: &SamplerSetup) -> io::Result<()> {
    let Some(listener) = directory.claim_sampler()? else { return Ok(()) };
    let helper = Helper {
        program: &locate(SAMPLER)?,
        arguments: vec!["job".into(), String::from_utf8_lossy(&encode(setup)).into_owned()],
        // Its threads do too little to be worth a heap each.
        environment: vec![("MALLOC_ARENA_MAX".into(), "1".into())],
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

/// Runs a rescue outside the job's cgroups, where the requeue cannot kill it, and waits for it.
pub fn run_rescue(job: &Rescue) -> io::Result<()> {
    const MAX_SAID_BYTES: usize = 4096;
    let (said, stderr) = io::pipe()?;
    let helper = Helper {
        program: &locate(SAMPLER)?,
        arguments: vec![rescue::ROLE.into(), serde_json::to_string(job)?],
        environment: Vec::new(),
        stdin: None,
        stderr: Some(stderr.as_fd()),
        cgroups: Membership::of("self").cgroups_outside_job(),
    };
    let deadline = Deadline::after(rescue::LIFE);
    helper.start(deadline)?;
    drop(stderr);
    let mut words = Vec::new();
    deadline.read_to_end(said, MAX_SAID_BYTES, &mut words)?;
    match String::from_utf8_lossy(&words).trim() {
        rescue::DONE => Ok(()),
        "" => Err(io::Error::other("its helper was killed")),
        cause => Err(io::Error::other(cause)),
    }
}

/// Runs the epilogue and copies what it says to slurmd's log.
pub fn run_epilogue(job: u32, plugstack: &[String], environment: Vec<(OsString, OsString)>) {
    let program = locate(EPILOG).unwrap_or_else(|_| EPILOG.into());
    for line in node::run_epilogue(&program, job, plugstack, environment) {
        ffi::error(&line);
    }
}
