//! One request that covers every task of an array, or every run of a workload.

use std::borrow::Borrow;
use std::collections::{HashMap, HashSet};

use super::case::GroupCase;
use super::decision::{Decision, Grounds, Shape};
use super::facts::Facts;
use super::figures::{self, Figure, Figures};
use super::findings::{self, Tally};
use super::need::Needs;
use super::option::NewOption;
use super::outcome::{Advice, Basis, Doubt, Finding};
use super::policy::Policy;
use super::shortlist::shortlist;
use super::sketch::{Sketch, StandIn};
use super::witness::{Company, Witness};
use super::workflow::{self, Sample, Subject};
use crate::model::{Inventory, JobId, JobState, Resource, Run, Seconds, Spread};

/// This many runs are evidence even if each is short.
pub(super) const MANY: u32 = 10;
/// The request of a larger group is decided by a shortlist of its runs.
const MAX_WITNESSES: usize = 2000;

/// A run that has started, as one of a group.
#[derive(Clone)]
pub struct Member<R> {
    pub run: R,
    /// The run stands for the script that the request is for. One that does not is only a floor.
    pub stands: bool,
    pub stand_in: StandIn,
}

impl<R> Member<R> {
    pub fn of(run: R) -> Self {
        Self { run, stands: true, stand_in: StandIn::ITSELF }
    }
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

/// A group's runs, in the order that they started. Each is fetched when it is needed, so that a large group stays small.
pub struct Members<'a, R> {
    pub count: usize,
    pub at: &'a dyn Fn(usize) -> Member<R>,
}

/// What is kept of every run of a group.
#[derive(Default)]
struct Survey {
    sketches: Vec<Sketch>,
    /// Only the runs of a rule or a process have these.
    samples: Vec<Sample>,
    /// These are kept only while there are few.
    witnesses: Vec<Witness>,
    /// These three are of the runs that have ended.
    ids: Vec<JobId>,
    figures: Vec<Figures>,
    failed: Vec<(JobId, JobState)>,
    runs: u32,
    elapsed: Seconds,
    has_whole_run: bool,
    /// How far the last run that was long enough to judge could be judged.
    last_long_run: Option<Basis>,
    tally: Tally,
    /// The findings of runs that a later one may have overcome, each with the run's position.
    of_doubtful_runs: Vec<(usize, Vec<Finding>)>,
}

impl<R: Borrow<Run>> Members<'_, R> {
    /// Returns the run that a group's request starts from: the last that ended, and that stands if any does.
    pub fn latest(&self) -> Option<(usize, Member<R>)> {
        let all = || (0..self.count).rev().map(|position| (position, (self.at)(position)));
        let ended = || all().filter(|(_, member)| member.run.borrow().state.has_ended());
        ended().find(|(_, member)| member.stands).or_else(|| ended().next())
    }
}

pub fn advise_group<R: Borrow<Run>>(
    members: &Members<'_, R>,
    unstarted: Unstarted,
    inventory: &Inventory,
    policy: &Policy,
) -> GroupAdvice {
    let Some((latest_position, latest)) = members.latest() else { return GroupAdvice::default() };
    let are_many = members.count >= MANY as usize
        || (0..members.count).map(|position| (members.at)(position).stand_in.runs).sum::<u32>() >= MANY;
    let witness_of = |member: &Member<R>, facts: &Facts<'_>| Witness {
        stands: member.stands,
        ..Witness::of(facts).standing_for(member.stand_in)
    };
    let mut survey = Survey::default();
    for member in (0..members.count).map(members.at) {
        let facts = facts_of(member.run.borrow(), are_many, inventory, policy);
        survey.add(&facts, &witness_of(&member, &facts));
    }
    let witness_at = |position: usize| {
        survey.witnesses.get(position).copied().unwrap_or_else(|| {
            let member = (members.at)(position);
            witness_of(&member, &facts_of(member.run.borrow(), are_many, inventory, policy))
        })
    };
    let latest = facts_of(latest.run.borrow(), are_many, inventory, policy);
    let reference = witness_at(latest_position);
    let decide_among = |positions: &[usize], unstarted| {
        let witnesses = witnesses_among(positions, latest_position, &survey.sketches, witness_at, policy);
        decide(&witnesses, &latest, &Company::of(&witnesses, reference.sketch.work, policy), unstarted)
    };
    let decision = decide_among(&(0..members.count).collect::<Vec<_>>(), unstarted);
    let outliers = figures::outliers(&survey.ids, &survey.figures);
    let is_whole_array = unstarted == Unstarted::None && survey.ids.len() == members.count;
    let request_of = |part: &[usize]| decide_among(part, Unstarted::None).passed.options().to_vec();
    // A tool numbers the tasks of its arrays itself, so they cannot be submitted in parts.
    let split = if is_whole_array && latest.job.tool().is_none() {
        split(&survey.ids, latest.job.id, &outliers, request_of)
    } else {
        None
    };
    GroupAdvice { outliers, split, ..survey.conclude(&latest, &reference, &decision) }
}

/// Returns the witnesses of the runs at `positions`: all of them, or of very many those that matter.
fn witnesses_among(
    positions: &[usize],
    latest: usize,
    sketches: &[Sketch],
    witness_at: impl Fn(usize) -> Witness,
    policy: &Policy,
) -> Vec<Witness> {
    if positions.len() <= MAX_WITNESSES {
        return positions.iter().map(|&position| witness_at(position)).collect();
    }
    let among: Vec<&Sketch> = positions.iter().map(|&position| &sketches[position]).collect();
    let reference = positions.binary_search(&latest).unwrap_or(positions.len() - 1);
    let listed = shortlist(&among, reference, policy);
    listed.iter().map(|kept| witness_at(positions[kept.position]).standing_for(kept.stand_in)).collect()
}

pub(super) fn facts_of<'a>(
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
    fn add(&mut self, facts: &Facts<'_>, witness: &Witness) {
        let run = facts.job;
        let position = self.sketches.len();
        if run.state.has_ended() {
            let findings = findings::of_run_alone(
                facts,
                &Witness { stands: true, ..witness.standing_for(StandIn::ITSELF) },
            );
            if witness.evidence.doubt.is_some() && !findings.is_empty() {
                self.of_doubtful_runs.push((position, findings));
            } else {
                self.tally.add(position, findings);
            }
            if !matches!(run.state, JobState::Completed | JobState::Ended) {
                self.failed.push((run.id, run.state));
            }
            self.ids.push(run.id);
            self.figures.push(Figures::of(facts));
            self.runs += witness.sketch.runs;
            self.elapsed += run.elapsed;
            self.has_whole_run |= witness.evidence.basis == Basis::Whole;
            if witness.evidence.basis != Basis::TooShort {
                self.last_long_run = Some(witness.evidence.basis);
            }
        }
        self.sketches.push(witness.sketch);
        self.samples.extend(Sample::of(facts, witness));
        if position < MAX_WITNESSES {
            self.witnesses.push(*witness);
        }
    }

    /// Counts the findings of the doubtful runs, but for those that were killed or stopped and have since got through.
    fn tally_doubtful_runs(&mut self, still_falls_short: bool) {
        let input_at = |position: usize| self.sketches[position].work.input;
        let doubted: HashSet<u64> =
            self.of_doubtful_runs.iter().map(|&(position, _)| input_at(position)).collect();
        let completed = (0..self.sketches.len()).filter(|&position| self.sketches[position].has_no_doubt());
        let last_completed: HashMap<u64, usize> = completed
            .map(|position| (input_at(position), position))
            .filter(|(input, _)| doubted.contains(input))
            .collect();
        for (position, findings) in std::mem::take(&mut self.of_doubtful_runs) {
            let is_overcome = self.sketches[position].was_cut_short()
                && last_completed.get(&input_at(position)) > Some(&position);
            if still_falls_short || !is_overcome {
                self.tally.add(position, findings);
            }
        }
    }

    fn conclude(mut self, latest: &Facts<'_>, reference: &Witness, decision: &Decision) -> GroupAdvice {
        self.tally_doubtful_runs(
            Resource::ALL.into_iter().any(|resource| decision.proposal.wishes_raise(resource)),
        );
        let spread = |figure: Figure| Spread::of(self.figures.iter().filter_map(figure));
        let elapsed = spread(Figures::SECONDS);
        let memory = spread(Figures::MEMORY);
        let findings = if self.ids.len() == 1 {
            findings::of_run(latest, reference, &decision.needs, &decision.proposal)
        } else {
            let (proposal, harm) = (&decision.proposal, decision.needs.harm);
            self.tally.of_group(&GroupCase { latest, proposal, harm, runs: self.ids.len(), elapsed, memory })
        };
        let basis = match reference.evidence.basis {
            _ if self.has_whole_run => Basis::Whole,
            Basis::TooShort => self.last_long_run.unwrap_or(Basis::TooShort),
            basis => basis,
        };
        let grounds = Grounds { basis, runs: self.runs, elapsed: self.elapsed };
        let mut advice = decision.advice(latest, grounds, findings);
        workflow::add_request(&mut advice, latest, decision, &self.samples, Subject::Group);
        GroupAdvice {
            advice,
            shape: decision.shape(latest),
            elapsed,
            cores: spread(Figures::CORES),
            memory,
            gpu_utilization: spread(Figures::GPU_UTILIZATION),
            figures: self.figures,
            failed: self.failed,
            ..GroupAdvice::default()
        }
    }
}

/// `ids` are those of all the group's runs, and `request_of` gives the request for the runs at some positions.
fn split(
    ids: &[JobId],
    latest: JobId,
    outliers: &[(JobId, Resource)],
    request_of: impl Fn(&[usize]) -> Vec<NewOption>,
) -> Option<[Split; 2]> {
    let (array, _) = latest.array?;
    if outliers.is_empty() || ids.iter().any(|id| id.submitted() != array) {
        return None;
    }
    let stands_out = |&position: &usize| outliers.binary_search_by_key(&ids[position], |&(id, _)| id).is_ok();
    let (outlying, rest): (Vec<usize>, Vec<usize>) = (0..ids.len()).partition(stands_out);
    let [rest, outlying] = [rest, outlying].map(|part| {
        let mut indices: Vec<u32> =
            part.iter().filter_map(|&position| Some(ids[position].array?.1)).collect();
        indices.sort_unstable();
        indices.dedup();
        Split { indices, next_request: request_of(&part) }
    });
    (rest.next_request != outlying.next_request).then_some([rest, outlying])
}
