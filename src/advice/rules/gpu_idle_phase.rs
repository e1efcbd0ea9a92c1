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
    let place =
        if start <= NEAR_END { Some("first") } else { (start + share >= 1.0 - NEAR_END).then_some("last") };
    let part = percent(share);
    let when = match (place, case.has_no_clock()) {
        (Some(place), false) => format!("for the {place} {length} ({part} of the job)"),
        (None, false) => format!("for {length}, from {} into the run ({part} of the job)", run * start),
        (Some(place), true) => format!("for the {place} {part} of the log"),
        (None, true) => format!("for one stretch, {part} of the log"),
    };
    let subject = if case.used_gpus.len() == 1 { "The GPU" } else { "The GPUs" };
    let ran = culprits::ran_through(case, run * start, run * (start + share));
    let ran = ran.map(|names| format!(", while {names} ran")).unwrap_or_default();
    let message = format!("{subject} stood idle {when}{ran}. Move that part to a job without GPUs.");
    Some(Verdict::new(Severity::Waste, case.cost_of_idle_gpus(share), message))
}
