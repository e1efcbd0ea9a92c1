use super::prelude::*;
use crate::advice::evidence::cores::is_serial;
use crate::advice::threshold::cores::{SERIAL_PEAK, SERIAL_WORKING, WASTE_BELOW};

pub static RULE: Rule = Rule {
    id: RuleId::SerialCode,
    detects: "The job had several cores, and never kept more than one busy.",
    why: "Asking for more cores does not make a program use them. It runs as fast on one, and starts \
        sooner.",
    remedy: "Use the next request. If the program can run in parallel, turn that on instead: most have an \
        option such as --threads, or read OMP_NUM_THREADS, which you can set to $SLURM_CPUS_PER_TASK.",
    thresholds: &[SERIAL_PEAK, SERIAL_WORKING],
    yields_to: &[RuleId::UnusedNodes, RuleId::IoBound],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !case.has_idle_cores()
        || !is_serial(case)
        || !(case.request_covers_cores() || case.could_try_fewer_cores())
    {
        return None;
    }
    let cores = case.cores_in_words()?;
    let advice = match case.layout {
        Some(layout) if layout.tasks() > 1 => {
            "To run several tasks, start the program with srun; if it is not made for that, ask for one."
        }
        _ if case.has_whole_nodes() => "Try it without --exclusive, or turn on the program's threads.",
        _ => "Ask for fewer, or turn on the program's threads.",
    };
    let severity = case.waste_if(case.core_efficiency()?, &WASTE_BELOW);
    let running =
        culprits::serial_stages(case).map(|(names, _)| format!(", running {names}")).unwrap_or_default();
    let message =
        format!("Only one of your {cores} was ever busy{running}. {advice}{}", case.why_more_cores_than(1.0));
    Some(Verdict::new(severity, case.cost_of_idle_cores(), message))
}
