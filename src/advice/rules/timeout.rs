use super::prelude::*;
use crate::advice::outcome::Hold;
use crate::advice::threshold::time::{GROWTH, IDLE_TAIL};
use crate::model::JobState;

pub static RULE: Rule = Rule {
    id: RuleId::Timeout,
    detects: "Slurm ended the job at its time limit.",
    why: "Whatever the job had not saved is lost.",
    remedy: "Use the next request, which doubles the limit, or have the program save its state and continue \
        in a new job. If the job sat idle at the end it had probably hung, and more time will not help.",
    thresholds: &[GROWTH, IDLE_TAIL],
    yields_to: &[],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    if case.job.state != JobState::Timeout {
        return None;
    }
    let verdict = |advice: &str| {
        Verdict::new(Severity::Problem, case.cost_of_run(), format!("The job hit its time limit{advice}"))
    };
    if let Some(idle) = symptoms::hung_for(case) {
        return Some(verdict(&format!(
            ", but did nothing for the last {idle}. It had probably hung, so more time is unlikely to help."
        )));
    }
    Some(if symptoms::is_stuck(case) {
        verdict(", perhaps because its GPUs were stuck waiting.")
    } else if case.proposal.hold_on(Resource::Time) == Some(&Hold::ClusterLimit) {
        verdict(
            ", which is the longest allowed here. Save checkpoints and continue in a new job, or use another partition.",
        )
    } else {
        verdict("; how much more it needs is unknown. Ask for more, or save checkpoints.")
    })
}
