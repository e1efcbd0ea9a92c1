//! The closed loop. Each workload is run, given its advice both by pasting and by `fix --write`, and run again.
//! It must then print the same result, at most 10% slower.
//!
//! `--quick` runs a subset, and any other argument names a workload to run, or `stages`.

#[path = "../harness/mod.rs"]
mod harness;
mod known;
mod peers;
mod real;
mod stages;
mod tied;
mod trial;
mod workload;

use std::process::ExitCode;
use std::{env, fs};

use harness::{Cluster, Job};
use trial::{Form, Outcome, Trial, is_too_slow};
use workload::Workload;

/// The nodes claim more cores than the machine has, so Slurm cannot confine a job to its own. A task prolog
/// does that instead, as far as the machine has cores. The third node has two threads a core.
const SITE: &str = r#"
sed -i 's/Nodes=ALL/Nodes=n1,n2/' slurm.conf
cat >>slurm.conf <<END
NodeName=n3 Port=17003 Sockets=1 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=64000 Gres=gpu:a100:4
PartitionName=threads Nodes=n3 MaxTime=2-00:00:00
TaskProlog=/etc/slurm/confine
END
echo '#!/bin/bash' >confine
cat >>confine <<'END'
allowed=$(for range in $(sed -n 's/^Cpus_allowed_list://p' /proc/self/status | tr , ' '); do seq ${range%-*} ${range#*-}; done)
taskset -pc "$(tail -n "${SLURM_JOB_CPUS_PER_NODE%%[^0-9]*}" <<<"$allowed" | paste -sd,)" "$SLURM_TASK_PID" >/dev/null
END
chmod +x confine"#;
/// This many workloads that only wait run side by side.
const WAITING_TOGETHER: usize = 12;

struct Verdict<'a> {
    workload: &'a Workload,
    first: Outcome,
    slowdown: Option<f64>,
    faults: Vec<String>,
}

fn go_round<'a>(cluster: &'a Cluster, batch: &[&'a Workload]) -> Vec<Verdict<'a>> {
    let trials: Vec<Trial<'_>> = batch.iter().map(|workload| Trial::prepare(cluster, workload)).collect();
    let jobs: Vec<Job<'_>> = trials.iter().map(Trial::submit_first).collect();
    let firsts: Vec<Outcome> = jobs.iter().map(Outcome::of).collect();
    for (trial, first) in trials.iter().zip(&firsts) {
        trial.take_advice(first);
    }
    let [pasted, fixed] = [Form::Pasted, Form::Fixed].map(|form| {
        let resubmit = |(trial, first): (&Trial<'a>, &Outcome)| {
            (!first.changes().is_empty()).then(|| trial.submit(form))
        };
        let jobs: Vec<Option<Job<'_>>> = trials.iter().zip(&firsts).map(resubmit).collect();
        jobs.iter().map(|job| job.as_ref().map(Outcome::of)).collect::<Vec<_>>()
    });

    let mut verdicts = Vec::new();
    for ((trial, first), (pasted, fixed)) in trials.iter().zip(firsts).zip(pasted.into_iter().zip(fixed)) {
        let mut faults = trial.faults_of_advice(&first);
        let mut slowdown = None;
        if let (Some(pasted), Some(fixed)) = (pasted, fixed) {
            faults.extend(trial.faults_of_rerun(&first, Form::Pasted, &pasted));
            faults.extend(trial.faults_of_rerun(&first, Form::Fixed, &fixed));
            slowdown = trial.slowdown(&first, &[pasted, fixed]);
        }
        faults.extend(slowdown.is_some_and(is_too_slow).then(|| "too slow".to_owned()));
        verdicts.push(Verdict { workload: trial.workload, first, slowdown, faults });
    }
    verdicts
}

fn print_row(Verdict { workload, first, slowdown, faults }: &Verdict<'_>) {
    let slowdown = slowdown.map(|factor| format!("{factor:.2}")).unwrap_or_default();
    let request = first.summary.next_request().join(" ");
    println!("{:<22}{:>9.0}{:>9.1}{slowdown:>10}  {request}", workload.name, first.peak, first.seconds);
    if !faults.is_empty() {
        println!("  FAILED: {}\n{}{}", faults.join("; "), first.summary.before, first.summary.text);
    }
}

fn print_totals(verdicts: &[Verdict<'_>]) {
    let count =
        |holds: &dyn Fn(&Verdict<'_>) -> bool| verdicts.iter().filter(|verdict| holds(verdict)).count();
    let host_cpus = std::thread::available_parallelism().unwrap().get();
    let new_cpus = |verdict: &Verdict<'_>| {
        verdict
            .first
            .summary
            .next_request()
            .iter()
            .find_map(|option| option.strip_prefix("--cpus-per-task=")?.parse::<usize>().ok())
    };
    let unbound: Vec<&str> = verdicts
        .iter()
        .filter(|verdict| new_cpus(verdict) >= Some(host_cpus))
        .map(|verdict| verdict.workload.name)
        .collect();
    println!(
        "\n{} workloads, {} of them real programs. {} got a cut or a raise, {} of them to more than the time limit.",
        verdicts.len(),
        count(&|verdict| real::REAL.iter().any(|real| real.name == verdict.workload.name)),
        count(&|verdict| !verdict.first.changes().is_empty()),
        count(&|verdict| verdict.first.changes().iter().any(|name| !name.starts_with("--time"))),
    );
    println!(
        "The slowest took {:.2} times as long.",
        verdicts.iter().filter_map(|verdict| verdict.slowdown).fold(0.0, f64::max)
    );
    println!("With {host_cpus} CPUs here, these changes to the cores could not bind: {}", unbound.join(" "));
}

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let is_chosen = |workload: &Workload| {
        arguments.is_empty()
            || arguments
                .iter()
                .any(|argument| argument == workload.name || (argument == "--quick" && workload.is_quick))
    };
    let real = real::REAL.iter().map(|workload| workload.computes());
    let chosen: Vec<Workload> =
        [known::KNOWN, tied::TIED].concat().into_iter().chain(real).filter(is_chosen).collect();

    let cluster = Cluster::with_programs(SITE);
    cluster.settings("min_memory = '500M'");
    for program in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/advice_loop/programs")).unwrap() {
        let program = program.unwrap();
        cluster.put(
            &format!("/home/alice/{}", program.file_name().display()),
            fs::read(program.path()).unwrap(),
        );
    }

    println!("{:<22}{:>9}{:>9}{:>10}  Next request", "Workload", "Peak MiB", "Seconds", "Slowdown");
    let (computing, waiting): (Vec<&Workload>, Vec<&Workload>) =
        chosen.iter().partition(|workload| workload.computes);
    let batches = waiting.chunks(WAITING_TOGETHER).chain(computing.chunks(1));
    let verdicts: Vec<Verdict<'_>> =
        batches.flat_map(|batch| go_round(&cluster, batch)).inspect(print_row).collect();
    print_totals(&verdicts);
    if arguments.is_empty() {
        let compared = verdicts.iter().filter(|verdict| verdict.workload.is_compared);
        let runs: Vec<_> = compared
            .map(|verdict| {
                (verdict.workload, verdict.first.job, verdict.first.peak, verdict.faults.is_empty())
            })
            .collect();
        peers::compare(&cluster, &runs);
    }
    let has_stages = arguments.is_empty()
        || arguments.iter().any(|argument| argument == "stages" || argument == "--quick");
    let workloads = verdicts.iter().map(|verdict| verdict.faults.is_empty());
    let results: Vec<bool> = workloads.chain(has_stages.then(|| stages::check(&cluster))).collect();
    let failed = results.iter().filter(|&&is_right| !is_right).count();
    let is_good = failed == 0 && !results.is_empty();
    println!(
        "\ntest result: {}. {} passed; {failed} failed",
        if is_good { "ok" } else { "FAILED" },
        results.len() - failed
    );
    if is_good { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
