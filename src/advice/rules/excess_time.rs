use super::prelude::*;
use crate::advice::next_request::round_time;

const NAME: &str = "excess-time";
const BELOW: Threshold =
    Threshold::new(NAME, "below", Share(0.5), "Fires when the run took under this share of its limit");
const HEADROOM: Threshold =
    Threshold::new(NAME, "headroom", Factor(1.5), "The request is this many times the run");
const MIN_LIMIT: Threshold = Threshold::new(NAME, "min_limit", Time(600.0), "and never less than this");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The job finished in a small part of its time limit.",
    why: "Unused time is not charged, but a shorter job fits into gaps in the schedule and so starts \
        sooner.",
    remedy: "Use the next request, which allows 1.5 times this run's length.",
    thresholds: &[BELOW, HEADROOM, MIN_LIMIT],
    yields_to: &[],
    check,
};

/// A cut is proposed only if it would still be worthwhile after a slightly longer run, so that it is proposed once.
const NOISE: f64 = 1.1;

pub fn need(case: &Case<'_>, elapsed: Seconds) -> Seconds {
    round_time((elapsed * case.get(&HEADROOM)).max(Seconds(case.get(&MIN_LIMIT))).max(Seconds(1.0)))
}

fn check(case: &Case<'_>) -> Option<Verdict> {
    let elapsed = case.job.elapsed;
    let limit = case.job.time_limit()?;
    let share = elapsed.share_of(limit).filter(|&share| share < case.get(&BELOW))?;
    if !case.can_cut() || !case.is_worthwhile_cut(limit.0, need(case, elapsed * NOISE).0) {
        return None;
    }
    let message =
        format!("It finished in {} of its time limit. A shorter limit starts sooner.", percent(share));
    Some(
        Verdict::new(Severity::Tip, 0.0, message)
            .asking(Plan { time: Some(need(case, elapsed)), ..Plan::default() }),
    )
}
