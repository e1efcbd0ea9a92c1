use super::prelude::*;
use crate::model::{NodeUsage, Spread};

const NAME: &str = "io-bound";
const STALLED: Threshold = Threshold::new(
    NAME,
    "stalled",
    Share(0.4),
    "Fires when the job waited for storage for this share of the run",
);

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The job's cores were mostly idle while it waited for files to be read or written.",
    why: "The storage sets the pace, so more cores or GPUs make the job dearer but no faster.",
    remedy: "Read and write in larger pieces, pack many small files into a few, or copy the data to the \
        node's local disk first.",
    thresholds: &[STALLED],
    yields_to: &["unused-nodes"],
    check,
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let waited = |usage: &NodeUsage| {
        let by_threads = usage
            .cpu
            .value()?
            .threads
            .as_ref()
            .and_then(|threads| threads.blocked.share_of(threads.watched()));
        let by_kernel = usage.io.and_then(|io| io.stalled?.share_of(usage.watched));
        by_threads.into_iter().chain(by_kernel).reduce(f64::max)
    };
    let stalled =
        Spread::of(case.job.sampled_nodes().filter_map(|(_, usage)| waited(usage)))?.median.min(1.0);
    // A loader that waits while the GPU works is doing its job.
    let gpus_are_busy = case.gpu_utilization().is_some_and(|busy| busy >= case.policy.busy_gpu);
    if stalled < case.get(&STALLED)
        || case.core_efficiency()? >= case.get(&super::excess_cpus::BELOW)
        || gpus_are_busy
    {
        return None;
    }
    let message = format!(
        "The job waited for storage during {} of the run. More cores will not help: use fewer, larger files, or the node's local disk.",
        percent(stalled)
    );
    let verdict =
        Verdict::new(Severity::Tip, case.cost_of_idle_cores() + case.cost_of_idle_gpus(stalled), message);
    Some(verdict.asking(case.fewer_cores().unwrap_or_default()))
}
