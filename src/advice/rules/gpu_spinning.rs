use super::prelude::*;
use crate::advice::threshold::spinning::{BUSY, DURING, POWER, SM_ACTIVITY};

pub static RULE: Rule = Rule {
    id: RuleId::GpuSpinning,
    detects: "A GPU showed as fully busy while it drew little more than idle power, or while few of its \
        multiprocessors were active.",
    why: "Utilisation says only that some kernel was running. One that waits for other GPUs, or has hung, \
        reads 100% and computes nothing.",
    remedy: "While it runs, look at where each process is, with py-spy dump --pid PID or gdb. Set \
        NCCL_DEBUG=INFO, and look for a rank that is slow or has died.",
    thresholds: &[BUSY, POWER, SM_ACTIVITY, DURING],
    yields_to: &[],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let spinning: Vec<_> = case
        .used_gpus
        .iter()
        .filter_map(|&(node, gpu)| Some((node, gpu, symptoms::spinning_share(case, gpu)?)))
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
