//! What a rule is made of.

use super::{Case, Plan, Severity};

/// A rule's check, wording and documentation live together, a file each.
pub struct Rule {
    pub name: &'static str,
    pub detects: &'static str,
    pub why: &'static str,
    pub remedy: &'static str,
    pub thresholds: &'static [Threshold],
    /// Earlier rules that name the same cause better.
    pub(super) yields_to: &'static [&'static str],
    pub(super) check: fn(&Case<'_>) -> Option<Verdict>,
}

/// A number that a site can change, as `rules.RULE.KEY`.
pub struct Threshold {
    pub(super) rule: &'static str,
    pub key: &'static str,
    pub default: Amount,
    pub meaning: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// From 0 to 1.
    Share(f64),
    /// From 1 to 100.
    Factor(f64),
    Count(f64),
    Seconds(f64),
    Mib(f64),
}

impl Amount {
    pub(super) fn number(self) -> f64 {
        let (Self::Share(number)
        | Self::Factor(number)
        | Self::Count(number)
        | Self::Seconds(number)
        | Self::Mib(number)) = self;
        number
    }

    /// As it is written in the settings file.
    pub fn setting(self) -> String {
        match self {
            Self::Seconds(seconds) if seconds % 60.0 == 0.0 => format!("\"{}m\"", seconds / 60.0),
            Self::Seconds(seconds) => format!("\"{seconds}s\""),
            Self::Mib(mib) => format!("\"{mib}M\""),
            other => other.number().to_string(),
        }
    }
}

impl Threshold {
    pub(super) const fn new(
        rule: &'static str,
        key: &'static str,
        default: Amount,
        meaning: &'static str,
    ) -> Self {
        Self { rule, key, default, meaning }
    }
}

pub(super) struct Verdict {
    pub severity: Severity,
    pub message: String,
    /// In core-hours; it ranks the findings.
    pub cost: f64,
    pub change: Plan,
}

impl Verdict {
    pub fn new(severity: Severity, cost: f64, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), cost, change: Plan::default() }
    }

    pub fn asking(self, change: Plan) -> Self {
        Self { change, ..self }
    }
}
