use super::prelude::*;

const ID: RuleId = RuleId::Oversubscribed;
const THREADS_PER_CORE: Threshold = Threshold::new(
    ID,
    "threads_per_core",
    Factor(2.5),
    "Fires from this many runnable threads for each core, on average",
);

pub static RULE: Rule = Rule {
    id: ID,
    detects: "Far more of the job's threads were ready to run than it had cores.",
    why: "The threads take turns and evict each other's data, so the job can be slower than with fewer. \
        Many libraries start one thread for each core of the node, not of the job.",
    remedy: "Set the program's thread count, often OMP_NUM_THREADS, to $SLURM_CPUS_PER_TASK, or ask for more \
        cores.",
    thresholds: &[THREADS_PER_CORE],
    yields_to: &[RuleId::GpuStarved],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let crowding = case.job.sampled_nodes().filter_map(|(node, usage)| {
        let threads = usage.cpu.value()?.threads.as_ref()?.mean(|runnable| runnable);
        let cpus = node.cpus?;
        Some((threads / f64::from(cpus), threads, cpus))
    });
    let (_, threads, cpus) = crowding
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|&(ratio, ..)| ratio >= case.get(&THREADS_PER_CORE))?;
    let message = format!(
        "About {threads:.0} threads competed for {}. Set the program's thread count (often OMP_NUM_THREADS) to match, or ask for more cores.",
        count(cpus, "core")
    );
    Some(Verdict::new(Severity::Tip, case.cost_of_run() * 0.2, message))
}
