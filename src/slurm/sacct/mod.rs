//! Accounting's records, and the queries that fetch them from `sacct`.

mod accounted_run;
pub mod cells;
pub mod columns;
mod ids;
mod job;
mod live;
pub mod row;
pub mod runs;

use std::io::{self, Read};
use std::time::Duration;

pub use accounted_run::AccountedRun;
pub use runs::{Runs, this_run};

use super::command;
use crate::model::JobId;
use crate::sys::child;
use crate::sys::clock::{Deadline, WaitLimit};
use crate::sys::lines::Watched;

const FIGURES: &str = "JobID,JobIDRaw,JobName,UID,State,Start,End,ElapsedRaw,NNodes,NTasks,TotalCPU,MaxRSS";
/// For these sacct first fetches the cluster's list of TRES, which nearly doubles its time.
const TRES: &str = "AllocTRES,TRESUsageInTot,TRESUsageInMax";
const DESCRIPTION: &str = "User,Account,Partition,QOS,Cluster,NodeList,WorkDir,SubmitLine,Comment,AdminComment,Constraints,ReqTRES,ReqMem,ExitCode,Timelimit";

/// The figures of every run of one job and its other components, for the epilogue.
pub fn figures_of(job: JobId, with_tres: bool, deadline: Deadline) -> io::Result<Vec<AccountedRun>> {
    // The raw id that equals an array's id would select every task.
    let selector = if job.array.is_some() { job.to_string() } else { job.raw.to_string() };
    let format = if with_tres { format!("{FIGURES},{TRES}") } else { FIGURES.into() };
    Ok(ask(&["--local", "--jobs", &selector], &format, WaitLimit::Until(deadline), |_| ())?.runs)
}

/// Everything about the jobs that `selection`, a list of sacct's options, picks. `watch` is told of each read.
pub fn query(selection: &[String], wait_limit: Duration, watch: impl FnMut(usize)) -> io::Result<Runs> {
    ask(selection, &format!("{FIGURES},{TRES},{DESCRIPTION}"), WaitLimit::Between(wait_limit), watch)
}

/// Only what accounting adds to a whole stored record. Leaving out TRES and QOS saves two of sacct's three round trips.
pub fn supplement(job: JobId, deadline: Deadline) -> io::Result<Runs> {
    let format = format!("{FIGURES},SubmitLine,Comment,Timelimit");
    ask(&["--jobs", &job.to_string()], &format, WaitLimit::Until(deadline), |_| ())
}

fn ask(
    selection: &[impl AsRef<std::ffi::OsStr>],
    format: &str,
    wait_limit: WaitLimit,
    watch: impl FnMut(usize),
) -> io::Result<Runs> {
    let mut sacct = command::command("sacct")?;
    let separator = command::separator(b"!#$%&*<>?@^~|;:/");
    sacct
        .args(["--duplicates", "--parsable", "--noconvert", "--format", format])
        .arg(format!("--delimiter={separator}"));
    let read = |output: &mut dyn Read| live::read(Watched(output, watch), &separator);
    child::stream(sacct.args(selection), wait_limit, read).map_err(explain)
}

/// Puts sacct's commonest complaints in plain words.
fn explain(error: io::Error) -> io::Error {
    let reason = match error.to_string() {
        _ if error.kind() == io::ErrorKind::TimedOut => "slurmdbd did not answer in time",
        text if text.contains("storage is disabled") => "this cluster has no slurmdbd",
        text if text.contains("Connection refused") => "slurmdbd is not running",
        _ => return error,
    };
    io::Error::new(error.kind(), reason)
}
