use super::prelude::*;
use crate::advice::threshold::starved::{BELOW, FLAT_OUT, GROWTH};
use crate::model::NodeUsage;

pub static RULE: Rule = Rule {
    id: RuleId::GpuStarved,
    detects: "The job's GPUs were mostly idle while its cores, or its few busy threads, ran flat out.",
    why: "The GPU waits for the CPU to prepare its data. More cores cost little beside the GPU time that \
        they save.",
    remedy: "Use more data-loading workers (num_workers in PyTorch), and give the job a core for each. If all \
        its cores were busy, the next request has more.",
    thresholds: &[BELOW, FLAT_OUT, GROWTH],
    yields_to: &[RuleId::GpuIdlePhase, RuleId::IoBound],
    check: Check::Run(check),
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
        return Some(verdict(message));
    }
    case.used_gpus.iter().all(|(node, _)| node.usage().is_some_and(always_has_work)).then(|| {
        let threads = count(cpu.cores.round().max(1.0) as u32, "thread");
        verdict(format!("{waiting}, waiting for {threads} running flat out. You have {cores} cores: use more data-loading workers."))
    })
}
