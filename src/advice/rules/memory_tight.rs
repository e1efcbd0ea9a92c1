use super::prelude::*;
use crate::model::{Certainty, Source};

const NAME: &str = "memory-tight";
const ABOVE: Threshold =
    Threshold::new(NAME, "above", Share(0.9), "Fires when the peak is over this share of the allocation");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The job's peak memory, without file cache, came close to its limit.",
    why: "A slightly larger input would get the job killed.",
    remedy: "Use the next request, which allows 1.5 times the peak.",
    thresholds: &[ABOVE],
    yields_to: &["out-of-memory"],
    check,
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    // Slurm's own figure reaches the limit whenever file cache does.
    let memory = case
        .memory
        .filter(|memory| memory.certainty != Certainty::Rough && memory.source != Source::Accounting)?;
    let share = memory.share().filter(|&share| share > case.get(&ABOVE))?;
    let allocated = memory.allocated?;
    let need = memory.peak * case.get(&super::excess_memory::HEADROOM);
    let can_grow = case
        .memory_option(&case.plan, need, true)
        .is_some_and(|option| Some(option.per_node()) > case.memory_allocated());
    let message = format!(
        "Memory peaked at {} of your {allocated}. A little more would get the job killed.",
        percent(share.min(1.0))
    );
    Some(
        Verdict::new(Severity::Tip, case.cost_of_run(), message)
            .asking(Plan { memory: can_grow.then_some(need), ..Plan::default() }),
    )
}
