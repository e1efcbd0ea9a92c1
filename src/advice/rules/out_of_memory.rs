use super::prelude::*;
use crate::advice::threshold::memory::GROWTH;
use crate::model::JobState;

pub static RULE: Rule = Rule {
    id: RuleId::OutOfMemory,
    detects: "The kernel killed one of the job's processes because the job had reached its memory limit, even \
        if the job then carried on. A job that ended with signal 9 or exit code 137 \
        while its memory was full counts too.",
    why: "The killed process's work is lost, and a script that does not check for it can finish with wrong \
        or missing results.",
    remedy: "Use the next request, which doubles the limit. How much the job needs is unknown until a run \
        gets through; its summary then gives the figure.",
    thresholds: &[GROWTH],
    yields_to: &[],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !symptoms::ran_out_of_memory(case) {
        return None;
    }
    let of_whom = culprits::killed(case).map(|names| format!(" ({names})")).unwrap_or_default();
    let killed = match case.job.oom_kills() {
        _ if !case.job.ran_out_of_memory() => format!("A process{of_whom} was very likely"),
        0 | 1 => format!("A process{of_whom} was"),
        kills => format!("{kills} processes{of_whom} were"),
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
    Some(match case.memory_allocated() {
        _ if symptoms::had_room(case) => {
            verdict("The job as a whole had room, so look for a smaller --mem on an srun line.")
        }
        _ if case.job.was_cut_automatically() => {
            verdict("It had less than it asked for, by --rightsize-auto.")
        }
        None => verdict("Ask for more."),
        Some(allocated) if case.harm.is_some() => verdict(&format!("It needs more than {allocated}.")),
        Some(allocated) if case.most_memory().is_some_and(|most| most <= allocated) => verdict(&format!(
            "{allocated} is the most that a node here can give: try another partition, or more nodes."
        )),
        Some(allocated) => verdict(&format!("It needs more than {allocated}; how much more is unknown.")),
    })
}
