use super::prelude::*;
use crate::advice::threshold::starved::IDLE_PHASE;

pub static RULE: Rule = Rule {
    id: RuleId::GpuIdlePhase,
    detects: "The job's GPUs worked well, but all stood idle for one long stretch: at the start, at the end or \
        in between.",
    why: "Downloading, preparing data and writing up results do not need a GPU, yet the job holds one \
        meanwhile.",
    remedy: "Move that part to a job without GPUs, and chain the two with sbatch --dependency=afterok:JOBID.",
    thresholds: &[IDLE_PHASE],
    yields_to: &[],
    check: Check::Run(check),
};

/// A stretch this near to an end of the run, as a share of the run, is at that end.
const NEAR_END: f64 = 0.1;

fn check(case: &Case<'_>) -> Option<Verdict> {
    let symptoms::IdlePhase { start, share } = symptoms::idle_phase(case)?;
    let run = case.job.run_length();
    let length = run * share;
    let when = if start <= NEAR_END {
        format!("for the first {length}")
    } else if start + share >= 1.0 - NEAR_END {
        format!("for the last {length}")
    } else {
        format!("for {length}, from {} into the run", run * start)
    };
    let subject = if case.used_gpus.len() == 1 { "The GPU" } else { "The GPUs" };
    let message = format!(
        "{subject} stood idle {when} ({} of the job). Move that part to a job without GPUs.",
        percent(share)
    );
    Some(Verdict::new(Severity::Waste, case.cost_of_idle_gpus(share), message))
}
