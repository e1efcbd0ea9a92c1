//! Keeps the sampler on slurmd's cores. A site that reserves some for the system wants no daemon on the jobs' own,
//! and on cgroup v2 Slurm confines slurmd alone, and not the cgroup that the sampler lives in.
#![forbid(unsafe_code)]

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Pid;
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use crate::measure::host::processes;
use crate::node::node_file;

/// Spares later jobs the search.
const PID_FILE: &str = "slurmd-pid";

/// Call it before any thread or child is started, since those inherit the choice.
pub fn follow_slurmd() {
    let cores = find_slurmd()
        .and_then(|slurmd| sched_getaffinity(Some(Pid::from_raw(slurmd.try_into().ok()?)?)).ok());
    if let Some(cores) = cores {
        let _ = sched_setaffinity(None, &cores);
    }
}

fn find_slurmd() -> Option<u32> {
    let file = node_file(PID_FILE).ok()?;
    let known = fs::read_to_string(&file).ok().and_then(|pid| pid.parse().ok());
    known.filter(|&pid| is_slurmd(pid)).or_else(|| {
        let found = processes::all().find(|&pid| is_slurmd(pid))?;
        let _ = fs::write(file, found.to_string());
        Some(found)
    })
}

/// Any user can give a process that name.
fn is_slurmd(pid: u32) -> bool {
    let path = format!("/proc/{pid}");
    fs::read(format!("{path}/comm")).is_ok_and(|name| name == b"slurmd\n")
        && fs::metadata(path).is_ok_and(|process| process.uid() == 0)
}
