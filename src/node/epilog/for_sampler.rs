//! What the epilogue's binary does for a running sampler, which does not link libslurm.

use std::io::{self, Read};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::Libslurm;
use crate::model::JobState;
use crate::model::messages::Reports;
use crate::node::{JOB_IS_GONE, JobDirectory};
use crate::slurm::{controller, hostlist};
use crate::sys::capabilities::{self, Capabilities};
use crate::sys::self_limits::{self, KillTimer};

const REQUEST_TIME: Duration = Duration::from_secs(30);

fn begin(job: &str) -> Result<u32> {
    let _ = rustix::thread::set_name(c"rightsize-share");
    capabilities::keep_only(Capabilities::empty())?;
    self_limits::die_with_parent();
    KillTimer::start(REQUEST_TIME)?;
    job.parse().context("the job id is not a number")
}

/// The sampler logs the last line of a run that fails.
fn failure(error: &anyhow::Error) -> ExitCode {
    eprintln!("{error:#}");
    ExitCode::FAILURE
}

/// Sends standard input to the job's sampler on `node`.
pub fn share(slurm: &dyn Libslurm, job: &str, node: &str) -> ExitCode {
    let send = || {
        let socket = JobDirectory::of(begin(job)?).peers();
        // The name is a step's word, and must not stand for many.
        ensure!(hostlist::is_one_name(node), "that is not one node's name");
        let mut message = Vec::new();
        io::stdin().take(Reports::MAX_BYTES as u64).read_to_end(&mut message)?;
        match slurm.forward(node, &socket.to_string_lossy(), &message) {
            // No step has run there, or the job has just ended, so there is no sampler to tell.
            Err(error) if error.contains("No such file") => Ok(()),
            sent => sent.map_err(|error| anyhow!(error)),
        }
    };
    send().map_or_else(
        |error| failure(&error.context(format!("cannot share with {node}"))),
        |()| ExitCode::SUCCESS,
    )
}

/// Succeeds if the job still holds `node`. A controller that cannot be reached proves nothing.
pub fn is_running(slurm: &dyn Libslurm, job: &str, node: &str) -> ExitCode {
    let holds_node = begin(job).and_then(|job| match slurm.load_job(job) {
        Ok(fields) => Ok(controller::records(&fields).any(|record| {
            record.id().raw == job
                && matches!(record.state(), Some(JobState::Running | JobState::Suspended))
                && record.nodes().is_none_or(|nodes| nodes.iter().any(|held| held == node))
        })),
        Err(error) if error.contains("Invalid job id") => Ok(false),
        Err(error) => Err(anyhow!(error)),
    });
    match holds_node {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(JOB_IS_GONE),
        Err(error) => failure(&error.context("cannot ask whether the job still runs")),
    }
}
