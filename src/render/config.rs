//! Groups' requests in the forms that other tools read. Names are quoted as each form needs.

use std::fmt::Write;

use super::group::EDITED;
use super::page::clean;
use super::verdict::held_back;
use crate::advice::Shape;
use crate::history::{Group, GroupKind};
use crate::model::{Bytes, Seconds};
use crate::words::count;

fn with_advice(groups: &[Group]) -> impl Iterator<Item = &Group> {
    groups.iter().filter(|group| group.latest.is_some())
}

pub fn sbatch(groups: &[Group]) -> String {
    let block = |group: &Group| {
        let advice = &group.advice.advice;
        let options = advice.options();
        let notes = held_back(advice)
            .into_iter()
            .chain(group.was_edited.then(|| EDITED.into()))
            .map(|note| format!("# {}\n", clean(note)));
        let lines: Vec<String> =
            options.iter().map(|option| format!("#SBATCH {}\n", clean(option))).chain(notes).collect();
        let verdict = if options.is_empty() { ": nothing to change" } else { "" };
        format!(
            "# {} {} ({}){verdict}\n{}",
            group.kind.name(),
            clean(&group.name),
            count(group.runs(), "run"),
            lines.concat()
        )
    };
    with_advice(groups).map(block).collect::<Vec<_>>().join("\n")
}

fn minutes(time: Seconds) -> u64 {
    (time.0 / 60.0).ceil() as u64
}

/// A tool's settings go by name alone, so two workflows' rules of one name get sizes that hold for both.
fn shapes(groups: &[Group], kind: GroupKind) -> Vec<(&str, Shape)> {
    let mut shapes: Vec<(&str, Shape)> = Vec::new();
    for group in with_advice(groups).filter(|group| group.kind == kind) {
        match shapes.iter_mut().find(|(name, _)| *name == group.name) {
            Some((_, shape)) => *shape = shape.covering(group.advice.shape),
            None => shapes.push((&group.name, group.advice.shape)),
        }
    }
    shapes
}

/// A profile's `config.yaml`.
pub fn snakemake(groups: &[Group]) -> String {
    let mut threads = String::new();
    let mut resources = String::new();
    for (name, shape) in shapes(groups, GroupKind::SnakemakeRule) {
        // A JSON string is a YAML string.
        let name = serde_json::Value::from(clean(name));
        if let Some(cpus) = shape.cpus_per_task {
            let _ = writeln!(threads, "  {name}: {cpus}");
        }
        let figures =
            [("mem_mb", shape.memory_per_node.map(Bytes::whole_mib)), ("runtime", shape.time.map(minutes))];
        let lines: Vec<String> =
            figures.iter().filter_map(|(key, value)| Some(format!("    {key}: {}\n", (*value)?))).collect();
        if !lines.is_empty() {
            let _ = write!(resources, "  {name}:\n{}", lines.concat());
        }
    }
    let sections = [("set-threads", threads), ("set-resources", resources)]
        .into_iter()
        .filter(|(_, body)| !body.is_empty());
    sections.map(|(key, body)| format!("{key}:\n{body}")).collect::<Vec<_>>().concat()
}

/// Returns the settings for a `nextflow.config`.
pub fn nextflow(groups: &[Group]) -> String {
    let mut text = String::new();
    for (name, shape) in shapes(groups, GroupKind::NextflowProcess) {
        // The selector is a regular expression, and Nextflow turns a process's colons into underscores for Slurm.
        let pattern = |c: char| match c {
            '_' => "[_:]".to_owned(),
            _ if c.is_ascii_alphanumeric() => c.to_string(),
            _ => ".".into(),
        };
        let _ = writeln!(text, "    withName: '{}' {{", name.chars().map(pattern).collect::<String>());
        let figures = [
            shape.cpus_per_task.map(|cpus| format!("cpus = {cpus}")),
            shape.memory_per_node.map(|memory| format!("memory = '{} MB'", memory.whole_mib())),
            shape.time.map(|time| format!("time = '{}m'", minutes(time))),
        ];
        for figure in figures.into_iter().flatten() {
            let _ = writeln!(text, "        {figure}");
        }
        text.push_str("    }\n");
    }
    if text.is_empty() { text } else { format!("process {{\n{text}}}\n") }
}
