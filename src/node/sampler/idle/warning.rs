//! `idle_warning`: one line in the job's log for each stretch in which all of its GPUs do nothing.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::format::as_frozen;
use crate::model::messages::IdleNotice;
use crate::model::{Failure, Identity, LiveNode, Seconds};
use crate::node::log;
use crate::node::output::{JobFiles, Placed};
use crate::render::idle;
use crate::sys::child::Background;
use crate::sys::self_limits::{self, KillTimer};
use crate::sys::{clock, own_program};

const WRITE_TIME: Duration = Duration::from_secs(30);
/// The writer's exit status when it should be run again at the next checkpoint.
const NOT_YET: u8 = 3;

/// How many GPUs the job has on this node, if every one has been idle for `limit`.
pub fn idle_gpus(live: &LiveNode, limit: Seconds) -> Option<u32> {
    let is_idle = live.now.gpus.iter().all(|gpu| gpu.idle_for.is_some_and(|idle| idle >= limit));
    is_idle.then_some(live.usage.gpus.value()?.len() as u32)
}

/// The job's idle GPUs, if each of its `nodes` has given notice that it has none that is not.
pub fn idle_everywhere(notices: &BTreeMap<String, IdleNotice>, nodes: u32) -> Option<u32> {
    let all = notices.values().try_fold(0_u32, |sum, notice| Some(sum.saturating_add(notice.idle_gpus?)))?;
    (notices.len() >= nodes as usize && all > 0).then_some(all)
}

#[derive(Serialize, Deserialize)]
pub struct Warning {
    #[serde(with = "as_frozen")]
    pub owner: Identity,
    pub job: u32,
    pub job_name: String,
    pub gpus: u32,
    #[serde(with = "as_frozen")]
    pub idle_for: Seconds,
}

#[derive(Default)]
pub struct Warner {
    has_warned: bool,
    writer: Option<Background>,
}

impl Warner {
    /// `warning` is `None` while some GPU works. `output` is the socket in which the job's output waits.
    pub fn update(&mut self, job: u32, warning: Option<&Warning>, output: &OwnedFd) {
        let log_loss = |cause: &str| {
            log::failure(job, Failure::IdleAction, &format!("no idle warning was written: {cause}"))
        };
        match Background::reap(&mut self.writer) {
            Some(Err(failure)) if failure.status.code() == Some(NOT_YET.into()) => self.has_warned = false,
            Some(Err(failure)) => log_loss(&failure.cause),
            Some(Ok(())) | None => {}
        }
        if let Some(warning) = warning
            && !self.has_warned
            && self.writer.is_none()
        {
            let start = || {
                let warning = serde_json::to_string(warning)?;
                Background::start(own_program::in_role("warn").arg(warning).stdin(output.try_clone()?))
            };
            self.writer = start().inspect_err(|error| log_loss(&error.to_string())).ok();
        }
        self.has_warned = warning.is_some();
    }
}

/// The `warn` role. It takes copies of the output's descriptors, and leaves the originals for the epilogue.
pub fn write(warning: &Warning) -> Result<ExitCode> {
    KillTimer::start(WRITE_TIME)?;
    let now = clock::local_time();
    warning.owner.become_irrevocably()?;
    self_limits::die_with_parent();
    let files = JobFiles::of(Some(io::stdin().as_fd()), None, warning.job, &warning.job_name);
    let line = idle::line(&now, &idle::warning(warning.job, warning.gpus, warning.idle_for));
    Ok(if files.append_between_lines(&line)? == Placed::NotYet {
        ExitCode::from(NOT_YET)
    } else {
        ExitCode::SUCCESS
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::UnixTime;

    #[test]
    fn a_node_that_is_busy_or_unheard_of_prevents_the_warning() {
        let idle = |counts: &[Option<u32>], nodes| {
            let notice = |(node, &idle_gpus)| {
                (format!("n{node}"), IdleNotice { as_of: UnixTime(1.0), idle_gpus, quiet: None })
            };
            idle_everywhere(&counts.iter().enumerate().map(notice).collect(), nodes)
        };
        assert_eq!(idle(&[Some(2), Some(4)], 2), Some(6));
        assert_eq!(idle(&[Some(2), Some(4)], 3), None);
        assert_eq!(idle(&[Some(2), None], 2), None);
        assert_eq!(idle(&[Some(0)], 1), None);
    }
}
