//! Runs the rules, and decides which of their findings a run or a group is told of.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::case::{Case, GroupCase};
use super::facts::{self, Facts};
use super::need::Needs;
use super::outcome::{Basis, Finding, Severity};
use super::request::Proposal;
use super::rules::RULES;
use super::witness::{Company, Witness};
use crate::model::RuleId;

/// The other rules judge a request or a program, and a person at a prompt is neither.
const FOR_SESSIONS: [RuleId; 8] = [
    RuleId::GpuUnhealthy,
    RuleId::IdleSession,
    RuleId::MemoryGrowing,
    RuleId::MemoryThrashing,
    RuleId::MemoryTight,
    RuleId::OutOfMemory,
    RuleId::UnusedGpu,
    RuleId::UnusedNodes,
];

/// Returns the findings of a run that is taken alone.
pub fn of_run_alone(facts: &Facts<'_>, witness: &Witness) -> Vec<Finding> {
    let alone = std::slice::from_ref(witness);
    let needs = Needs::of(alone, &Company::of(alone, witness.sketch.work, facts.policy));
    of_run(facts, witness, &needs, &Proposal::of(facts, &needs))
}

/// Returns a run's findings: problems first, and then by cost.
pub fn of_run(facts: &Facts<'_>, witness: &Witness, needs: &Needs, proposal: &Proposal) -> Vec<Finding> {
    let evidence = &witness.evidence;
    let is_telling = needs.is_proven() || (evidence.doubt.is_none() && evidence.basis == Basis::Whole);
    let mut case =
        Case { facts, proposal, basis: evidence.basis, is_telling, harm: needs.harm, fired: Vec::new() };
    let is_short = facts::is_short(facts.job, facts.policy);
    let mut found = Vec::new();
    for rule in RULES.iter().filter(|rule| facts.job.has_run() && facts.policy.is_on(rule.id)) {
        let is_heard = !is_short
            || case.basis == Basis::Whole
            || matches!(rule.id, RuleId::CutDidHarm | RuleId::OutOfMemory | RuleId::Timeout);
        let is_for_batch_jobs = facts.is_session && !FOR_SESSIONS.contains(&rule.id);
        if !is_heard || is_for_batch_jobs || rule.yields_to.iter().any(|other| case.fired.contains(other)) {
            continue;
        }
        let Some(verdict) = rule.check.of_run().and_then(|check| check(&case)) else { continue };
        case.fired.push(rule.id);
        found.push((verdict.cost, facts.policy.finding(rule.id, verdict.severity, verdict.message)));
    }
    let is_problem = |finding: &Finding| finding.severity == Severity::Problem;
    found
        .sort_by(|(cost_a, a), (cost_b, b)| is_problem(b).cmp(&is_problem(a)).then(cost_b.total_cmp(cost_a)));
    found.into_iter().map(|(_, finding)| finding).collect()
}

/// Counts how many of a group's runs had each finding, and keeps the latest wording.
#[derive(Default)]
pub struct Tally(BTreeMap<RuleId, Count>);

struct Count {
    runs: usize,
    /// The position in the group of the run that `latest` is from.
    position: usize,
    latest: Finding,
}

impl Tally {
    pub fn add(&mut self, position: usize, findings: Vec<Finding>) {
        for finding in findings {
            let count = self.0.entry(finding.rule).or_insert_with(|| Count {
                runs: 0,
                position,
                latest: finding.clone(),
            });
            count.runs += 1;
            if position > count.position {
                count.position = position;
                count.latest = finding;
            }
        }
    }

    /// A problem is named however few runs had it. Any other finding must be true of most.
    pub fn of_group(mut self, case: &GroupCase<'_>) -> Vec<Finding> {
        let policy = case.latest.policy;
        let mut found = Vec::new();
        for rule in RULES.iter().filter(|rule| policy.is_on(rule.id)) {
            if let Some(check) = rule.check.of_group() {
                found.extend(
                    check(case).map(|verdict| {
                        (case.runs, policy.finding(rule.id, verdict.severity, verdict.message))
                    }),
                );
            } else if let Some(Count { runs, latest, .. }) = self.0.remove(&rule.id)
                && (latest.severity == Severity::Problem || runs * 2 > case.runs)
            {
                let message = format!("{}{}", latest.message, how_often(runs, case.runs));
                found.push((runs, Finding { message, ..latest }));
            }
        }
        found.sort_by_key(|(runs, finding)| (Reverse((finding.severity, *runs)), finding.rule));
        found.into_iter().map(|(_, finding)| finding).collect()
    }
}

/// Returns the sentence, led by a space, that turns the finding of one run into that of a group.
fn how_often(runs: usize, all: usize) -> String {
    match runs {
        _ if all == 1 => String::new(),
        1 => format!(" This was 1 of {all} runs."),
        _ if runs == all => format!(" This was the latest run, and all {all} were like it."),
        _ => format!(" This was the latest of {runs} such runs, out of {all}."),
    }
}
