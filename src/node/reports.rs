//! What a job's nodes tell one another through slurmd. Merging is idempotent and takes any order.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::decode;
use crate::sys::clock::Deadline;
use crate::sys::socket;
use crate::usage::{NodeReport, Seconds, UnixTime};

/// How far the nodes' clocks may differ.
const CLOCK_SKEW: Seconds = Seconds(2.0);
/// slurmd writes a message in one go; this only bounds a slurmd that freezes halfway.
const READ_TIME: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// Also tells the runs of a requeued job apart.
    pub as_of: UnixTime,
    /// Whether the node's epilogue sent it, so that no later one will come.
    pub last: bool,
    pub content: NodeReport,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct IdleNotice {
    pub as_of: UnixTime,
    /// How many GPUs the job has on the node, if all have been idle for `idle_warning`.
    pub idle_gpus: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reports {
    pub sent_at: UnixTime,
    /// By raw job id, since the components of a heterogeneous job can share a node; then by node.
    pub jobs: BTreeMap<u32, BTreeMap<String, Report>>,
    /// The components whose first node has passed on all that it gathered.
    pub gathered: Vec<u32>,
    /// The controller's answer, passed on so that it is asked only once.
    pub controller: Option<Vec<(String, String)>>,
    /// By node, for the one that writes the job's log.
    pub idle: BTreeMap<String, IdleNotice>,
}

impl Reports {
    pub const MAX_BYTES: usize = 96 << 20;

    pub fn add(&mut self, job: u32, node: String, report: Report) {
        let nodes = self.jobs.entry(job).or_default();
        if nodes.get(&node).is_none_or(|held| (held.last, held.as_of) <= (report.last, report.as_of)) {
            nodes.insert(node, report);
        }
    }

    pub fn has_last(&self, job: u32, node: &str) -> bool {
        self.jobs.get(&job).and_then(|nodes| nodes.get(node)).is_some_and(|report| report.last)
    }

    /// Takes in a message as slurmd delivers it: the sender's uid and the length, both big-endian, then the data.
    ///
    /// What was sent before `run_start` belongs to an earlier run, held up by a frozen slurmd.
    pub fn merge(&mut self, delivery: &[u8], run_start: UnixTime) -> io::Result<()> {
        let (uid, rest) = delivery.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
        let (length, data) = rest.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
        if u32::from_be_bytes(*uid) != 0 {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        if u32::from_be_bytes(*length) as usize != data.len() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let other: Self = decode(data)?;
        if run_start.since(other.sent_at) > CLOCK_SKEW {
            return Err(io::Error::other("sent before this run began"));
        }
        for (job, nodes) in other.jobs {
            for (node, report) in nodes {
                self.add(job, node, report);
            }
        }
        for (node, notice) in other.idle {
            if self.idle.get(&node).is_none_or(|held| held.as_of <= notice.as_of) {
                self.idle.insert(node, notice);
            }
        }
        self.gathered.extend(other.gathered);
        self.gathered.sort_unstable();
        self.gathered.dedup();
        self.controller = self.controller.take().or(other.controller);
        Ok(())
    }

    /// Merges the deliveries waiting at `listener`. One that is refused leaves its node reported as missing.
    pub fn receive(&mut self, listener: impl AsFd, run_start: UnixTime, deadline: Deadline) {
        let mut delivery = Vec::new();
        while !deadline.has_passed()
            && let Some(connection) = socket::accept(&listener)
        {
            delivery.clear();
            let read = Deadline::after(READ_TIME).min(deadline).read_to_end(
                connection,
                Self::MAX_BYTES,
                &mut delivery,
            );
            let _ = read.and_then(|()| self.merge(&delivery, run_start));
        }
    }
}
