use super::prelude::*;
use crate::advice::symptoms::{IDLE, SLOTS};
use crate::model::{JobNode, Run, Series};

const ID: RuleId = RuleId::IdleSession;
const ABOVE: Threshold = Threshold::new(
    ID,
    "above",
    Share(0.5),
    "Fires when the session was idle for more than this share of its time",
);
const IDLE_CORES: Threshold = Threshold::new(
    ID,
    "idle_cores",
    Share(0.1),
    "A node is idle while less than this share of one core is busy",
);

pub static RULE: Rule = Rule {
    id: ID,
    detects: "An interactive session did nothing, on its cores or its GPUs, for most of its time. A session is \
        salloc, srun --pty, a job of Open OnDemand, or one that runs Jupyter, RStudio, VS Code or a remote desktop.",
    why: "A session holds all that it asked for until it ends, whether or not anyone is there.",
    remedy: "End it when you step away, and give it a short time limit. Write code in a small session without a \
        GPU, and submit long runs with sbatch.",
    thresholds: &[ABOVE, IDLE_CORES],
    yields_to: &[],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !case.is_session {
        return None;
    }
    let job = case.job;
    let share = idle_share(job, case.get(&IDLE_CORES)).filter(|&share| share > case.get(&ABOVE))?;
    let gpus = job.allocation.gpus.filter(|&gpus| gpus > 0).map(|gpus| count(gpus, "GPU"));
    let cores = job.allocation.cpus.map(|cpus| count(cpus, "core"));
    let held = gpus.into_iter().chain(cores).chain(job.allocation.memory.map(|memory| memory.to_string()));
    let held = Some(list(held)).filter(|held| !held.is_empty()).map(|held| format!(", holding {held}"));
    let message = format!(
        "This session sat idle for {} ({} of its time){}. End it when you step away.",
        job.run_length() * share,
        percent(share),
        held.unwrap_or_default()
    );
    Some(Verdict::new(Severity::Waste, case.cost_of_run() * share, message))
}

/// Returns the share of the run in which every node and every GPU was seen to be idle.
fn idle_share(job: &Run, idle_cores: f64) -> Option<f64> {
    if (job.gpus().count() as u32) < job.allocation.gpus.unwrap_or(0) {
        return None;
    }
    let mut series: Vec<(Seconds, &Series, f64)> = Vec::new();
    for (node, usage) in job.sampled_nodes() {
        series.push((job.start_of(node), &usage.cpu.value()?.series, idle_cores));
    }
    if series.is_empty() || !job.nodes.iter().all(JobNode::is_complete) {
        // Accounting has only the CPU time, and no more of the run than that at this pace can have been busy.
        let cpu = job.cpu().value().copied().filter(|cpu| cpu.complete && !job.has_gpus())?;
        return Some(1.0 - cpu.cores / idle_cores);
    }
    series.extend(job.gpus().map(|(node, gpu)| (job.start_of(node), &gpu.utilization_series, IDLE)));

    let idle_slots = symptoms::slots_where(job.run_length(), |from, to| {
        series.iter().all(|&(start, series, idle)| {
            to <= start || series.mean_between(from - start, to - start).is_some_and(|busy| busy < idle)
        })
    });
    Some(idle_slots.len() as f64 / f64::from(SLOTS))
}
