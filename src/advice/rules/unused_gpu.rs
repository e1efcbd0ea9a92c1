use once_cell::unsync::Lazy;

use super::prelude::*;
use crate::advice::gpu_effort::{self, Stalls};
use crate::advice::symptoms::{can_do_without, is_unused};
use crate::model::{GpuScope, GpuUsage, JobNode};

/// A GPU that draws this much of the way from idle to its limit works, whatever its load reads.
const WORKING_POWER: f64 = 0.7;

pub static RULE: Rule = Rule {
    id: RuleId::UnusedGpu,
    detects: "One or more of the job's GPUs did no work. Nothing was ever seen on it, or a program only held \
        it, or its load shows no more than a few blips. A GPU that draws nearly full power does not count, nor \
        does one that holds a rank for which the others wait.",
    why: "A GPU is the dearest part of a job and the one that others queue for. A program uses one unless \
        it is written for more, and none unless it is told to.",
    remedy: "Use the next request. It keeps a GPU that held more than a context, which may be a part of the \
        model, and one that had a process of its own. If the program should have used them, check that it was built with GPU \
        support, that it selects the GPU, and that it is started once for each (with torchrun or srun, \
        say).",
    thresholds: &[],
    yields_to: &[RuleId::IdleSession],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let mut unused: Vec<_> = case.job.gpus().filter(|(node, gpu)| is_unused(node, gpu)).collect();
    let stalls = Lazy::new(|| {
        let spinning = case.used_gpus.iter().find(|(_, gpu)| gpu_effort::is_spinning(case, gpu));
        spinning.map(|(_, gpu)| Stalls::of(case, gpu))
    });
    unused.retain(|(node, gpu)| {
        let draws_working_power = || gpu_effort::power_share(case, gpu) >= Some(WORKING_POWER);
        let is_waited_for = || stalls.as_ref().is_some_and(|stalls| stalls.were_idle_on(gpu));
        can_do_without(case, node, gpu) || !(draws_working_power() || is_waited_for())
    });
    if unused.is_empty()
        || (case.limits.whole_nodes && case.request().is_some_and(|request| request.gpus.is_none()))
    {
        return None;
    }
    let all = (case.job.allocation.gpus.unwrap_or(0) as usize).max(case.job.gpus().count());
    let message = if unused.iter().all(|(node, gpu)| gpu.is_untouched() && node.watched(gpu)) {
        never_used(case, unused.len(), all)
    } else {
        did_no_work(case, &unused, all)
    };
    Some(Verdict::new(Severity::Waste, case.cost_of_gpus(unused.len() as f64), message))
}

fn never_used(case: &Case<'_>, unused: usize, all: usize) -> String {
    let asked = case.request().and_then(|request| request.gpus.as_ref());
    let per_node = asked.filter(|asked| matches!(asked.scope, GpuScope::Gres | GpuScope::PerNode));
    let came_with_the_node =
        case.has_whole_nodes() && per_node.is_some_and(|asked| Some(asked.count) < case.gpus_per_node());
    match (unused, all) {
        _ if came_with_the_node && unused < all => format!(
            "{unused} of your {all} GPUs went unused. A job that takes a whole node holds all its GPUs, however few it asks for."
        ),
        _ if symptoms::did_nothing(case) && !case.is_session => format!(
            "{} never used, and the job did little else. The program may have crashed, or not found a GPU: check its output.",
            if all == 1 { "Your GPU was".into() } else { format!("Your {all} GPUs were") }
        ),
        (1, 1) => {
            "Your GPU was never used. If it should have been, the program did not find or select it.".into()
        }
        _ if unused == all => format!(
            "None of your {all} GPUs was ever used. If they should have been, the program did not find or select them."
        ),
        (1, _) => format!("1 of your {all} GPUs was never used. {ONE_GPU}"),
        _ => format!("{unused} of your {all} GPUs were never used. {ONE_GPU}"),
    }
}

const ONE_GPU: &str = "A program runs on one GPU unless it is written for more.";

fn did_no_work(case: &Case<'_>, unused: &[(&JobNode, &GpuUsage)], all: usize) -> String {
    let subject = match unused {
        _ if all == 1 => "Your GPU".into(),
        _ if unused.len() == all => format!("Your {all} GPUs"),
        &[(node, gpu)] => format!("1 of your {all} GPUs ({})", case.job.gpu_name(node, gpu)),
        _ => format!("{} of your {all} GPUs", unused.len()),
    };
    let is_certain = unused.iter().all(|(node, gpu)| node.watched(gpu));
    let when = if is_certain { "" } else { " in any sample" };
    let held = unused
        .iter()
        .filter_map(|(_, gpu)| gpu.memory_peak.value().filter(|&&peak| !gpu.identity.is_empty_with(peak)))
        .max();
    let held = held.map(|peak| match unused.len() {
        1 => format!(", although a program held {peak} on it"),
        _ => format!(", although a program held up to {peak} on each"),
    });
    let advice = if unused.len() == all && held.is_some() {
        "Find out what the program waited for, or whether it computed on the CPU.".into()
    } else if unused.len() == all {
        "Check that the program finds and selects a GPU.".into()
    } else if is_certain && unused.iter().all(|(node, gpu)| can_do_without(case, node, gpu)) {
        ONE_GPU.into()
    } else {
        format!("{ONE_GPU} Fewer are worth trying.")
    };
    format!("{subject} did no work{when}{}. {advice}", held.unwrap_or_default())
}
