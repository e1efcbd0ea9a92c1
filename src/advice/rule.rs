//! What a rule is made of. A rule puts a symptom into words; it has no say over the request.

use super::case::{Case, GroupCase};
use super::outcome::Severity;
use super::threshold::Threshold;
use crate::model::RuleId;

/// A rule's check, wording and documentation live together, a file each.
pub struct Rule {
    pub id: RuleId,
    pub detects: &'static str,
    pub why: &'static str,
    pub remedy: &'static str,
    pub thresholds: &'static [Threshold],
    /// These earlier rules name the same cause better, so this one is silent if any of them fired.
    pub(super) yields_to: &'static [RuleId],
    pub(super) check: Check,
}

type RunCheck = fn(&Case<'_>) -> Option<Verdict>;
type GroupCheck = fn(&GroupCase<'_>) -> Option<Verdict>;

#[derive(Clone, Copy)]
pub(super) enum Check {
    /// It looks at one run. A group gets the finding if it is a problem, or if most of its runs have it.
    Run(RunCheck),
    /// Only several runs together can show it.
    Group(GroupCheck),
    /// It has one wording for a run, and another for a group.
    Both(RunCheck, GroupCheck),
}

impl Check {
    pub fn of_run(self) -> Option<RunCheck> {
        match self {
            Self::Run(check) | Self::Both(check, _) => Some(check),
            Self::Group(_) => None,
        }
    }

    pub fn of_group(self) -> Option<GroupCheck> {
        match self {
            Self::Group(check) | Self::Both(_, check) => Some(check),
            Self::Run(_) => None,
        }
    }
}

pub(super) struct Verdict {
    pub severity: Severity,
    pub message: String,
    /// The cost, in core-hours, ranks the findings.
    pub cost: f64,
}

impl Verdict {
    pub fn new(severity: Severity, cost: f64, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), cost }
    }
}
