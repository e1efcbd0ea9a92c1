use super::prelude::*;
use crate::advice::threshold::time::{BELOW, HEADROOM, MIN_LIMIT};

pub static RULE: Rule = Rule {
    id: RuleId::ExcessTime,
    detects: "The job finished in a small part of its time limit.",
    why: "Unused time is not charged, but a shorter job fits into gaps in the schedule and so starts \
        sooner.",
    remedy: "Use the next request, which allows 1.5 times the longest run. Runs that vary get more, and \
        no cut until there are eight.",
    thresholds: &[BELOW, HEADROOM, MIN_LIMIT],
    yields_to: &[],
    check: Check::Both(check, check_group),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !case.proposal.wishes_cut(Resource::Time) {
        return None;
    }
    let share = case.job.elapsed.share_of(case.job.time_limit()?)?;
    let message = format!("It finished in {} of its time limit.", percent(share));
    Some(Verdict::new(Severity::Tip, 0.0, message))
}

fn check_group(case: &GroupCase<'_>) -> Option<Verdict> {
    if !case.proposal.wishes_cut(Resource::Time) {
        return None;
    }
    let message = format!(
        "The longest run took {} of its limit of {}.",
        Seconds(case.elapsed?.most),
        case.proposal.now.time?
    );
    Some(Verdict::new(Severity::Tip, 0.0, message))
}
