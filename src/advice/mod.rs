//! Pure functions from runs, the cluster's inventory and the site's policy to findings and one next request.
//!
//! | Stage | Modules | Question |
//! |---|---|---|
//! | Run | `script`, `facts`, `symptoms`, `gpu_effort` | What happened? |
//! | Evidence | `evidence`, `witness` | What does this run prove, and how much does it weigh beside the others? |
//! | Need | `need` | What does this work need? |
//! | Request | `request`, `stage_split` | How is that asked for here? |
//! | The gate | `gate` | May it be said? |
//! | Words | `rules`, `culprits`, `findings` | How is it told? |
//!
//! One run is a group of one, so every request takes the same path, in `decision`.
#![forbid(unsafe_code)]

mod case;
pub mod crash;
mod culprits;
mod decision;
mod evidence;
mod facts;
mod figures;
mod findings;
mod fit;
mod gate;
mod gpu_catalog;
mod gpu_effort;
mod group;
mod layout;
mod need;
mod option;
mod outcome;
mod policy;
mod request;
mod rule;
mod rules;
pub mod script;
mod sizes;
mod stage_split;
mod symptoms;
#[cfg(test)]
mod tests;
mod threshold;
mod witness;

pub use case::{CORES_PER_GIB, CORES_PER_GPU};
pub use decision::Shape;
pub use figures::{Figure, Figures};
pub use group::{GroupAdvice, Member, Unstarted, advise_group, latest_of};
pub use option::{NewOption, typed};
pub use outcome::{Advice, Basis, Doubt, Finding, Freed, HeldBack, Hold, JobPart, Severity, StageSplit};
pub use policy::Policy;
pub use rule::Rule;
pub use rules::RULES;
pub use threshold::Amount;

use crate::model::{Inventory, JobState, RuleId, Run};
use decision::{Decision, Grounds};
use facts::Facts;
use need::Needs;
use witness::{Company, Witness};

/// A run and its advice.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    pub job: Run,
    pub advice: Advice,
}

impl Assessment {
    pub fn of(job: Run, inventory: &Inventory, policy: &Policy) -> Self {
        Self { advice: advise(&job, inventory, policy), job }
    }
}

pub fn advise(job: &Run, inventory: &Inventory, policy: &Policy) -> Advice {
    advise_after(&[], job, inventory, policy)
}

/// Advises on a job that had been requeued. Its `earlier_legs` are in the order that they started.
pub fn advise_after(earlier_legs: &[Run], job: &Run, inventory: &Inventory, policy: &Policy) -> Advice {
    advise_on(&Facts::of(job, inventory, policy), earlier_legs)
}

fn advise_on(facts: &Facts<'_>, earlier_legs: &[Run]) -> Advice {
    let Facts { job, inventory, policy, .. } = *facts;
    let witness = Witness::of(facts);
    let earlier = earlier_legs.iter().map(|leg| Witness::of(&Facts::of(leg, inventory, policy)));
    let witnesses: Vec<Witness> = earlier.chain([witness]).collect();
    let decision = Decision::of(facts, &Needs::of(&witnesses, &Company::of(&witnesses, &witness)));

    let findings = findings::of_run(facts, &witness, &decision.needs, &decision.proposal);
    let runs = if job.has_run() { witnesses.len() as u32 } else { 0 };
    let grounds = Grounds { basis: witness.evidence.basis, runs, elapsed: job.elapsed };
    let portal_url = policy.portal.as_ref().and_then(|portal| portal.of(job));
    let is_whole = witnesses.len() == 1 && witness.evidence.doubt.is_none() && !facts.is_live;
    let stage_split = if is_whole { stage_split::offer(facts, &decision) } else { None };
    Advice { stage_split, portal_url, ..decision.advice(facts, grounds, findings) }
}

/// Returns only the findings, for a list of jobs that has no room for their requests.
pub fn findings(job: &Run, inventory: &Inventory, policy: &Policy) -> Vec<Finding> {
    let facts = Facts::of(job, inventory, policy);
    findings::of_run_alone(&facts, &Witness::of(&facts))
}

/// Whether a part of the run's request waits for limits that `inventory` lacks.
pub fn waits_for_limits(job: &Run, inventory: &Inventory, policy: &Policy) -> bool {
    advise(job, inventory, policy).held_back.iter().any(|held| held.reason == Hold::LimitsUnread)
}

/// Returns what would be found if a running job ended now. What it has yet to do is unknown, so there is no request.
pub fn advise_so_far(job: &Run, policy: &Policy) -> Advice {
    let ended = Run { state: JobState::Completed, ..job.clone() };
    let inventory = Inventory::default();
    let mut facts = Facts::of(&ended, &inventory, policy);
    facts.is_live = true;
    let Advice { basis, mut findings, portal_url, .. } = advise_on(&facts, &[]);
    findings.retain(|finding| finding.rule != RuleId::ExcessTime);
    Advice { basis, findings, portal_url, ..Advice::default() }
}
