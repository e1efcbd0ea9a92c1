//! `admin_comment`: leaves each run's summary in slurmdbd. That needs root and may need `wait_limit`, so it is a
//! process of its own, which the node does not wait for.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::Libslurm;
use crate::advice::Assessment;
use crate::format::{jobstats, to_json};
use crate::sys::clock::Deadline;
use crate::sys::detach::Helper;
use crate::sys::files;
use crate::sys::self_limits::KillTimer;

const START_TIME: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(40);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_INPUT_BYTES: u64 = 16 << 20;

/// A comment, and what picks exactly one row of accounting for it.
#[derive(Serialize, Deserialize)]
pub struct Comment {
    pub cluster: String,
    /// The id that `sbatch` printed.
    pub job: u32,
    pub array_task: Option<u32>,
    pub het_offset: Option<u32>,
    /// A second in which this run, and no other with its id, was running.
    pub during: i64,
    pub text: String,
}

pub fn start(parts: &[Assessment]) -> Result<()> {
    let mut comments = Vec::new();
    // Without the controller's record it is not known whether the id is an array's.
    for Assessment { job, advice } in parts.iter().filter(|part| part.job.request().is_some()) {
        let rules: Vec<_> = advice.findings.iter().map(|finding| finding.rule.name()).collect();
        let Some(text) = jobstats::export(job, &rules)? else { continue };
        comments.push(Comment {
            cluster: job.submission.cluster.clone().context("the cluster's name is unknown")?,
            job: job.id.submitted(),
            array_task: job.id.array.map(|(_, task)| task),
            het_offset: job.id.het.map(|(_, offset)| offset),
            during: (job.started_at.0 + job.elapsed.0 / 2.0) as i64,
            text,
        });
    }
    if !comments.is_empty() {
        let input = files::in_memory(&to_json(&comments))?;
        let helper = Helper {
            program: &std::env::current_exe()?,
            arguments: vec!["publish".into()],
            environment: Vec::new(),
            stdin: Some(input.as_fd()),
            stderr: None,
            cgroups: Vec::new(),
        };
        helper.start(Deadline::after(START_TIME))?;
    }
    Ok(())
}

/// The `publish` role. It waits for each run's end to reach slurmdbd, since another's comment would come with it.
pub fn run(slurm: &dyn Libslurm) -> Result<()> {
    KillTimer::start(LONGEST_WAIT + LONGEST_WAIT / 2)?;
    let deadline = Deadline::after(LONGEST_WAIT);
    let mut input = Vec::new();
    io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut input)?;
    for comment in serde_json::from_slice::<Vec<Comment>>(&input)? {
        let mut pause = FIRST_PAUSE;
        while let Err(problem) = slurm.comment(&comment) {
            if deadline.left() < pause {
                // slurmd's log is out of reach by now. 28 is a daemon's warning.
                let line =
                    format!("<28>rightsize: job {}: no AdminComment was written: {problem}", comment.job);
                let _ =
                    UnixDatagram::unbound().and_then(|socket| socket.send_to(line.as_bytes(), "/dev/log"));
                break;
            }
            thread::sleep(pause);
            pause *= 2;
        }
    }
    Ok(())
}
