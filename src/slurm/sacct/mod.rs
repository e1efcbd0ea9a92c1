//! Accounting's records, from `sacct` itself or from its saved output.

mod ahead;
mod cells;
mod columns;
mod fixed_width;
mod header;
mod ids;
mod job;
mod json;
mod row;
mod run;
mod runs;
mod table;
#[cfg(test)]
mod tests;

use std::io::{self, Read};
use std::time::Duration;

pub use run::Run;
pub use runs::{Runs, this_run};

use super::command;
use crate::sys::child;
use crate::sys::clock::{Deadline, Patience};
use crate::text::{Lines, Watched};
use crate::usage::JobId;

const FIGURES: &str = "JobID,JobIDRaw,JobName,UID,State,Start,End,ElapsedRaw,NNodes,NTasks,TotalCPU,MaxRSS";
/// For these sacct first fetches the cluster's list of TRES, which nearly doubles its time.
const TRES: &str = "AllocTRES,TRESUsageInTot,TRESUsageInMax";
/// A row ends with a column that holds no user's text, so that a line break in such text is noticed.
const DESCRIPTION: &str = "User,Account,Partition,QOS,Cluster,NodeList,WorkDir,SubmitLine,Comment,AdminComment,Constraints,ReqTRES,ReqMem,ExitCode,Timelimit";

/// Reads saved output of any form. An error names the line and the cause.
pub fn read(input: impl Read) -> io::Result<Runs> {
    let (mut lines, mut runs) = (Lines::new(input), Runs::default());
    match header::find(&mut lines)? {
        header::Start::Json => json::read(lines.rest(), &mut runs)?,
        header::Start::Table(header) => table::read(header, &mut lines, &mut runs)?,
    }
    runs.finish();
    Ok(runs)
}

/// The figures of every run of one job and its other components, for the epilogue.
pub fn figures_of(job: JobId, with_tres: bool, deadline: Deadline) -> io::Result<Vec<Run>> {
    // The raw id that equals an array's id would select every task.
    let selector = if job.array.is_some() { job.to_string() } else { job.raw.to_string() };
    let format = if with_tres { format!("{FIGURES},{TRES}") } else { FIGURES.into() };
    Ok(ask(&["--local", "--jobs", &selector], &format, Patience::Until(deadline), |output| read(output))?
        .runs)
}

/// Everything about the jobs that `selection`, a list of sacct's options, picks. `watch` is told of each read.
pub fn query(selection: &[String], patience: Duration, watch: impl FnMut(usize)) -> io::Result<Runs> {
    ask(selection, &format!("{FIGURES},{TRES},{DESCRIPTION}"), Patience::Between(patience), |output| {
        read(Watched(output, watch))
    })
}

/// Only what accounting adds to a whole stored record. Leaving out TRES and QOS saves two of sacct's three round trips.
pub fn supplement(job: JobId, deadline: Deadline) -> io::Result<Runs> {
    let format = format!("{FIGURES},SubmitLine,Comment,Timelimit");
    ask(&["--jobs", &job.to_string()], &format, Patience::Until(deadline), |output| read(output))
}

fn ask(
    selection: &[impl AsRef<std::ffi::OsStr>],
    format: &str,
    patience: Patience,
    read: impl FnOnce(&mut dyn Read) -> io::Result<Runs>,
) -> io::Result<Runs> {
    let mut sacct = command::command("sacct")?;
    sacct
        .args(["--duplicates", "--parsable2", "--noconvert", "--format", format])
        .arg(format!("--delimiter={}", command::separator(b"!#$%&*<>?@^~|;:/")));
    child::stream(sacct.args(selection), patience, read).map_err(explain)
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
