//! The closed loop: runs workloads whose truth is known, checks the findings, resubmits each with its next
//! request, and checks that it completes, no slower, with nothing further to cut. `--quick` runs a subset.

mod harness;
mod workloads;

use std::env;
use std::process::ExitCode;

use serde_json::Value;

use harness::{Cluster, Job, Summary};
use workloads::{WORKLOADS, Workload};

/// The nodes claim more cores than the machine has, so Slurm cannot confine a job to its own. This does that
/// instead: a job that is left one core gets one.
const CONFINE: &str =
    "[ \"$SLURM_CPUS_ON_NODE\" -gt 1 ] || taskset -pc $(taskset -pc $$ | grep -oE '[0-9]+$') $$ >/dev/null";
/// Several options of which Slurm takes one.
const MEMORY_OPTIONS: &str = "--mem";

struct Outcome {
    summary: Summary,
    state: String,
    seconds: f64,
    peak: f64,
}

fn submit<'a>(cluster: &'a Cluster, workload: &Workload, options: &str) -> Job<'a> {
    cluster.sbatch(&format!("-J {} {options}", workload.name), &format!("{CONFINE}\n{}", workload.script))
}

fn outcome(job: &Job<'_>) -> Outcome {
    let seconds = job.usage()[0]["watched"].as_f64().unwrap();
    Outcome { summary: job.summary(), state: job.outcome(), seconds, peak: job.peak_mib() }
}

fn replaced(old: &str, new: &[&str]) -> String {
    let family = |option: &str| {
        if option.starts_with(MEMORY_OPTIONS) {
            MEMORY_OPTIONS.into()
        } else {
            option.split('=').next().unwrap().to_owned()
        }
    };
    old.split(' ')
        .filter(|option| new.iter().all(|new| family(new) != family(option)))
        .chain(new.iter().copied())
        .collect::<Vec<_>>()
        .join(" ")
}

fn is_near(peak: f64, truth: f64) -> bool {
    (peak - truth).abs() <= (truth * 0.1).max(10.0)
}

fn faults(workload: &Workload, first: &Outcome, second: Option<&Outcome>) -> Vec<String> {
    let mut found = first.summary.findings();
    found.sort_unstable();
    let mut checks = vec![
        (found.join(" ") == workload.findings, format!("expected [{}]", workload.findings)),
        (workload.peak.is_none_or(|truth| is_near(first.peak, truth)), "peak is off".into()),
    ];
    if let Some(second) = second {
        let was_whole = first.state.starts_with("COMPLETED") && !found.contains(&"out-of-memory");
        let cuts = ["excess-memory", "excess-cpus", "serial-code", "excess-time", "unused-gpu", "io-bound"];
        let cuts_again = !second.summary.next_request().is_empty()
            && second.summary.findings().iter().any(|rule| cuts.contains(rule));
        checks.extend([
            (
                second.state == "COMPLETED 0:0" && !second.summary.findings().contains(&"out-of-memory"),
                format!("then {}", second.state),
            ),
            (!was_whole || second.seconds <= first.seconds * 1.1, "then slower".into()),
            (!was_whole || !cuts_again, format!("then cut again: {:?}", second.summary.next_request())),
        ]);
    }
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
}

/// The other tools run on this machine's Python, and reach the cluster's commands through a wrapper.
fn peer(cluster: &Cluster, tool: &str, arguments: &[&str]) -> Value {
    serde_json::from_str(&cluster.python_tool(tool, arguments)).unwrap_or_default()
}

fn compare(cluster: &Cluster, runs: &[(&Workload, u32, f64, bool)]) {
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

fn main() -> ExitCode {
    let is_quick = env::args().any(|argument| argument == "--quick");
    let cluster = Cluster::with_site("");
    let chosen: Vec<&Workload> = WORKLOADS.iter().filter(|workload| workload.is_quick || !is_quick).collect();
    // Workloads that compute take turns, so that their times mean something. Those that mostly wait run together.
    let (computing, waiting): (Vec<&Workload>, Vec<&Workload>) =
        chosen.iter().partition(|workload| workload.computes);
    let batches = waiting.chunks(if is_quick { 8 } else { 24 }).chain(computing.chunks(1));

    println!(
        "{:<18}{:>9}  {:<38}{:<14}Next request, and faults",
        "Workload", "Peak MiB", "Findings", "Seconds"
    );
    let (mut failed, mut compared) = (0, Vec::new());
    for batch in batches {
        let jobs: Vec<Job<'_>> =
            batch.iter().map(|workload| submit(&cluster, workload, workload.options)).collect();
        let firsts: Vec<Outcome> = jobs.iter().map(outcome).collect();
        let resubmit = |(workload, first): (&&Workload, &Outcome)| {
            let next = first.summary.next_request();
            (!next.is_empty()).then(|| submit(&cluster, workload, &replaced(workload.options, &next)))
        };
        let again: Vec<Option<Job<'_>>> = batch.iter().zip(&firsts).map(resubmit).collect();
        for (((workload, job), first), again) in batch.iter().zip(&jobs).zip(&firsts).zip(&again) {
            let second = again.as_ref().map(outcome);
            let faults = faults(workload, first, second.as_ref());
            let seconds = format!(
                "{:.1}{}",
                first.seconds,
                second.map(|second| format!(", {:.1}", second.seconds)).unwrap_or_default()
            );
            let (findings, request) =
                (first.summary.findings().join(" "), first.summary.next_request().join(" "));
            let faults_text =
                if faults.is_empty() { String::new() } else { format!("  FAILED: {}", faults.join("; ")) };
            println!(
                "{:<18}{:>9.0}  {findings:<38}{seconds:<14}{request}{faults_text}",
                workload.name, first.peak
            );
            failed += usize::from(!faults.is_empty());
            compared.extend(workload.is_compared.then_some((
                *workload,
                job.id,
                first.peak,
                faults.is_empty(),
            )));
        }
    }
    if !is_quick {
        compare(&cluster, &compared);
    }
    println!(
        "\ntest result: {}. {} passed; {failed} failed",
        if failed == 0 { "ok" } else { "FAILED" },
        chosen.len() - failed
    );
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
