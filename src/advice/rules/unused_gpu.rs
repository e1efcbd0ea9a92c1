use super::prelude::*;
use crate::advice::symptoms::is_unused;

pub static RULE: Rule = Rule {
    id: RuleId::UnusedGpu,
    detects: "No work, process or memory was ever seen on one or more of the job's GPUs.",
    why: "A GPU is the dearest part of a job and the one that others queue for. A program uses one unless \
        it is written for more, and none unless it is told to.",
    remedy: "Use the next request. If the program should have used them, check that it was built with CUDA \
        support, that it selects the GPU, and that it is started once for each (with torchrun or srun, \
        say).",
    thresholds: &[],
    yields_to: &[],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let unused = case.job.gpus().filter(|(node, gpu)| is_unused(node, gpu)).count() as u32;
    if unused == 0
        || (case.limits.whole_nodes && case.request().is_some_and(|request| request.gpus.is_none()))
    {
        return None;
    }
    let measured = case.job.gpus().count() as u32;
    let all = case.job.allocation.gpus.unwrap_or(0).max(measured);
    let is_certain = case.job.gpus().all(|(node, gpu)| node.watched(gpu) || !is_unused(node, gpu));
    let message = match (unused, all) {
        _ if !is_certain => format!(
            "No use of {unused} of your {} was seen in any sample. Fewer are worth trying.",
            count(all, "GPU")
        ),
        _ if symptoms::did_nothing(case) => format!(
            "{} never used, and the job did little else. The program may have crashed, or not found a GPU: check its output.",
            if all == 1 { "Your GPU was".into() } else { format!("Your {all} GPUs were") }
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
    Some(Verdict::new(Severity::Waste, case.cost_of_gpus(unused.into()), message))
}
