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
use crate::sys::self_limits::{self, KillTimer};

const REQUEST_TIME: Duration = Duration::from_secs(30);

fn begin(job: &str) -> Result<u32> {
    self_limits::die_with_parent();
    KillTimer::start(REQUEST_TIME)?;
    job.parse().context("the job id is not a number")
}

/// Sends standard input to the job's sampler on `node`.
pub fn share(slurm: &dyn Libslurm, job: &str, node: &str) -> Result<()> {
    let socket = JobDirectory::of(begin(job)?).peers();
    // The name is a step's word, and must not stand for many.
    ensure!(hostlist::is_one_name(node), "{node:?} is not one node's name");
    let mut message = Vec::new();
    io::stdin().take(Reports::MAX_BYTES as u64).read_to_end(&mut message)?;
    slurm.forward(node, &socket.to_string_lossy(), &message).map_err(|error| anyhow!(error))
}

/// Succeeds if the job still holds `node`. A controller that cannot be reached proves nothing.
pub fn is_running(slurm: &dyn Libslurm, job: &str, node: &str) -> ExitCode {
    let Ok(job) = begin(job) else { return ExitCode::FAILURE };
    let holds_node = match slurm.load_job(job) {
        Ok(fields) => controller::records(&fields).any(|record| {
            record.id().raw == job
                && matches!(record.state(), Some(JobState::Running | JobState::Suspended))
                && record.nodes().is_none_or(|nodes| nodes.iter().any(|held| held == node))
        }),
        Err(error) if error.contains("Invalid job id") => false,
        Err(_) => return ExitCode::FAILURE,
    };
    if holds_node { ExitCode::SUCCESS } else { ExitCode::from(JOB_IS_GONE) }
}
