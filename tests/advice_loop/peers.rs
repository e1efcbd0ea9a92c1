//! Scores other tools' memory figures on the workloads whose peak is known.

use serde_json::Value;

use crate::harness::{self, Cluster};
use crate::trial::is_near;
use crate::workload::Workload;

/// The other tools run on this machine's Python, and reach the cluster's commands through a wrapper.
fn peer(cluster: &Cluster, tool: &str, arguments: &[&str]) -> Value {
    serde_json::from_str(&cluster.python_tool(tool, arguments)).unwrap_or_default()
}

/// Each run is a workload, its job, the peak that we measured, and whether all our advice was right.
pub fn compare(cluster: &Cluster, runs: &[(&Workload, u32, f64, bool)]) {
    println!(
        "\n{:<16}{:>10}{:>11}{:>12}{:>11}  slurmpast's findings",
        "Peak, MiB", "truth", "rightsize", "reportseff", "slurmpast"
    );
    let mut scores = [0; 3];
    for &(workload, id, ours, is_named) in runs {
        let (id, truth) = (id.to_string(), workload.peak.unwrap());
        let row = cluster.python_tool("reportseff", &["--parsable", "--format", "JobID,MemEff", &id]);
        let allocated: f64 = serde_json::from_str::<Value>(&cluster.alice(&format!("rightsize --json {id}")))
            .unwrap()["jobs"][0]["memory"]["allocated_bytes"]
            .as_f64()
            .unwrap();
        let share = row
            .lines()
            .last()
            .and_then(|row| row.rsplit('|').next()?.trim().trim_end_matches('%').parse::<f64>().ok());
        let reportseff = share.map_or(f64::NAN, |percent| percent / 100.0 * allocated / harness::MIB);
        let past = peer(cluster, "slurmpast", &["--json", "--no-logs", "--no-cache", &id]);
        let past = past.pointer("/jobs/0").unwrap_or(&past);
        let slurmpast = past
            .pointer("/memory/peak_bytes")
            .and_then(Value::as_f64)
            .map_or(f64::NAN, |bytes| bytes / harness::MIB);
        let codes: Vec<&str> = past["findings"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|finding| finding["code"].as_str())
            .collect();
        println!(
            "{:<16}{truth:>10.0}{ours:>11.0}{reportseff:>12.0}{slurmpast:>11.0}  {}",
            workload.name,
            codes.join(" ")
        );
        for (score, is_right) in scores.iter_mut().zip([
            is_near(ours, truth) && is_named,
            is_near(reportseff, truth),
            is_near(slurmpast, truth),
        ]) {
            *score += u32::from(is_right);
        }
    }
    let [ours, reportseff, slurmpast] = scores;
    println!(
        "Of {}: rightsize has the peak and the findings right for {ours}; the peak alone is right for {reportseff} in reportseff and {slurmpast} in slurmpast.",
        runs.len()
    );
}
