//! Accounting's records, and the queries that fetch them from `sacct`.

mod accounted_run;
pub mod cells;
pub mod columns;
mod ids;
mod job;
mod live;
pub mod row;
pub mod runs;
mod slices;

use std::io::{self, Read};
use std::time::Duration;

use super::command;
use crate::model::{JobId, Reason};
use crate::sys::child;
use crate::sys::clock::{Deadline, WaitLimit};
use crate::sys::lines::Watched;

pub use accounted_run::AccountedRun;
pub use ids::step_named;
pub use runs::{Runs, this_run};
pub use slices::{distinct_in_slices, is_too_wide, query_in_slices};

const FIGURES: &str =
    "JobID,JobIDRaw,JobName,UID,State,Start,End,ElapsedRaw,NNodes,NTasks,TotalCPU,MaxRSS,ExitCode,SubmitLine";
/// For these sacct first fetches the cluster's list of TRES, which nearly doubles its time.
const TRES: &str = "AllocTRES,TRESUsageInTot,TRESUsageInMax";
const DESCRIPTION: &str = "User,Account,Partition,QOS,Cluster,NodeList,WorkDir,Comment,AdminComment,Constraints,ReqTRES,ReqMem,Timelimit";

/// The figures of every run of one job and its other components, for the epilogue.
pub fn figures_of(raw_id: u32, with_tres: bool, deadline: Deadline) -> io::Result<Vec<AccountedRun>> {
    let selector = raw_id.to_string();
    let format = if with_tres { format!("{FIGURES},{TRES}") } else { FIGURES.into() };
    Ok(ask(&["--local", "--jobs", &selector], &format, WaitLimit::Until(deadline), |_| (), Runs::default())?
        .runs)
}

/// Everything about the jobs that `selection`, a list of sacct's options, picks. `watch` is told of each read.
pub fn query(selection: &[String], wait_limit: Duration, watch: impl FnMut(usize)) -> io::Result<Runs> {
    ask(
        selection,
        &format!("{FIGURES},{TRES},{DESCRIPTION}"),
        WaitLimit::Between(wait_limit),
        watch,
        Runs::default(),
    )
}

/// Does the same with each job's time of submission, and puts the rows into `runs`.
pub fn query_into(
    runs: Runs,
    selection: &[String],
    wait_limit: Duration,
    watch: impl FnMut(usize),
) -> io::Result<Runs> {
    ask(
        selection,
        &format!("{FIGURES},{TRES},{DESCRIPTION},Submit"),
        WaitLimit::Between(wait_limit),
        watch,
        runs,
    )
}

/// Fetches only what accounting adds to a stored record, which takes one round trip in place of three.
pub fn supplement(job: JobId, deadline: Deadline) -> io::Result<Runs> {
    let format = format!("{FIGURES},Comment,Timelimit");
    ask(&["--jobs", &job.to_string()], &format, WaitLimit::Until(deadline), |_| (), Runs::default())
}

fn ask(
    selection: &[impl AsRef<std::ffi::OsStr>],
    format: &str,
    wait_limit: WaitLimit,
    watch: impl FnMut(usize),
    runs: Runs,
) -> io::Result<Runs> {
    let mut sacct = command::command("sacct")?;
    let separator = command::separator(b"!#$%&*<>?@^~|;:/");
    // Times are printed as seconds, so this bears only on those that are given.
    sacct.env("TZ", "UTC0");
    sacct
        .args(["--duplicates", "--parsable", "--noconvert", "--format", format])
        .arg(format!("--delimiter={separator}"));
    let read = |output: &mut dyn Read| live::read(Watched(output, watch), &separator, runs);
    child::stream(sacct.args(selection), wait_limit, read).map_err(classify)
}

/// Gives sacct's commonest complaints a kind of their own, from which [`reason`] can tell them.
fn classify(error: io::Error) -> io::Error {
    let complaint = error.to_string();
    if complaint.contains("storage is disabled") {
        io::Error::new(io::ErrorKind::Unsupported, complaint)
    } else if complaint.contains("Connection refused") {
        io::Error::new(io::ErrorKind::ConnectionRefused, complaint)
    } else {
        error
    }
}

/// Says why a query failed.
pub fn reason(error: &io::Error) -> Reason {
    match error.kind() {
        io::ErrorKind::TimedOut => Reason::SlurmdbdSilent,
        io::ErrorKind::Unsupported => Reason::NoSlurmdbd,
        io::ErrorKind::ConnectionRefused => Reason::SlurmdbdDown,
        _ => error.to_string().into(),
    }
}
