use super::prelude::*;
use crate::advice::next_request::round_time;
use crate::model::{JobNode, JobState, Series};

const NAME: &str = "timeout";
const GROWTH: Threshold =
    Threshold::new(NAME, "growth", Factor(2.0), "The request is this many times the old limit");
const IDLE_TAIL: Threshold = Threshold::new(
    NAME,
    "idle_tail",
    Share(0.25),
    "Idleness for this share of the run, at its end, counts as a hang",
);

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "Slurm ended the job at its time limit.",
    why: "Whatever the job had not saved is lost.",
    remedy: "Use the next request, which doubles the limit, or have the program save its state and continue \
        in a new job. If the job sat idle at the end it had probably hung, and more time will not help.",
    thresholds: &[GROWTH, IDLE_TAIL],
    yields_to: &[],
    check,
};

/// Below this many busy cores, or this GPU utilisation, nothing is happening.
const IDLE: f64 = 0.02;

fn check(case: &Case<'_>) -> Option<Verdict> {
    if case.job.state != JobState::Timeout {
        return None;
    }
    let verdict = |advice: &str| {
        Verdict::new(Severity::Problem, case.cost_of_run(), format!("The job hit its time limit{advice}"))
    };
    if let Some(idle) = idle_at_end(case).filter(|&idle| idle >= case.job.elapsed * case.get(&IDLE_TAIL)) {
        return Some(verdict(&format!(
            ", but did nothing for the last {idle}. It had probably hung, so more time is unlikely to help."
        )));
    }
    let limit = case.job.time_limit().unwrap_or(case.job.elapsed);
    let longer = round_time(limit * case.get(&GROWTH)).min(case.limits.time.unwrap_or(Seconds(f64::MAX)));
    Some(if case.fired("gpu-spinning") {
        verdict(", perhaps because its GPUs were stuck waiting.")
    } else if longer > limit {
        verdict("; how much more it needs is unknown. Ask for more, or save checkpoints.")
            .asking(Plan { time: Some(longer), ..Plan::default() })
    } else {
        verdict(
            ", which is the longest allowed here. Save checkpoints and continue in a new job, or use another partition.",
        )
    })
}

/// How long every node had been idle. `None` if some part was not watched.
fn idle_at_end(case: &Case<'_>) -> Option<Seconds> {
    // The last moments are the job being ended.
    let tail = |series: &Series| {
        series.step()
            * series.values().rev().skip(1).take_while(|value| value.is_some_and(|busy| busy < IDLE)).count()
                as f64
    };
    let gpus_are_known = case.job.gpus().count() as u32 >= case.job.allocation.gpus.unwrap_or(0);
    let cpus = case
        .job
        .sampled_nodes()
        .map(|(_, usage)| usage.cpu.value().map_or(Seconds::ZERO, |cpu| tail(&cpu.series)));
    let gpus = case.job.gpus().map(|(_, gpu)| tail(&gpu.utilization_series));
    cpus.chain(gpus)
        .reduce(Seconds::min)
        .filter(|_| gpus_are_known && case.job.nodes.iter().all(JobNode::is_complete))
}
