//! Pure functions from usage, the cluster's inventory and the site's policy to findings and one next request.
//!
//! The rules run in a fixed order, GPUs first, and each may settle one part of the [`Plan`], which later rules
//! can see. The plan is then spelled out as options, the way the user spelled the last request.
#![forbid(unsafe_code)]

mod case;
mod cores;
mod gpu_catalog;
mod group;
mod layout;
mod next_request;
mod policy;
mod rule;
mod rules;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

pub use case::{CORES_PER_GIB, CORES_PER_GPU};
pub use group::{Figure, Figures, GroupAdvice, Shape, advise_group};
pub use policy::Policy;
pub use rule::{Amount, Rule};
pub use rules::RULES;

use crate::model::{Inventory, JobState, Run};
use case::Case;
use next_request::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Tip,
    Waste,
    Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    pub severity: Severity,
    pub message: String,
}

/// How far a run could be judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// It completed, and was measured throughout: the only ground for a cut.
    Whole,
    TooShort,
    Unfinished,
    #[default]
    #[serde(other)]
    PartlyMeasured,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Advice {
    pub basis: Basis,
    /// The costliest first.
    pub findings: Vec<Finding>,
    /// Only the options that change.
    pub next_request: Vec<String>,
    pub freed_gpu_hours: f64,
    pub freed_core_hours: f64,
    /// The site's own page for the run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub portal_url: Option<String>,
}

/// A run and its advice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    let mut case = Case::new(job, inventory, policy, false);
    let findings = case.judge();
    let portal_url = policy.portal.as_ref().and_then(|portal| portal.of(job));
    Advice { portal_url, ..next_request::advice(&case, &case.plan, findings) }
}

/// For a list of jobs, which has no room for their requests.
pub fn findings(job: &Run, inventory: &Inventory, policy: &Policy) -> Vec<Finding> {
    Case::new(job, inventory, policy, false).judge()
}

/// What would be found if a running job ended now. What it has yet to do is unknown, so there is no request.
pub fn advise_so_far(job: &Run, policy: &Policy) -> Advice {
    let ended = Run { state: JobState::Completed, ..job.clone() };
    let Advice { basis, mut findings, portal_url, .. } = advise(&ended, &Inventory::default(), policy);
    findings.retain(|finding| finding.rule != rules::excess_time::RULE.name);
    Advice { basis, findings, portal_url, ..Advice::default() }
}
