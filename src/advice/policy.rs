//! The site's say over the advice: thresholds, rules turned off, its own sentences, and its own GPU types.

use std::collections::{BTreeMap, BTreeSet};

use super::RULES;
use super::portal::PortalUrl;
use super::rule::{Amount, Threshold};
use crate::usage::{Bytes, Seconds};

const MAX_NOTE_CHARS: usize = 240;

/// A value from the settings, before its key gives it a type.
#[derive(Clone, Debug)]
pub enum Setting {
    One(String),
    Many(Vec<String>),
}

impl Setting {
    pub fn text(&self) -> Result<&str, String> {
        match self {
            Self::One(text) => Ok(text),
            Self::Many(_) => Err("expected one value, not a list".into()),
        }
    }

    pub fn unless_empty(&self) -> Result<Option<&str>, String> {
        Ok(Some(self.text()?).filter(|text| !text.is_empty()))
    }

    pub fn list(&self) -> Vec<String> {
        match self {
            Self::One(text) => {
                text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
            }
            Self::Many(items) => items.clone(),
        }
    }

    pub fn flag(&self) -> Result<bool, String> {
        let text = self.text()?;
        text.to_ascii_lowercase().parse().map_err(|_| format!("{text:?} is not true or false"))
    }

    pub fn size(&self) -> Result<Bytes, String> {
        let text = self.text()?;
        Bytes::parse(text).ok_or_else(|| format!("{text:?} is not a size such as \"500M\" or \"2G\""))
    }

    pub fn time(&self, low: &str, high: &str) -> Result<Seconds, String> {
        Seconds::parse_between(self.text()?, low, high)
    }

    fn number(&self, low: f64, high: f64) -> Result<f64, String> {
        let text = self.text()?;
        text.parse()
            .ok()
            .filter(|number| (low..=high).contains(number))
            .ok_or_else(|| format!("{text:?} is not a number from {low} to {high}"))
    }
}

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
