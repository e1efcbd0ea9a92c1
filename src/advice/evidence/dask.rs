//! What a job of dask's workers proves beyond, and short of, what its figures show.

use super::Evidence;
use crate::advice::facts::Facts;
use crate::advice::outcome::{Basis, Doubt};
use crate::advice::symptoms::WORKING_CORES;
use crate::model::{Bytes, Run, Tool};

/// A worker starts to spill at this share of its limit. It pauses at 80%, and is killed at 95%.
const SPILLS_AT: f64 = 0.6;

pub fn amend(evidence: &mut Evidence, facts: &Facts<'_>) {
    if facts.job.tool() != Some(Tool::Dask) {
        return;
    }
    // Closing a cluster cancels its workers, so that is how one ends when all went well.
    if let Some(stop) = evidence.stop.as_mut().filter(|stop| !stop.timed_out) {
        let was_working = facts.cpu.is_some_and(|cpu| cpu.cores >= WORKING_CORES);
        stop.counts_alone |= stop.counts_if_repeated && was_working;
        if stop.counts_alone && evidence.doubt == Some(Doubt::Stopped) {
            evidence.basis = Basis::Whole;
        }
    }
    evidence.time.must_keep = evidence.time.had.map(|had| (had, Doubt::WorkerLifetime));

    let memory = &mut evidence.memory;
    if let (Some(had), Some(seen)) = (memory.had, memory.seen) {
        let kept = limit_without_spilling(facts.job, seen).min(had);
        if memory.must_keep.is_none_or(|(other, _)| kept > other) {
            memory.must_keep = Some((kept, Doubt::WorkerLimit));
        }
    }
}

/// Returns the cluster's `memory` at which no worker would spill. Each process gets an equal share of it, and any one
/// may have held nearly all of the `peak`.
fn limit_without_spilling(job: &Run, peak: Bytes) -> Bytes {
    // Where the script is not known, there may have been a process for each core.
    let processes = job.dask_workers().map(|workers| workers.processes).or(job.allocation.cpus);
    peak.times(processes.unwrap_or(1).max(1)) * (1.0 / SPILLS_AT)
}
