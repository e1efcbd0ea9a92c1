//! How long a limit a run shows that it needs.

use super::{Enough, NOISE, Proof};
use crate::advice::facts::Facts;
use crate::advice::policy::Policy;
use crate::advice::symptoms;
use crate::advice::threshold::time::{GROWTH, HEADROOM, MIN_LIMIT};
use crate::model::{JobState, RuleId, Seconds};

pub fn proof(facts: &Facts<'_>) -> Proof<Seconds> {
    let job = facts.job;
    let needs_more =
        job.state == JobState::Timeout && facts.policy.is_on(RuleId::Timeout) && !symptoms::is_stuck(facts);
    let had = job.time_limit();
    // Slurm ends a job a little after its limit, and that overrun is not use.
    let without_overrun = |elapsed: Seconds| match had {
        Some(limit) if job.state == JobState::Timeout => elapsed.min(limit),
        _ => elapsed,
    };
    let too_little = if needs_more { had.or(job.known_elapsed()) } else { None };
    Proof {
        had,
        seen: job.known_elapsed().map(without_overrun),
        enough: (job.elapsed > Seconds::ZERO).then(|| enough(facts, job.elapsed)),
        must_keep: None,
        instead: too_little.map(|limit| round_up(limit * facts.get(&GROWTH))),
    }
}

/// Returns the limit that would do for one run of this length.
pub fn enough(facts: &Facts<'_>, length: Seconds) -> Enough<Seconds> {
    with_headroom(length, facts.policy.headroom(&HEADROOM), facts.policy)
}

pub fn with_headroom(length: Seconds, headroom: f64, policy: &Policy) -> Enough<Seconds> {
    Enough {
        amount: limit_for(length, headroom, policy),
        with_noise: limit_for(length * NOISE, headroom, policy),
    }
}

pub fn limit_for(length: Seconds, headroom: f64, policy: &Policy) -> Seconds {
    round_up((length * headroom).max(Seconds(policy.get(&MIN_LIMIT))).max(Seconds(1.0)))
}

/// Rounds up to 5 minutes, and from an hour on to 15.
pub fn round_up(time: Seconds) -> Seconds {
    time.round_up_to(Seconds::minutes(if time <= Seconds::minutes(60.0) { 5.0 } else { 15.0 }))
}
