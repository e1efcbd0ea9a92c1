//! CSV, in which users' text stays text.

use std::io;

use crate::history::Group;
use crate::model::{Bytes, Spread};

/// A spreadsheet would run a cell that starts like a formula.
pub fn text_cell(text: &str) -> String {
    let text = text.replace(char::is_control, "?");
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub fn groups_csv(groups: &[Group]) -> io::Result<String> {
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
        let advice = &group.advice;
        let shape = group.advice.shape;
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
        let rules: Vec<&str> = advice.advice.findings.iter().map(|finding| finding.rule.name()).collect();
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
                .chain([rules.join(" "), text_cell(&advice.advice.options().join(" "))]),
        )?;
    }
    finish(table)
}

pub fn finish(table: csv::Writer<Vec<u8>>) -> io::Result<String> {
    Ok(String::from_utf8_lossy(&table.into_inner().map_err(csv::IntoInnerError::into_error)?).into_owned())
}
