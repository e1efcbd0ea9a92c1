//! `idle_warning`: one line in the job's log for each stretch in which all of its GPUs do nothing.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::process::Child;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::format::as_frozen;
use crate::model::messages::{FileMark, IdleNotice};
use crate::model::{Identity, LiveNode, Seconds};
use crate::node::output;
use crate::render;
use crate::sys::self_limits::{self, KillTimer};
use crate::sys::socket;

const WRITE_TIME: Duration = Duration::from_secs(30);

/// How many GPUs the job has on this node, if every one has been idle for `limit`.
pub fn idle_gpus(live: &LiveNode, limit: Seconds) -> Option<u32> {
    let is_idle = live.now.gpus.iter().all(|gpu| gpu.idle_for.is_some_and(|idle| idle >= limit));
    is_idle.then_some(live.usage.gpus.value()?.len() as u32)
}

/// The job's idle GPUs, if this node and all of the `others` have none that is not.
pub fn idle_everywhere(
    here: Option<u32>,
    notices: &BTreeMap<String, IdleNotice>,
    others: u32,
) -> Option<u32> {
    let counts = notices.values().map(|notice| notice.idle_gpus);
    let all = counts.chain([here]).try_fold(0_u32, |sum, count| Some(sum.saturating_add(count?)))?;
    (notices.len() >= others as usize && all > 0).then_some(all)
}

#[derive(Serialize, Deserialize)]
pub struct Warning {
    #[serde(with = "as_frozen")]
    pub owner: Identity,
    pub job: u32,
    pub gpus: u32,
    #[serde(with = "as_frozen")]
    pub idle_for: Seconds,
}

#[derive(Default)]
pub struct Warner {
    has_warned: bool,
    writer: Option<Child>,
}

impl Warner {
    /// `warning` is `None` while some GPU works. `output` is the socket in which the job's output waits.
    pub fn update(&mut self, warning: Option<&Warning>, output: &OwnedFd) {
        self.writer.take_if(|writer| !matches!(writer.try_wait(), Ok(None)));
        if let Some(warning) = warning
            && !self.has_warned
            && self.writer.is_none()
        {
            let start = || {
                crate::sys::own_program::in_role("warn")
                    .arg(serde_json::to_string(warning)?)
                    .stdin(output.try_clone()?)
                    .spawn()
            };
            self.writer = start().ok();
        }
        self.has_warned = warning.is_some();
    }
}

/// The `warn` role. It takes a copy of the output's descriptor, and leaves the original for the epilogue.
pub fn write(warning: &Warning) -> Result<()> {
    KillTimer::start(WRITE_TIME)?;
    let now = jiff::tz::TimeZone::system()
        .to_datetime(jiff::Timestamp::now())
        .strftime("%Y-%m-%d %H:%M:%S")
        .to_string();
    warning.owner.become_irrevocably()?;
    self_limits::die_with_parent();
    let (_, mut fds) = socket::peek_with_fds(io::stdin(), FileMark::MAX_BYTES)?;
    let shared = File::from(fds.pop().context("the job has no output file")?);
    output::append(
        &output::reopen(&shared)?,
        &render::idle_warning(warning.job, warning.gpus, warning.idle_for, &now),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::UnixTime;

    #[test]
    fn a_node_that_is_busy_or_unheard_of_prevents_the_warning() {
        let notice =
            |idle_gpus| BTreeMap::from([("n2".into(), IdleNotice { as_of: UnixTime(1.0), idle_gpus })]);
        assert_eq!(idle_everywhere(Some(2), &notice(Some(4)), 1), Some(6));
        assert_eq!(idle_everywhere(Some(2), &notice(Some(4)), 2), None);
        assert_eq!(idle_everywhere(Some(2), &notice(None), 1), None);
        assert_eq!(idle_everywhere(None, &notice(Some(4)), 1), None);
        assert_eq!(idle_everywhere(Some(0), &BTreeMap::new(), 0), None);
    }
}
