use super::prelude::*;
use crate::model::{GpuUsage, JobNode};

const NAME: &str = "gpu-idle-phase";
const ABOVE: Threshold = Threshold::new(
    NAME,
    "above",
    Share(0.2),
    "Fires when the stretch is over this share of the run, and at least min_runtime long",
);

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The job's GPUs worked well, but all stood idle for one long stretch: at the start, at the end or \
        in between.",
    why: "Downloading, preparing data and writing up results do not need a GPU, yet the job holds one \
        meanwhile.",
    remedy: "Move that part to a job without GPUs, and chain the two with sbatch --dependency=afterok:JOBID.",
    thresholds: &[ABOVE],
    yields_to: &[],
    check,
};

const IDLE: f64 = 0.02;
const SLOTS: u32 = 128;

fn check(case: &Case<'_>) -> Option<Verdict> {
    let busy = case.gpu_utilization()?;
    let run = case.job.run_length();
    let slot = run / f64::from(SLOTS);
    let is_idle = |index: &u32| {
        let (from, to) = (slot * f64::from(*index), slot * f64::from(index + 1));
        let figure = |&(node, gpu): &(&JobNode, &GpuUsage)| {
            let offset = case.job.start_of(node);
            gpu.utilization_series.mean_between(from - offset, to - offset)
        };
        case.used_gpus.iter().all(|pair| figure(pair).is_some_and(|busy| busy < IDLE))
    };
    let idle: Vec<u32> = (0..SLOTS).filter(is_idle).collect();
    let stretch = idle.chunk_by(|a, b| a + 1 == *b).max_by_key(|stretch| stretch.len())?;
    let share = stretch.len() as f64 / f64::from(SLOTS);
    let length = slot * stretch.len() as f64;
    // If the GPUs hardly worked in the rest of the run either, the phase is not the cause.
    if share <= case.get(&ABOVE)
        || length < case.policy.min_runtime
        || busy <= 0.0
        || busy < case.policy.busy_gpu * (1.0 - share)
    {
        return None;
    }
    let margin = SLOTS / 10;
    let when = match (*stretch.first()?, *stretch.last()?) {
        (first, _) if first <= margin => format!("for the first {length}"),
        (_, last) if last >= SLOTS - 1 - margin => format!("for the last {length}"),
        (first, _) => format!("for {length}, from {} into the run", slot * f64::from(first)),
    };
    let subject = if case.used_gpus.len() == 1 { "The GPU" } else { "The GPUs" };
    let message = format!(
        "{subject} stood idle {when} ({} of the job). Move that part to a job without GPUs.",
        percent(share)
    );
    Some(Verdict::new(Severity::Waste, case.cost_of_idle_gpus(share), message))
}
