use super::prelude::*;
use crate::model::{GpuScope, GpuSharing, GpuUsage, JobNode, MemoryRequest, NodeUsage};

const NAME: &str = "unused-gpu";

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "No work, process or memory was ever seen on one or more of the job's GPUs.",
    why: "A GPU is the dearest part of a job and the one that others queue for. A program uses one unless \
        it is written for more, and none unless it is told to.",
    remedy: "Use the next request. If the program should have used them, check that it was built with CUDA \
        support, that it selects the GPU, and that it is started once for each (with torchrun or srun, \
        say).",
    thresholds: &[],
    yields_to: &[],
    check,
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let is_unused = |node: &JobNode, gpu: &GpuUsage| {
        gpu.sharing != GpuSharing::Unconfirmed && gpu.was_used() == Some(false) && node.sampled(gpu)
    };
    let unused = case.job.gpus().filter(|(node, gpu)| is_unused(node, gpu)).count() as u32;
    if unused == 0
        || (case.limits.whole_nodes && case.request().is_some_and(|request| request.gpus.is_none()))
    {
        return None;
    }
    let measured = case.job.gpus().count() as u32;
    let all = case.job.allocation.gpus.unwrap_or(0).max(measured);
    let on_node = |usage: &NodeUsage, node| {
        usage.gpus.value().into_iter().flatten().filter(|gpu| !is_unused(node, gpu)).count() as u32
    };
    let busiest_node = case.job.sampled_nodes().map(|(node, usage)| on_node(usage, node)).max().unwrap_or(0);
    let is_certain = case.job.gpus().all(|(node, gpu)| node.watched(gpu) || !is_unused(node, gpu));
    let change = fewer(case, busiest_node).filter(|_| measured == all && is_certain);
    let message = match (unused, all) {
        _ if !is_certain => format!(
            "No use of {unused} of your {} was seen in any sample. Fewer are worth trying.",
            count(all, "GPU")
        ),
        (1, 1) => "Your GPU was never used. If it should have been, the program did not find or select it."
            .to_owned(),
        _ if unused == all => format!(
            "None of your {all} GPUs was ever used. If they should have been, the program did not find or select them."
        ),
        (1, _) => format!(
            "1 of your {all} GPUs was never used. A program runs on one GPU unless it is written for more."
        ),
        _ => format!(
            "{unused} of your {all} GPUs were never used. A program runs on one GPU unless it is written for more."
        ),
    };
    Some(
        Verdict::new(Severity::Waste, case.cost_of_gpus(unused.into()), message)
            .asking(Plan { gpus: change, ..Plan::default() }),
    )
}

/// The count for the user's own option that gives every node `per_node` GPUs, if that is a cut.
fn fewer(case: &Case<'_>, per_node: u32) -> Option<u32> {
    let request = case.request()?;
    let layout = case.layout.filter(|_| case.can_cut() && !case.has_whole_nodes())?;
    let gpus = request.gpus.as_ref()?;
    // These options are refused without a GPU.
    let needs_one = request.cpus_per_gpu.is_some()
        || matches!(request.memory, Some(MemoryRequest::PerGpu(_)))
        || gpus.scope != GpuScope::Gres;
    let per_node = per_node.max(needs_one.into()).max(case.limits.min_gpus.div_ceil(layout.nodes));
    let count = match gpus.scope {
        // Any one task may have used all that its node did.
        GpuScope::Gres | GpuScope::PerNode | GpuScope::PerTask => per_node,
        // Slurm promises each node only one of a job's total.
        GpuScope::PerJob if layout.nodes == 1 || per_node == 1 => per_node * layout.nodes,
        GpuScope::PerJob | GpuScope::PerSocket => return None,
    };
    case.is_worthwhile_cut(gpus.count.into(), count.into()).then_some(count)
}
