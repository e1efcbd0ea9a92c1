use super::prelude::*;
use crate::model::{Certainty, JobState, MemoryRequest};

const NAME: &str = "out-of-memory";
const GROWTH: Threshold =
    Threshold::new(NAME, "growth", Factor(2.0), "The request is this many times the old limit");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The kernel killed one of the job's processes because the job had reached its memory limit, even \
        if the job then carried on.",
    why: "The killed process's work is lost, and a script that does not check for it can finish with wrong \
        or missing results.",
    remedy: "Use the next request, which doubles the limit. How much the job needs is unknown until a run \
        gets through; its summary then gives the figure.",
    thresholds: &[GROWTH],
    yields_to: &[],
    check,
};

/// A kill with the job's peak below this share of its memory was not the job's limit at work.
const FAR_FROM_LIMIT: f64 = 0.7;

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !case.job.ran_out_of_memory() {
        return None;
    }
    let killed = match case.job.oom_kills() {
        0 | 1 => "A process was".to_owned(),
        kills => format!("{kills} processes were"),
    };
    let outcome = if case.job.state == JobState::Completed {
        ", though the job went on: check its results."
    } else {
        "."
    };
    let verdict = |advice: &str| {
        Verdict::new(
            Severity::Problem,
            case.cost_of_run(),
            format!("{killed} killed for lack of memory{outcome} {advice}"),
        )
    };
    // With memory per core, a step's own limit grows with the job's.
    let is_per_node = matches!(
        case.request().and_then(|request| request.memory),
        Some(MemoryRequest::PerNode(_) | MemoryRequest::WholeNode)
    );
    let had_room = case.memory.is_some_and(|memory| {
        memory.certainty == Certainty::Exact && memory.share().is_some_and(|share| share < FAR_FROM_LIMIT)
    });
    if is_per_node && had_room {
        return Some(verdict("The job as a whole had room, so look for a smaller --mem on an srun line."));
    }
    let Some(allocated) = case.memory_allocated() else { return Some(verdict("Ask for more.")) };
    let need = allocated * case.get(&GROWTH);
    Some(match case.memory_option(&case.plan, need, true) {
        Some(option) if option.per_node() <= allocated => verdict(&format!(
            "{allocated} is the most that a node here can give: try another partition, or more nodes."
        )),
        _ => verdict(&format!("It needs more than {allocated}; how much more is unknown."))
            .asking(Plan { memory: Some(need), ..Plan::default() }),
    })
}
