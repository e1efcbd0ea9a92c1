//! Finds out when the kernel has killed one of the job's processes for lack of memory.

use std::fs::File;
use std::io::{Read, Seek};

use super::look::Look;
use crate::measure::host::cgroup::keyed;
use crate::model::counters::StepCgroups;

const NEAR_LIMIT: f64 = 0.8;

pub struct Kills {
    /// On v1 the job's count is spread over all its cgroups, so it is read only if the node's has moved.
    node_counts: Option<File>,
    on_node: Option<u64>,
    in_job: u32,
}

impl Kills {
    pub fn new() -> Self {
        Self { node_counts: File::open("/proc/vmstat").ok(), on_node: None, in_job: 0 }
    }

    /// Whether there has been a kill since the last call. A kill that is found late could be laid on the next program,
    /// so each end brings a check.
    pub fn has_new(&mut self, look: &Look, some_have_ended: bool) -> bool {
        let was_full = look
            .job
            .memory
            .is_some_and(|job| job.limit.is_some_and(|limit| job.highest >= limit * NEAR_LIMIT));
        let is_possible = was_full || some_have_ended;
        let cgroups = look.scope.cgroups.as_ref().filter(|_| is_possible && self.node_may_have_new());
        let kills = cgroups.map_or(0, StepCgroups::job_oom_kills).max(look.job.oom_kills);
        let is_new = kills > self.in_job;
        self.in_job = self.in_job.max(kills);
        is_new
    }

    fn node_may_have_new(&mut self) -> bool {
        let count = self.node_counts.as_mut().and_then(|file| {
            let mut counts = String::with_capacity(8192);
            file.rewind().and_then(|()| file.read_to_string(&mut counts)).ok()?;
            keyed(&counts, "oom_kill")
        });
        std::mem::replace(&mut self.on_node, count) != count || count.is_none()
    }
}
