//! The settings that steer the advice.

use super::Setting;
use crate::advice::{Amount, Policy, RULES};

const MAX_NOTE_CHARS: usize = 240;

/// Sets one key, given as its path of tables. On an error nothing changes.
pub fn set(policy: &mut Policy, key: &[&str], value: &Setting) -> Result<(), String> {
    match key {
        ["min_runtime"] => policy.min_runtime = value.time("0s", "7d")?,
        ["min_change"] => policy.min_change = Some(value.number(0.05, 1.0)?),
        ["min_memory"] => policy.min_memory = value.size()?,
        ["busy_gpu"] => policy.busy_gpu = value.number(0.0, 1.0)?,
        ["portal_url"] => policy.portal = value.unless_empty()?.map(str::parse).transpose()?,
        ["rules", rule, key] => set_rule(policy, rule, key, value)?,
        // A MIG profile's name holds a dot, which TOML reads as two keys unless it is quoted.
        ["gpus", name @ .., key] if !name.is_empty() => {
            let name = name.join(".").to_ascii_lowercase();
            let mut gpu = policy.gpus.get(&name).copied().unwrap_or_default();
            match *key {
                "memory" => gpu.memory = Some(value.size()?),
                "tflops" => gpu.tflops = Some(value.number(0.1, 1e6)?),
                "fp64_tflops" => gpu.fp64_tflops = Some(value.number(0.001, 1e6)?),
                "gb_per_s" => gpu.gb_per_s = Some(value.number(1.0, 1e6)?),
                _ => return Err("a GPU type has only memory, tflops, fp64_tflops and gb_per_s".into()),
            }
            policy.gpus.insert(name, gpu);
        }
        _ => return Err("no such setting".into()),
    }
    Ok(())
}

fn set_rule(policy: &mut Policy, name: &str, key: &str, value: &Setting) -> Result<(), String> {
    let rule = RULES
        .iter()
        .find(|rule| rule.id.name() == name)
        .ok_or("no such rule; `rightsize explain` lists them")?;
    match key {
        "enabled" if value.flag()? => drop(policy.off.remove(&rule.id)),
        "enabled" => drop(policy.off.insert(rule.id)),
        "note" if value.text()?.chars().count() > MAX_NOTE_CHARS => {
            return Err(format!("longer than {MAX_NOTE_CHARS} characters"));
        }
        "note" => drop(policy.notes.insert(rule.id, value.text()?.trim().into())),
        _ => {
            let threshold = rule.thresholds.iter().find(|threshold| threshold.key == key);
            let threshold =
                threshold.ok_or_else(|| format!("no such setting; `rightsize explain {name}` lists them"))?;
            let number = match threshold.default {
                Amount::Share(_) => value.number(0.0, 1.0)?,
                Amount::Factor(_) => value.number(1.0, 100.0)?,
                Amount::Count(_) => value.number(0.0, 1e9)?,
                Amount::Seconds(_) => value.time("0s", "365d")?.0,
                Amount::Mib(_) => value.size()?.whole_mib() as f64,
            };
            policy.values.insert((rule.id, threshold.key), number);
        }
    }
    Ok(())
}
