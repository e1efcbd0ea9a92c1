//! The site's say over the advice: thresholds, rules turned off, its own sentences, and its own GPU types.

use std::collections::{BTreeMap, BTreeSet};

use super::rule::{Amount, Threshold};
use crate::model::{Bytes, PortalUrl, Seconds};

#[derive(Clone, Copy, Debug, Default)]
pub struct SiteGpu {
    pub memory: Option<Bytes>,
    pub tflops: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub min_runtime: Seconds,
    /// A smaller change is not worth the user's trouble.
    pub min_change: f64,
    /// No core is cut while a used GPU is less busy than this.
    pub busy_gpu: f64,
    pub off: BTreeSet<&'static str>,
    pub notes: BTreeMap<&'static str, String>,
    pub values: BTreeMap<(&'static str, &'static str), f64>,
    pub gpus: BTreeMap<String, SiteGpu>,
    pub portal: Option<PortalUrl>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            min_runtime: Seconds(60.0),
            min_change: 0.2,
            busy_gpu: 0.3,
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

    /// The site's value, in the threshold's own unit.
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

    pub fn is_on(&self, rule: &str) -> bool {
        !self.off.contains(rule)
    }

    pub fn note(&self, rule: &str) -> Option<&str> {
        self.notes.get(rule).map(String::as_str)
    }
}
