//! Groups' requests in the forms that other tools read. Names are quoted as each form needs.

use std::fmt::Write;
use std::io;

use super::group::{Group, GroupKind};
use super::page::clean;
use crate::advice::{Shape, Spread, count};
use crate::usage::{Bytes, Seconds};

fn with_advice(groups: &[Group]) -> impl Iterator<Item = &Group> {
    groups.iter().filter(|group| group.latest.is_some())
}

pub fn sbatch(groups: &[Group]) -> String {
    let block = |group: &Group| {
        let options = &group.advice.advice.next_request;
        let lines: Vec<String> =
            options.iter().map(|option| format!("#SBATCH {}\n", clean(option))).collect();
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

fn shapes(groups: &[Group], kind: GroupKind) -> impl Iterator<Item = (&str, Shape)> {
    with_advice(groups)
        .filter(move |group| group.kind == kind)
        .map(|group| (group.name.as_str(), group.advice.shape))
}

/// A profile's `config.yaml`.
pub fn snakemake(groups: &[Group]) -> String {
    let (mut threads, mut resources) = (String::new(), String::new());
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

/// For `nextflow.config`.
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

/// A spreadsheet would run a cell that starts like a formula.
pub fn text_cell(text: &str) -> String {
    let text = text.replace(char::is_control, "?");
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub fn csv(groups: &[Group]) -> io::Result<String> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record([
        "kind",
        "name",
        "runs",
        "failed",
        "elapsed_s_max",
        "cores_max",
        "memory_peak_bytes_max",
        "gpu_utilization_median",
        "next_cpus_per_task",
        "next_memory_bytes",
        "next_time_s",
        "next_gpus",
        "findings",
        "next_request",
    ])?;
    for group in groups {
        let (advice, shape) = (&group.advice, group.advice.shape);
        let most = |spread: Option<Spread>| spread.map(|spread| spread.most);
        let figures = [
            most(advice.elapsed),
            most(advice.cores),
            most(advice.memory),
            advice.gpu_utilization.map(|spread| spread.median),
            shape.cpus_per_task.map(f64::from),
            shape.memory_per_node.map(Bytes::as_f64),
            shape.time.map(|time| time.0),
            shape.gpus.map(f64::from),
        ];
        let figures = figures.map(|figure| {
            figure.map(|figure| ((figure * 1000.0).round() / 1000.0).to_string()).unwrap_or_default()
        });
        let rules: Vec<&str> = advice.advice.findings.iter().map(|finding| finding.rule.as_str()).collect();
        let first = [
            group.kind.name().into(),
            text_cell(&group.name),
            group.runs().to_string(),
            advice.failed.len().to_string(),
        ];
        table.write_record(
            first
                .into_iter()
                .chain(figures)
                .chain([rules.join(" "), text_cell(&advice.advice.next_request.join(" "))]),
        )?;
    }
    finish(table)
}

pub fn finish(table: csv::Writer<Vec<u8>>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&table.into_inner().map_err(csv::IntoInnerError::into_error)?).into_owned())
}
