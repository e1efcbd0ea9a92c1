use super::prelude::*;
use crate::advice::threshold::memory::REREAD;

pub static RULE: Rule = Rule {
    id: RuleId::MemoryThrashing,
    detects: "The job's memory was full, and the kernel kept dropping parts of its files that it then had to read again.",
    why: "File cache counts against a job's memory. A job that is short of it is not killed: it crawls, while \
        its own memory looks small.",
    remedy: "Use the next request, which has room for the files that the job had open, and at least doubles \
        the limit. If they are larger than any node, read them in order, or work on a part at a time.",
    thresholds: &[REREAD],
    yields_to: &[RuleId::OutOfMemory],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let read_again = symptoms::thrashed(case)?;
    let message = format!(
        "The job's files did not fit in its {} of memory, so it read {read_again} of them again. More memory would make it faster.",
        case.memory_allocated()?
    );
    Some(Verdict::new(Severity::Problem, case.cost_of_run(), message))
}
