use super::prelude::*;

pub static RULE: Rule = Rule {
    id: RuleId::UnusedNodes,
    detects: "Slurm started nothing of the job's on one or more of its nodes.",
    why: "A batch script runs on one node only. The others stay idle unless srun or an MPI launcher starts \
        something there.",
    remedy: "Start the program with srun, or ask for fewer nodes. Work started over ssh is seen only where \
        the site uses pam_slurm_adopt, so the next request keeps the nodes.",
    thresholds: &[],
    yields_to: &[],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let idle: Vec<&str> =
        case.job.nodes.iter().filter(|node| node.ran_no_step()).map(|node| node.name.as_str()).collect();
    if idle.is_empty() {
        return None;
    }
    let working: Option<u32> =
        case.job.nodes.iter().filter(|node| !node.ran_no_step()).map(|node| node.cpus).sum();
    let busy = case
        .cpu
        .zip(working.filter(|&cpus| cpus > 0))
        .map(|(cpu, cpus)| format!("; the other cores were {} busy", percent(cpu.cores / f64::from(cpus))));
    let busy = busy.unwrap_or_default();
    let message = format!(
        "Nothing was started on {} ({} of {}){busy}. Start the program with srun, or ask for fewer nodes. Work started outside Slurm is not seen.",
        list(&idle),
        idle.len(),
        count(case.job.nodes.len(), "node")
    );
    Some(Verdict::new(
        Severity::Waste,
        case.cost_of_run() * idle.len() as f64 / case.job.nodes.len() as f64,
        message,
    ))
}
