//! The site's say over the advice: thresholds, rules turned off, its own sentences, and its own GPU types.

use std::collections::{BTreeMap, BTreeSet};

use super::outcome::{Finding, Severity};
use super::threshold::{Amount, Threshold};
use crate::model::{Bytes, PortalUrl, RuleId, Seconds};

/// This is the smallest cut unless the site sets another, or many runs earn a smaller one.
const MIN_CHANGE: f64 = 0.2;

#[derive(Clone, Copy, Debug, Default)]
pub struct SiteGpu {
    pub memory: Option<Bytes>,
    pub tflops: Option<f64>,
    pub fp64_tflops: Option<f64>,
    pub gb_per_s: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub min_runtime: Seconds,
    /// A smaller change is not worth the user's trouble. It is `None` unless the site has set it.
    pub min_change: Option<f64>,
    /// The user's `--headroom`: memory and time get at least this many times the most that was used.
    pub asked_headroom: Option<f64>,
    /// Accounting's memory figures are taken at their word, as a replay must.
    pub takes_figures_as_exact: bool,
    /// No core is cut while a used GPU is less busy than this.
    pub busy_gpu: f64,
    /// No cut leaves a node less memory than this.
    pub min_memory: Bytes,
    pub off: BTreeSet<RuleId>,
    pub notes: BTreeMap<RuleId, String>,
    pub values: BTreeMap<(RuleId, &'static str), f64>,
    pub gpus: BTreeMap<String, SiteGpu>,
    pub portal: Option<PortalUrl>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            min_runtime: Seconds(60.0),
            min_change: None,
            asked_headroom: None,
            takes_figures_as_exact: false,
            busy_gpu: 0.3,
            min_memory: Bytes::mib(500),
            off: BTreeSet::new(),
            notes: BTreeMap::new(),
            values: BTreeMap::new(),
            gpus: BTreeMap::new(),
            portal: None,
        }
    }
}

impl Policy {
    pub(super) fn get(&self, threshold: &Threshold) -> f64 {
        self.values.get(&(threshold.rule, threshold.key)).copied().unwrap_or(threshold.default.number())
    }

    pub(super) fn has_set(&self, threshold: &Threshold) -> bool {
        self.values.contains_key(&(threshold.rule, threshold.key))
    }

    /// Returns the site's value, in the threshold's own unit.
    pub fn amount(&self, threshold: &Threshold) -> Amount {
        let number = self.get(threshold);
        match threshold.default {
            Amount::Share(_) => Amount::Share(number),
            Amount::Factor(_) => Amount::Factor(number),
            Amount::Count(_) => Amount::Count(number),
            Amount::Seconds(_) => Amount::Seconds(number),
            Amount::Mib(_) => Amount::Mib(number),
        }
    }

    pub fn is_on(&self, rule: RuleId) -> bool {
        !self.off.contains(&rule)
    }

    pub fn note(&self, rule: RuleId) -> Option<&str> {
        self.notes.get(&rule).map(String::as_str)
    }

    /// Returns the headroom of one run.
    pub(super) fn headroom(&self, threshold: &Threshold) -> f64 {
        self.get(threshold).max(self.least_headroom(threshold))
    }

    /// Returns the headroom that the site or the user insists on, whatever the runs have earned.
    pub(super) fn least_headroom(&self, threshold: &Threshold) -> f64 {
        let of_site = if self.has_set(threshold) { self.get(threshold) } else { 1.0 };
        of_site.max(self.asked_headroom.unwrap_or(1.0))
    }

    pub(super) fn min_change(&self) -> f64 {
        self.min_change.unwrap_or(MIN_CHANGE)
    }

    pub(super) fn is_worthwhile_cut(&self, from: f64, to: f64) -> bool {
        self.is_cut_of(MIN_CHANGE, from, to)
    }

    /// Whether the cut is at least the site's `min_change`, or `share` if the site has set none.
    pub(super) fn is_cut_of(&self, share: f64, from: f64, to: f64) -> bool {
        const ROUNDING: f64 = 1e-9;
        to <= from * (1.0 - self.min_change.unwrap_or(share)) + ROUNDING
    }

    /// Returns a finding that ends with the site's own note for its rule.
    pub(super) fn finding(&self, rule: RuleId, severity: Severity, message: String) -> Finding {
        let message = self.note(rule).map(|note| format!("{message} {note}")).unwrap_or(message);
        Finding { rule, severity, message }
    }
}
