use super::prelude::*;
use crate::advice::threshold::cores::STALLED;

pub static RULE: Rule = Rule {
    id: RuleId::IoBound,
    detects: "The job's cores were mostly idle while it waited for files to be read or written.",
    why: "The storage sets the pace, so more cores or GPUs make the job dearer but no faster.",
    remedy: "Read and write in larger pieces, pack many small files into a few, or copy the data to the \
        node's local disk first.",
    thresholds: &[STALLED],
    yields_to: &[RuleId::UnusedNodes],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let stalled = symptoms::storage_wait(case)?;
    let message = format!(
        "The job waited for storage during {} of the run. More cores will not help: use fewer, larger files, or the node's local disk.",
        percent(stalled)
    );
    Some(Verdict::new(Severity::Tip, case.cost_of_idle_cores() + case.cost_of_idle_gpus(stalled), message))
}
