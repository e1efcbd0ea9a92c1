//! The site's say over the advice: thresholds, rules turned off, its own sentences, and its own GPU types.

use std::collections::{BTreeMap, BTreeSet};

use super::portal::PortalUrl;
use super::rule::{Amount, Threshold};
use super::{RULES, Setting};
use crate::usage::{Bytes, Seconds};

const MAX_NOTE_CHARS: usize = 240;

#[derive(Clone, Copy, Debug, Default)]
pub struct SiteGpu {
    pub memory: Option<Bytes>,
    pub tflops: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub min_runtime: Seconds,
    /// A smaller change is not worth the user's trouble.
    pub(super) min_change: f64,
    /// No core is cut while a used GPU is less busy than this.
    pub(super) busy_gpu: f64,
    pub(super) off: BTreeSet<&'static str>,
    pub(super) notes: BTreeMap<&'static str, String>,
    values: BTreeMap<(&'static str, &'static str), f64>,
    pub(super) gpus: BTreeMap<String, SiteGpu>,
    pub(super) portal: Option<PortalUrl>,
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

    /// Sets one key, given as its path of tables. On an error nothing changes.
    pub fn set(&mut self, key: &[&str], value: &Setting) -> Result<(), String> {
        match key {
            ["min_runtime"] => self.min_runtime = value.time("0s", "7d")?,
            ["min_change"] => self.min_change = value.number(0.05, 1.0)?,
            ["busy_gpu"] => self.busy_gpu = value.number(0.0, 1.0)?,
            ["portal_url"] => self.portal = value.unless_empty()?.map(str::parse).transpose()?,
            ["rules", rule, key] => self.set_rule(rule, key, value)?,
            // A MIG profile's name holds a dot, which TOML reads as two keys unless it is quoted.
            ["gpus", name @ .., key] if !name.is_empty() => {
                let name = name.join(".").to_ascii_lowercase();
                let mut gpu = self.gpus.get(&name).copied().unwrap_or_default();
                match *key {
                    "memory" => gpu.memory = Some(value.size()?),
                    "tflops" => gpu.tflops = Some(value.number(0.1, 1e6)?),
                    _ => return Err("a GPU type has only memory and tflops".into()),
                }
                self.gpus.insert(name, gpu);
            }
            _ => return Err("no such setting".into()),
        }
        Ok(())
    }

    fn set_rule(&mut self, name: &str, key: &str, value: &Setting) -> Result<(), String> {
        let rule = RULES
            .iter()
            .find(|rule| rule.name == name)
            .ok_or("no such rule; `rightsize explain` lists them")?;
        match key {
            "enabled" if value.flag()? => drop(self.off.remove(rule.name)),
            "enabled" => drop(self.off.insert(rule.name)),
            "note" if value.text()?.chars().count() > MAX_NOTE_CHARS => {
                return Err(format!("longer than {MAX_NOTE_CHARS} characters"));
            }
            "note" => drop(self.notes.insert(rule.name, value.text()?.trim().into())),
            _ => {
                let threshold = rule.thresholds.iter().find(|threshold| threshold.key == key);
                let threshold = threshold
                    .ok_or_else(|| format!("no such setting; `rightsize explain {name}` lists them"))?;
                let number = match threshold.default {
                    Amount::Share(_) => value.number(0.0, 1.0)?,
                    Amount::Factor(_) => value.number(1.0, 100.0)?,
                    Amount::Count(_) => value.number(0.0, 1e9)?,
                    Amount::Seconds(_) => value.time("0s", "365d")?.0,
                    Amount::Mib(_) => value.size()?.whole_mib() as f64,
                };
                self.values.insert((rule.name, threshold.key), number);
            }
        }
        Ok(())
    }
}
