//! One request that covers every task of an array, or every run of a workload.

use std::borrow::Borrow;

use super::case::GroupCase;
use super::decision::{Decision, Grounds, Shape};
use super::facts::Facts;
use super::figures::{self, Figure, Figures};
use super::findings::{self, Tally};
use super::need::Needs;
use super::option::NewOption;
use super::outcome::{Advice, Basis, Doubt, Finding};
use super::policy::Policy;
use super::witness::{Company, Witness};
use crate::model::{Inventory, JobId, JobState, Resource, Run, Spread};

/// This many runs are evidence even if each is short.
const MANY: usize = 10;

/// A run that has started, as one of a group.
#[derive(Clone)]
pub struct Member<R> {
    pub run: R,
    /// The run stands for the script that the request is for. One that does not is only a floor.
    pub stands: bool,
}

/// What is known of the runs that have not started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unstarted {
    None,
    /// Some of an array's tasks have yet to run, or never did, so nobody knows what they need.
    SomeTasks,
}

/// Part of an array, with a request of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub indices: Vec<u32>,
    pub next_request: Vec<NewOption>,
}

#[derive(Clone, Debug, Default)]
pub struct GroupAdvice {
    /// The request is relative to the latest run's.
    pub advice: Advice,
    pub shape: Shape,
    /// These four are the spread of each of the [`Figures`].
    pub elapsed: Option<Spread>,
    pub cores: Option<Spread>,
    pub memory: Option<Spread>,
    pub gpu_utilization: Option<Spread>,
    /// There is one for each run that has ended.
    pub figures: Vec<Figures>,
    /// The few runs that drive the whole request, and in what.
    pub outliers: Vec<(JobId, Resource)>,
    pub failed: Vec<(JobId, JobState)>,
    /// An array with outliers can be submitted in two parts: the rest, and the outliers.
    pub split: Option<[Split; 2]>,
}

/// What is kept of a group's runs, which are looked at one at a time to keep a large group small.
#[derive(Default)]
struct Survey {
    witnesses: Vec<Witness>,
    /// These two are of the runs that have ended.
    ids: Vec<JobId>,
    figures: Vec<Figures>,
    failed: Vec<(JobId, JobState)>,
    tally: Tally,
    /// The findings of runs that a later one may have overcome, each with the run's position.
    of_doubtful_runs: Vec<(usize, Vec<Finding>)>,
}

/// Returns the run that a group's request starts from: the last that ended, and that stands if any does.
pub fn latest_of<R: Borrow<Run>>(
    members: &(impl DoubleEndedIterator<Item = Member<R>> + ExactSizeIterator + Clone),
) -> Option<(usize, Member<R>)> {
    let ended =
        || members.clone().enumerate().rev().filter(|(_, member)| member.run.borrow().state.has_ended());
    ended().find(|(_, member)| member.stands).or_else(|| ended().next())
}

/// `members` are in the order that they started.
pub fn advise_group<R: Borrow<Run>>(
    members: impl DoubleEndedIterator<Item = Member<R>> + ExactSizeIterator + Clone,
    unstarted: Unstarted,
    inventory: &Inventory,
    policy: &Policy,
) -> GroupAdvice {
    let Some((latest_position, latest)) = latest_of(&members) else { return GroupAdvice::default() };
    let are_many = members.len() >= MANY;
    let mut survey = Survey::default();
    for member in members {
        survey.add(&facts_of(member.run.borrow(), are_many, inventory, policy), member.stands);
    }
    let latest = facts_of(latest.run.borrow(), are_many, inventory, policy);
    let reference = survey.witnesses[latest_position];
    survey.conclude(&latest, &reference, unstarted)
}

fn facts_of<'a>(
    run: &'a Run,
    is_one_of_many: bool,
    inventory: &'a Inventory,
    policy: &'a Policy,
) -> Facts<'a> {
    let mut facts = Facts::of(run, inventory, policy);
    facts.is_too_short &= !is_one_of_many;
    facts
}

fn decide(
    witnesses: &[Witness],
    latest: &Facts<'_>,
    company: &Company<'_>,
    unstarted: Unstarted,
) -> Decision {
    let mut needs = Needs::of(witnesses, company);
    if unstarted == Unstarted::SomeTasks {
        needs.veto(Doubt::UnfinishedTasks);
    }
    Decision::of(latest, &needs)
}

impl Survey {
    fn add(&mut self, facts: &Facts<'_>, stands: bool) {
        let run = facts.job;
        let mut witness = Witness::of(facts);
        let position = self.witnesses.len();
        if run.state.has_ended() {
            let findings = findings::of_run_alone(facts, &witness);
            if witness.evidence.doubt.is_some() && !findings.is_empty() {
                self.of_doubtful_runs.push((position, findings));
            } else {
                self.tally.add(position, findings);
            }
            if run.state != JobState::Completed {
                self.failed.push((run.id, run.state));
            }
            self.ids.push(run.id);
            self.figures.push(Figures::of(facts));
        }
        witness.stands = stands;
        self.witnesses.push(witness);
    }

    fn conclude(mut self, latest: &Facts<'_>, reference: &Witness, unstarted: Unstarted) -> GroupAdvice {
        let company = Company::of(&self.witnesses, reference);
        let decision = decide(&self.witnesses, latest, &company, unstarted);
        let spread = |figure: Figure| Spread::of(self.figures.iter().filter_map(figure));
        let elapsed = spread(Figures::SECONDS);
        let memory = spread(Figures::MEMORY);

        let findings = if self.ids.len() == 1 {
            findings::of_run(latest, reference, &decision.needs, &decision.proposal)
        } else {
            let still_falls_short =
                Resource::ALL.into_iter().any(|resource| decision.proposal.wishes_raise(resource));
            for (position, findings) in self.of_doubtful_runs {
                if still_falls_short || !company.was_overcome(position, &self.witnesses[position]) {
                    self.tally.add(position, findings);
                }
            }
            self.tally.of_group(&GroupCase {
                latest,
                proposal: &decision.proposal,
                runs: self.ids.len(),
                elapsed,
                memory,
            })
        };
        let ended = || self.witnesses.iter().filter(|witness| witness.evidence.doubt != Some(Doubt::Running));
        let has_whole_run = ended().any(|witness| witness.evidence.basis == Basis::Whole);
        let grounds = Grounds {
            basis: if has_whole_run { Basis::Whole } else { reference.evidence.basis },
            runs: self.ids.len() as u32,
            elapsed: ended().map(|witness| witness.elapsed).sum(),
        };
        let outliers = figures::outliers(&self.ids, &self.figures);
        let is_whole_array = unstarted == Unstarted::None && self.ids.len() == self.witnesses.len();
        GroupAdvice {
            advice: decision.advice(latest, grounds, findings),
            shape: decision.shape(latest),
            elapsed,
            cores: spread(Figures::CORES),
            memory,
            gpu_utilization: spread(Figures::GPU_UTILIZATION),
            split: if is_whole_array { split(&self.witnesses, latest, reference, &outliers) } else { None },
            figures: self.figures,
            outliers,
            failed: self.failed,
        }
    }
}

fn split(
    witnesses: &[Witness],
    latest: &Facts<'_>,
    reference: &Witness,
    outliers: &[(JobId, Resource)],
) -> Option<[Split; 2]> {
    let (array, _) = latest.job.id.array?;
    if outliers.is_empty() || witnesses.iter().any(|witness| witness.id.submitted() != array) {
        return None;
    }
    let stands_out = |witness: &&Witness| outliers.binary_search_by_key(&witness.id, |&(id, _)| id).is_ok();
    let (outlying, rest): (Vec<Witness>, Vec<Witness>) = witnesses.iter().partition(stands_out);
    let [rest, outlying] = [rest, outlying].map(|part| {
        let mut indices: Vec<u32> = part.iter().filter_map(|witness| Some(witness.id.array?.1)).collect();
        indices.sort_unstable();
        indices.dedup();
        let decision = decide(&part, latest, &Company::of(&part, reference), Unstarted::None);
        Split { indices, next_request: decision.passed.options().to_vec() }
    });
    (rest.next_request != outlying.next_request).then_some([rest, outlying])
}
