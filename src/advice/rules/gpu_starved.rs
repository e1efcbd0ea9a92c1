use super::prelude::*;
use crate::model::NodeUsage;

const NAME: &str = "gpu-starved";
const BELOW: Threshold =
    Threshold::new(NAME, "below", Share(0.3), "Fires when the used GPUs were less busy than this");
const FLAT_OUT: Threshold =
    Threshold::new(NAME, "flat_out", Share(0.85), "and the cores, or a thread on each node, were this busy");
const GROWTH: Threshold =
    Threshold::new(NAME, "growth", Factor(2.0), "The request is this many times the cores");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The job's GPUs were mostly idle while its cores, or its few busy threads, ran flat out.",
    why: "The GPU waits for the CPU to prepare its data. More cores cost little beside the GPU time that \
        they save.",
    remedy: "Use more data-loading workers (num_workers in PyTorch), and give the job a core for each. If all \
        its cores were busy, the next request has more.",
    thresholds: &[BELOW, FLAT_OUT, GROWTH],
    yields_to: &["gpu-idle-phase", "io-bound"],
    check,
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let busy = case.gpu_utilization().filter(|&busy| busy < case.get(&BELOW))?;
    let cpu = case.cpu?;
    let cores = case.physical_cores()?;
    let flat_out = case.get(&FLAT_OUT);
    let always_has_work = |usage: &NodeUsage| {
        let threads = usage.cpu.value().and_then(|cpu| cpu.threads.as_ref());
        threads.is_some_and(|threads| threads.mean(|runnable| runnable.min(1.0)) >= flat_out)
    };
    let waiting = format!(
        "{} only {} busy",
        if case.used_gpus.len() == 1 { "The GPU was" } else { "The GPUs were" },
        percent(busy)
    );
    let verdict = |message| Verdict::new(Severity::Waste, case.cost_of_idle_gpus(1.0 - busy), message);
    if case.core_efficiency()? >= flat_out {
        let message = format!(
            "{waiting}, waiting for {} running flat out. Use more cores, and as many data-loading workers.",
            count(cores, "core")
        );
        return Some(verdict(message).asking(Plan { cpus_per_task: more_cores(case), ..Plan::default() }));
    }
    case.used_gpus.iter().all(|(node, _)| node.usage().is_some_and(always_has_work)).then(|| {
        let threads = count(cpu.cores.round().max(1.0) as u32, "thread");
        verdict(format!("{waiting}, waiting for {threads} running flat out. You have {cores} cores: use more data-loading workers."))
    })
}

/// Within the GPUs' fair share of the node, so that the other GPUs there can still be used.
fn more_cores(case: &Case<'_>) -> Option<u32> {
    let layout = case.layout.filter(|_| !case.has_whole_nodes())?;
    let gpus = case
        .plan
        .gpus
        .and_then(|count| layout.gpus_for(case.request()?.gpus.as_ref()?.scope, count))
        .or(case.job.allocation.gpus)?;
    let per_node = (case.limits.cpus_per_gpu? * (gpus / layout.nodes)).min(case.limits.cpus_per_node?);
    let more = ((f64::from(layout.cpus_per_task) * case.get(&GROWTH)).ceil() as u32)
        .min(per_node / layout.tasks_per_node);
    (f64::from(more) >= f64::from(layout.cpus_per_task) * (1.0 + case.policy.min_change)).then_some(more)
}
