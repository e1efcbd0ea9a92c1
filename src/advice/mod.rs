//! Pure functions from runs, the cluster's inventory and the site's policy to findings and one next request.
//!
//! | Stage | Modules | Question |
//! |---|---|---|
//! | Run | `script`, `facts`, `symptoms`, `gpu_effort` | What happened? |
//! | Evidence | `evidence`, `witness` | What does this run prove, and how much does it weigh beside the others? |
//! | Need | `need`, `margin`, `harm` | What does this work need? |
//! | Request | `request`, `stage_split` | How is that asked for here? |
//! | The gate | `gate` | May it be said? |
//! | Words | `rules`, `culprits`, `findings`, `workflow` | How is it told? |
//!
//! One run is a group of one, so every request takes the same path, in `decision`: that of `one_run`, of a `group`, and
//! of `foresight`. `sketch` and `shortlist` pick the runs that matter from a long history.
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
mod foresight;
mod gate;
mod gpu_catalog;
mod gpu_effort;
mod group;
mod harm;
mod layout;
mod margin;
mod need;
mod one_run;
mod option;
mod outcome;
mod policy;
mod preview;
mod request;
mod rule;
mod rules;
pub mod script;
mod shortlist;
mod sizes;
mod sketch;
mod stage_split;
mod symptoms;
#[cfg(test)]
mod tests;
mod threshold;
mod witness;
pub mod workflow;

pub use case::CORES_PER_GIB;
use case::CORES_PER_GPU;
pub use figures::{Figure, Figures};
pub use foresight::{Forecast, Track};
pub use group::{GroupAdvice, Member, Members, Unstarted, advise_group};
pub use harm::proof_of_harm;
pub use margin::InProgress;
pub use option::{NewOption, typed};
pub use outcome::{
    Advice, Basis, Doubt, Finding, Freed, HeldBack, Hold, JobPart, Risk, Severity, StageSplit,
};
pub use policy::Policy;
pub use preview::{Warning, preview};
pub use rule::Rule;
pub use rules::RULES;
pub use shortlist::{Listed, shortlist};
pub use sketch::{Sketch, StandIn, Work, hash};
pub use threshold::Amount;

use crate::model::{Inventory, JobState, RuleId, Run};
use facts::Facts;
use witness::Witness;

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
    advise_with(&[], job, inventory, policy)
}

/// Advises on a run in the light of `others` of its workload, which are in the order that they started. Among them are
/// its earlier legs, if it had been requeued.
pub fn advise_with(others: &[Member<Run>], job: &Run, inventory: &Inventory, policy: &Policy) -> Advice {
    one_run::advise(&Facts::of(job, inventory, policy), others)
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
    let Advice { basis, mut findings, portal_url, .. } = one_run::advise(&facts, &[]);
    findings.retain(|finding| finding.rule != RuleId::ExcessTime);
    Advice { basis, findings, portal_url, ..Advice::default() }
}
