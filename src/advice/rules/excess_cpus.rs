use super::prelude::*;
use crate::advice::threshold::cores::{BELOW, SLOWDOWN, WASTE_BELOW};

pub static RULE: Rule = Rule {
    id: RuleId::ExcessCpus,
    detects: "Most of the job's cores were idle most of the time.",
    why: "Idle cores are closed to other jobs, and most sites charge for them all the same.",
    remedy: "Use the next request: the fewest cores at which the work that used more adds little to the run, \
        and one more for a GPU job. Where no cut can be promised, because it means fewer tasks or the \
        job was not sampled, try one and compare the run times.",
    thresholds: &[BELOW, WASTE_BELOW, SLOWDOWN],
    yields_to: &[RuleId::UnusedNodes, RuleId::IoBound, RuleId::SerialCode],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let is_worth_trying = || case.could_try_fewer_cores() && !case.fired.contains(&RuleId::Imbalance);
    if !case.has_idle_cores() || !(case.request_covers_cores() || is_worth_trying()) {
        return None;
    }
    let cpu = case.cpu?;
    let cores = case.physical_cores()?;
    let had = case.cores_in_words()?;
    let used = match cpu.peak_cores.map(|peak| (peak - 0.1).ceil().max(1.0)) {
        Some(peak) if peak <= f64::from(cores) / 2.0 => {
            format!("The job kept at most {peak} of its {had} busy.{}", case.why_more_cores_than(peak))
        }
        _ => format!("The job kept {:.1} of its {had} busy on average.", cpu.cores),
    };
    let advice = match case.layout {
        _ if case.request_covers_cores() => "",
        _ if case.has_whole_nodes() => " It held whole nodes: try it without --exclusive.",
        Some(layout) if layout.tasks_per_node > 1 => {
            " Fewer tasks are worth trying, unless it was meant to start them with srun."
        }
        _ => " Fewer are worth trying, unless it needs them all in bursts.",
    };
    let severity = case.waste_if(case.core_efficiency()?, &WASTE_BELOW);
    let serial = culprits::serial_stages(case)
        .map(|(names, length)| format!(" For {length}, {names} ran on one core."));
    Some(Verdict::new(
        severity,
        case.cost_of_idle_cores(),
        format!("{used}{}{advice}", serial.unwrap_or_default()),
    ))
}
