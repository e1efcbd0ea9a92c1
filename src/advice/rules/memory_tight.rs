use super::prelude::*;
use crate::advice::threshold::memory::TIGHT;

pub static RULE: Rule = Rule {
    id: RuleId::MemoryTight,
    detects: "The job's peak memory, without file cache, came close to its limit.",
    why: "A slightly larger input would get the job killed.",
    remedy: "Use the next request, which allows 1.5 times the peak.",
    thresholds: &[TIGHT],
    yields_to: &[RuleId::OutOfMemory],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let share = symptoms::tight_share(case)?;
    let allocated = case.memory?.allocated?;
    let message = format!(
        "Memory peaked at {} of your {allocated}. A little more would get the job killed.{}",
        percent(share.min(1.0)),
        culprits::peak_sentence(case)
    );
    Some(Verdict::new(Severity::Tip, case.cost_of_run(), message))
}
