//! The advice in one run's summary, in the light of the workload's other runs.
//!
//! The others can earn a tighter cut, or rule one out. They justify no cut that the run itself does not, and raise
//! nothing but to undo a cut: their owner may well have sized each for its own input.

use super::decision::{Decision, Grounds};
use super::facts::Facts;
use super::findings;
use super::group::{MANY, Member, facts_of};
use super::need::Needs;
use super::outcome::{Advice, Doubt, HeldBack, Hold};
use super::request::Proposal;
use super::stage_split;
use super::witness::{Company, Witness};
use super::workflow::{self, Sample, Subject};
use crate::model::{Resource, Run, Seconds, Tool};

/// `others` are in the order that they started.
pub fn advise(facts: &Facts<'_>, others: &[Member<Run>]) -> Advice {
    let Facts { job, inventory, policy, .. } = *facts;
    let witness = Witness::of(facts);
    let runs = 1 + others.iter().map(|other| other.stand_in.runs).sum::<u32>();
    let earlier = others.partition_point(|other| other.run.started_at <= job.started_at);
    let mut samples = Vec::new();
    let of_other = |(position, other): (usize, &Member<Run>)| {
        let is_leg = other.run.id == job.id && position < earlier;
        let other_facts = facts_of(&other.run, runs >= MANY, inventory, policy);
        let witness = Witness { may_raise: is_leg, ..Witness::of(&other_facts).standing_for(other.stand_in) };
        samples.extend(Sample::of(&other_facts, &witness));
        witness
    };
    let mut all: Vec<Witness> = others.iter().enumerate().map(of_other).collect();
    all.insert(earlier, witness);
    let own_sample = earlier.min(samples.len());
    if let Some(sample) = Sample::of(facts, &witness) {
        samples.insert(own_sample, sample);
    }
    let legs: Vec<Witness> = all.iter().copied().filter(|witness| witness.may_raise).collect();

    let needs_of =
        |witnesses: &[Witness]| Needs::of(witnesses, &Company::of(witnesses, witness.sketch.work, policy));
    let own_needs = needs_of(&legs);
    let has_history = all.len() > legs.len();
    let mut needs = if has_history { needs_of(&all) } else { own_needs };
    needs.share_objections_of(&own_needs);
    // A cluster's workers end together, so those that held more may not have been stored yet.
    if job.tool() == Some(Tool::Dask) && others.iter().all(|other| other.run.ended_at() > job.started_at) {
        needs.veto(Doubt::OtherWorkers);
    }
    let decision = Decision::of(facts, &needs);

    let findings = findings::of_run(facts, &witness, &decision.needs, &decision.proposal);
    let runs = if job.has_run() { runs } else { 0 };
    let grounds = Grounds { basis: witness.evidence.basis, runs, elapsed: job.elapsed };
    let mut advice = decision.advice(facts, grounds, findings);
    advice.portal_url = policy.portal.as_ref().and_then(|portal| portal.of(job));
    if has_history {
        advice.held_back.extend(ruled_out_by_others(&Proposal::of(facts, &own_needs), &decision));
        advice.held_back.sort_by_key(|held| held.resource);
    }
    if legs.len() == 1 && witness.evidence.doubt.is_none() && !facts.is_live && is_typical(&own_needs, &needs)
    {
        advice.stage_split = stage_split::offer(facts, &decision);
    }
    workflow::add_request(&mut advice, facts, &decision, &samples, Subject::Run(own_sample));
    advice
}

/// Returns the cuts that the run would have got alone, and that are gone with no other reason given.
fn ruled_out_by_others(alone: &Proposal, decision: &Decision) -> Vec<HeldBack> {
    let is_ruled_out = |&resource: &Resource| {
        alone.wishes_cut(resource)
            && decision.proposal.wish.number(resource).is_none()
            && decision.passed.held_back().iter().all(|held| held.resource != resource)
    };
    let held = |resource| HeldBack { resource, reason: Hold::Doubt(Doubt::LargerRun) };
    Resource::ALL.into_iter().filter(is_ruled_out).map(held).collect()
}

/// Whether the run's stages can stand for the workload's, since no other run was much larger or did badly after a cut.
fn is_typical(own: &Needs, all: &Needs) -> bool {
    const MUCH: f64 = 1.1;
    let was_harmed = [
        all.gpus.must_keep.map(|(_, doubt)| doubt),
        all.cores.must_keep.map(|(_, doubt)| doubt),
        all.memory.must_keep.map(|(_, doubt)| doubt),
    ];
    all.memory.seen <= own.memory.seen.map(|seen| seen * MUCH)
        && all.time.seen <= own.time.seen.map(|seen| seen * MUCH + Seconds::minutes(1.0))
        && !was_harmed.iter().any(|doubt| matches!(doubt, Some(Doubt::CutDidHarm(_))))
}
