use super::prelude::*;
use crate::model::GpuUsage;

const NAME: &str = "gpu-spinning";
const BUSY: Threshold = Threshold::new(NAME, "busy", Share(0.95), "Fires when a GPU was at least this busy");
const POWER: Threshold = Threshold::new(NAME, "power", Share(0.25), "below this share of its power limit");
const SM_ACTIVITY: Threshold = Threshold::new(
    NAME,
    "sm_activity",
    Share(0.1),
    "or with less than this share of its multiprocessors active",
);
const DURING: Threshold = Threshold::new(NAME, "during", Share(0.3), "for this share of the run");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "A GPU showed as fully busy while it drew little more than idle power, or while few of its \
        multiprocessors were active.",
    why: "Utilisation says only that some kernel was running. One that waits for other GPUs, or has hung, \
        reads 100% and computes nothing.",
    remedy: "While it runs, look at where each process is, with py-spy dump --pid PID or gdb. Set \
        NCCL_DEBUG=INFO, and look for a rank that is slow or has died.",
    thresholds: &[BUSY, POWER, SM_ACTIVITY, DURING],
    yields_to: &[],
    check,
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let spinning: Vec<_> = case
        .used_gpus
        .iter()
        .filter_map(|&(node, gpu)| Some((node, gpu, spinning_share(case, gpu)?)))
        .collect();
    let &(node, gpu, share) = spinning.first()?;
    let subject =
        if spinning.len() == 1 { case.job.gpu_name(node, gpu) } else { count(spinning.len(), "GPU") };
    let message = format!(
        "{subject} looked busy but did almost no work for {} of the run: likely waiting for other GPUs, or hung. py-spy dump shows where.",
        percent(share)
    );
    Some(Verdict::new(
        Severity::Problem,
        case.cost_of_gpus(spinning.iter().map(|&(.., share)| share).sum()),
        message,
    ))
}

fn spinning_share(case: &Case<'_>, gpu: &GpuUsage) -> Option<f64> {
    let busy = case.get(&BUSY);
    let during = case.get(&DURING);
    let by_power = gpu.identity.power_limit_w.map(|limit| {
        let steps = gpu.utilization_series.values();
        let step = gpu.utilization_series.step();
        let low = f64::from(limit) * case.get(&POWER);
        let was_ever_low = gpu.power_series.values().flatten().any(|watts| watts < low);
        let is_spinning = |&(index, utilization): &(usize, Option<f64>)| {
            let power = || gpu.power_series.mean_between(step * index as f64, step * (index + 1) as f64);
            was_ever_low && utilization >= Some(busy) && power().is_some_and(|watts| watts < low)
        };
        let all = steps.len().max(1);
        steps.enumerate().filter(is_spinning).count() as f64 / all as f64
    });
    let is_narrow = gpu.busy() >= Some(busy)
        && gpu.sm_activity.is_some_and(|active| f64::from(active) < case.get(&SM_ACTIVITY));
    by_power.filter(|&share| share >= during).or(gpu.busy().filter(|_| is_narrow))
}
