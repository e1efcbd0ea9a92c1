//! Whether a run did all its work, and was watched while it did.

use crate::advice::facts::Facts;
use crate::advice::outcome::{Basis, Doubt};
use crate::advice::symptoms::{self, WORKING_CORES};
use crate::model::{Bytes, CpuTotal, JobState, MemoryUsage, NodeReport, Run, Seconds};

/// How long a run that was stopped must be to count, in units of `min_runtime`. One that used all its time was
/// meant to run about that long, while one that was cancelled may have hardly begun.
const LONG_IF_TIMED_OUT: f64 = 12.0;
const LONG_IF_CANCELLED: f64 = 60.0;
const LONG_IF_REPEATED: f64 = 10.0;
/// However short a site makes `min_runtime`, a single run is measured against at least this.
const SHORTEST_UNIT: Seconds = Seconds(5.0);
/// Memory is steady if the run's second half took it no higher than this, beside the first half's peak.
const STEADY_GROWTH: f64 = 1.1;
const STEADY_SLACK: Bytes = Bytes::mib(16);

/// A run that was stopped from outside. A long and steady one still shows what its work holds.
#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub timed_out: bool,
    pub counts_alone: bool,
    pub counts_if_repeated: bool,
}

pub fn doubt(facts: &Facts<'_>) -> Option<Doubt> {
    let job = facts.job;
    if !job.state.has_ended() {
        Some(Doubt::Running)
    } else if facts.is_session {
        Some(Doubt::Session)
    } else if symptoms::ran_out_of_memory(facts) {
        Some(Doubt::OutOfMemory)
    } else if let Some(gap) = gap(facts) {
        Some(gap)
    } else if was_stopped(job) {
        Some(Doubt::Stopped)
    } else if job.state == JobState::Ended {
        Some(Doubt::EndUnknown)
    } else if job.state != JobState::Completed {
        Some(Doubt::Failed)
    } else if facts.is_too_short {
        Some(Doubt::TooShort)
    } else if symptoms::has_failed_step(job) {
        Some(Doubt::StepFailed)
    } else if job.shows_crash {
        Some(Doubt::Crashed)
    } else if symptoms::did_nothing(facts) {
        Some(Doubt::DidNothing)
    } else {
        None
    }
}

pub fn basis(facts: &Facts<'_>, doubt: Option<Doubt>) -> Basis {
    let hit_a_limit = facts.job.state == JobState::Timeout || doubt == Some(Doubt::OutOfMemory);
    let has_figures =
        facts.cpu.is_some_and(|cpu| cpu.complete) || facts.memory.is_some_and(|memory| memory.complete);
    if facts.job.lacks_elapsed && !hit_a_limit {
        Basis::LengthUnknown
    } else if facts.is_too_short && !hit_a_limit {
        Basis::TooShort
    } else if facts.is_session {
        Basis::Session
    } else if facts.job.state == JobState::Ended && !hit_a_limit {
        Basis::EndUnknown
    } else if facts.job.state != JobState::Completed
        || matches!(doubt, Some(Doubt::OutOfMemory | Doubt::StepFailed | Doubt::Crashed))
    {
        Basis::Unfinished
    } else if has_figures && gap(facts).is_none() {
        Basis::Whole
    } else {
        Basis::PartlyMeasured
    }
}

/// Returns why the figures may not cover the whole run.
fn gap(facts: &Facts<'_>) -> Option<Doubt> {
    let job = facts.job;
    // A job known from accounting alone is judged on that, but one whose sampling failed is not judged.
    let is_whole = job.nodes.iter().all(|node| node.is_complete() || node.report == NodeReport::Unsampled);
    let missed_messages = job.sampled_nodes().any(|(_, usage)| usage.unread_messages > 0);
    let rests_on_rows = job.sampled_nodes().next().is_none();
    let lacks_rows = job.accounting().is_some_and(|rows| rows.lacks_steps)
        || facts.cpu.as_ref().is_some_and(CpuTotal::is_suspect);
    if job.resized {
        Some(Doubt::Resized)
    } else if !is_whole || missed_messages || job.request().is_none() {
        Some(Doubt::PartlyWatched)
    } else if rests_on_rows && lacks_rows {
        Some(Doubt::RowsMissing)
    } else if job.lacks_elapsed {
        Some(Doubt::LengthUnknown)
    } else {
        None
    }
}

fn was_stopped(job: &Run) -> bool {
    use JobState::{Cancelled, Deadline, NodeFail, Preempted, Requeued, Timeout};
    matches!(job.state, Cancelled | Timeout | Preempted | Requeued | NodeFail | Deadline)
}

pub fn stop(facts: &Facts<'_>) -> Option<Stop> {
    let job = facts.job;
    if !was_stopped(job) {
        return None;
    }
    let timed_out = job.state == JobState::Timeout;
    let is_sampled = job.node_memories().any(|memory| memory.series.values().len() > 0);
    let is_steady = job.node_memories().all(is_steady) && !symptoms::did_nothing(facts);
    let was_working = facts.cpu.is_some_and(|cpu| cpu.cores >= WORKING_CORES)
        || facts.gpu_utilization() >= Some(facts.policy.busy_gpu);
    let is_stuck = symptoms::is_stuck(facts);

    let unit = facts.policy.min_runtime;
    let long = unit.max(SHORTEST_UNIT) * if timed_out { LONG_IF_TIMED_OUT } else { LONG_IF_CANCELLED };
    Some(Stop {
        timed_out,
        counts_alone: is_sampled && is_steady && was_working && !is_stuck && job.elapsed >= long,
        // Workers that are cancelled when their pool closes are often idle by then.
        counts_if_repeated: is_steady && !(timed_out && is_stuck) && job.elapsed >= unit * LONG_IF_REPEATED,
    })
}

fn is_steady(memory: &MemoryUsage) -> bool {
    let length = memory.series.step() * memory.series.values().len() as f64;
    let early = memory.series.peak_between(Seconds::ZERO, length / 2.0);
    let late = memory.series.peak_between(length / 2.0, length);
    late <= early.map(|early| early * STEADY_GROWTH + STEADY_SLACK.as_f64())
}
