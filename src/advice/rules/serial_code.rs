use super::excess_cpus;
use super::prelude::*;

const NAME: &str = "serial-code";
const PEAK: Threshold =
    Threshold::new(NAME, "peak", Factor(1.2), "Fires when no sample had more cores than this busy");
const WORKING: Threshold =
    Threshold::new(NAME, "working", Share(0.3), "and one core was busy for this share of the run");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The job had several cores, and never kept more than one busy.",
    why: "Asking for more cores does not make a program use them. It runs as fast on one, and starts \
        sooner.",
    remedy: "Use the next request. If the program can run in parallel, turn that on instead: most have an \
        option such as --threads, or read OMP_NUM_THREADS, which you can set to $SLURM_CPUS_PER_TASK.",
    thresholds: &[PEAK, WORKING],
    yields_to: &["unused-nodes", "io-bound"],
    check,
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let cpu = case.cpu?;
    let cores = case.physical_cores()?;
    // The threads' snapshots show parallel bursts that no sample does.
    let is_serial =
        cpu.peak_cores? <= case.get(&PEAK) && case.cores_needed(case.get(&excess_cpus::SLOWDOWN))? == 1;
    let change = case.fewer_cores();
    if !is_serial || cpu.cores < case.get(&WORKING) || (change.is_none() && !case.could_try_fewer_cores()) {
        return None;
    }
    let advice = match case.layout {
        Some(layout) if layout.tasks() > 1 => {
            "To run several tasks, start the program with srun; if it is not made for that, ask for one."
        }
        _ if change.is_none() => "Try it without --exclusive, or turn on the program's threads.",
        _ => "Ask for fewer, or turn on the program's threads.",
    };
    let severity = case.waste_if(case.core_efficiency()?, &excess_cpus::WASTE_BELOW);
    let message = format!("Only one of your {cores} cores was ever busy. {advice}");
    Some(Verdict::new(severity, case.cost_of_idle_cores(), message).asking(change.unwrap_or_default()))
}
