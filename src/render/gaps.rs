//! Says what was not measured, and why.

use super::submission::auto_note;
use crate::model::{Certainty, GpuSharing, JobNode, MemoryUsage, NodeReport, Run, Seconds, Source};
use crate::words::{count, list};

pub const POLLED_MEMORY: &str =
    "Slurm's memory figure is polled: it can miss a brief peak, and can include file cache.";

pub fn gaps(job: &Run) -> Vec<String> {
    let mut notes = Vec::from_iter(auto_note(job));
    gpus(job, &mut notes);
    if job.is_only_a_gpu_log() {
        return notes;
    }
    nodes(job, &mut notes);
    if job.cpu().value().is_some_and(crate::model::CpuTotal::is_suspect) {
        notes.push("The CPU time is suspect: it is far more than the job's cores could give.".into());
    }
    let memory = job.memory();
    match memory.value() {
        Some(memory) if memory.source == Source::Accounting => notes.push(match memory.certainty {
            _ if job.accounting().is_some_and(|rows| rows.lacks_steps) => {
                "Accounting lacks the rows of some steps, so the job's memory is unknown.".into()
            }
            Certainty::AtLeast => {
                "Memory is one task's peak, and the number of tasks is not given: the job's is unknown."
                    .into()
            }
            _ => POLLED_MEMORY.into(),
        }),
        Some(memory) if memory.source == Source::Imported => notes.push(
            "The figures are the totals in the job's AdminComment, which may miss a brief peak.".into(),
        ),
        Some(memory)
            if memory.source == Source::Processes && job.nodes.iter().any(|node| !node.ran_no_step()) =>
        {
            notes.push(
                "No cgroup counts memory here: brief peaks and detached processes may be missed.".into(),
            );
        }
        Some(memory)
            if memory.complete && memory.certainty == Certainty::AtLeast && !job.ran_out_of_memory() =>
        {
            notes.push(why_memory_may_be_higher(job).into());
        }
        _ => {}
    }
    if let Some(reason) = job.request.reason()
        && job.id != crate::model::JobId::NONE
    {
        notes.push(format!("The request is unknown: {reason}."));
    }
    notes.extend(
        job.accounting
            .as_ref()
            .and_then(|rows| rows.reason())
            .map(|reason| format!("Accounting was not read: {reason}.")),
    );
    notes
}

fn why_memory_may_be_higher(job: &Run) -> &'static str {
    if job.node_memories().any(MemoryUsage::has_huge_pages) {
        "The job used huge pages, which its memory figure may leave out."
    } else if job.node_memories().any(|memory| memory.lacks_high_water_mark) {
        "This kernel keeps no high-water mark, so a brief peak of memory may be missed."
    } else {
        "File cache filled the memory limit, which can hide a brief peak."
    }
}

/// Returns the distinct reasons, each with the nodes that it holds for.
fn by_reason<'a>(reasons: impl Iterator<Item = (&'a JobNode, String)>) -> Vec<(String, Vec<&'a str>)> {
    const MAX_REASONS: usize = 3;
    let mut groups: Vec<(String, Vec<&str>)> = Vec::new();
    for (node, reason) in reasons {
        match groups.iter().position(|(known, _)| *known == reason) {
            Some(index) if groups[index].1.last() == Some(&node.name.as_str()) => {}
            Some(index) => groups[index].1.push(&node.name),
            None if groups.len() < MAX_REASONS => groups.push((reason, vec![&node.name])),
            None => {}
        }
    }
    groups
}

fn place(job: &Run, nodes: &[&str]) -> String {
    if nodes.len() == job.nodes.len() { String::new() } else { format!(" on {}", list(nodes)) }
}

fn nodes(job: &Run, notes: &mut Vec<String>) {
    let missing = job.nodes.iter().filter_map(|node| match &node.report {
        NodeReport::Missing(reason) => Some((node, reason.to_string())),
        _ => None,
    });
    let measured = job.nodes.len() - missing.clone().count();
    if measured < job.nodes.len() && job.nodes.len() > 1 {
        notes.push(format!("{measured} of {} measured.", count(job.nodes.len(), "node")));
    }
    for (reason, nodes) in by_reason(missing) {
        notes.push(format!("Nothing was sampled{}: {reason}.", place(job, &nodes)));
    }
    let late = job.sampled_nodes().filter(|(_, usage)| usage.missed_start);
    if let Some(watched) = late.map(|(_, usage)| usage.watched).reduce(Seconds::max) {
        notes.push(format!("Only {watched} of the run was sampled: sampling began after the job had."));
    }
    let with_unread: Vec<_> = job
        .sampled_nodes()
        .filter(|(_, usage)| usage.unread_messages > 0)
        .map(|(node, _)| node.name.as_str())
        .collect();
    if !with_unread.is_empty() {
        notes.push(format!("Some steps{} were not measured: they ran under a release of rightsize that the sampler could not read.", place(job, &with_unread)));
    }
    let partial: Vec<_> =
        job.sampled_nodes().filter(|(_, usage)| !usage.complete && !usage.missed_start).collect();
    if let Some(watched) = partial.iter().map(|(_, usage)| usage.watched).reduce(Seconds::min) {
        let nodes: Vec<_> = partial.iter().map(|(node, _)| node.name.as_str()).collect();
        let why = if job.state.has_ended() { ": the sampler or its node stopped early" } else { "" };
        notes.push(format!("Only the first {watched} was sampled{}{why}.", place(job, &nodes)));
    }
    if job.nodes.iter().all(|node| node.report == NodeReport::Unsampled)
        && job.cpu_time().is_none()
        && job.memory().value().is_none()
    {
        notes.push(
            "CPU and memory were not measured: these rows of accounting have no figures for them.".into(),
        );
    }
}

fn gpus(job: &Run, notes: &mut Vec<String>) {
    let failed =
        job.sampled_nodes().filter_map(|(node, usage)| Some((node, usage.gpus.reason()?.to_string())));
    let is_explained = failed.clone().next().is_some()
        || job.nodes.iter().any(|node| {
            matches!(node.report, NodeReport::Missing(_))
                || (node.ran_no_step() && job.sampled_nodes().next().is_some())
        });
    for (reason, nodes) in by_reason(failed) {
        notes.push(format!("The GPUs{} were not measured: {reason}.", place(job, &nodes)));
    }
    let missing = job.allocation.gpus.unwrap_or(0).saturating_sub(job.gpus().count() as u32);
    if missing > 0 && !is_explained {
        let why = match job.cpu().value().map(|cpu| cpu.source) {
            Some(Source::Cgroup | Source::Processes) => {
                "no step was given it, or the driver does not list it"
            }
            _ if job.accounted_gpu_peaks().0.is_some() => {
                "Slurm's gres/gpuutil is a peak, and says nothing of the mean"
            }
            _ => "the job was not sampled",
        };
        notes.push(format!(
            "{} not measured: {why}.",
            if missing == 1 { "1 GPU was".into() } else { format!("{missing} GPUs were") }
        ));
    }
    let partial = job.gpus().filter_map(|(node, gpu)| {
        let note = match (&gpu.interrupted, gpu.utilization.reason(), gpu.memory_peak.reason()) {
            (Some(reason), ..) => format!("GPU sampling ended early@: {reason}."),
            (_, Some(reason), _) => format!("GPU load was not measured@: {reason}."),
            (_, _, Some(reason)) => format!("GPU memory was not measured@: {reason}."),
            _ if gpu.sharing == GpuSharing::Unconfirmed => {
                "A GPU's figures@ may be another job's: which GPUs were this job's is not certain.".into()
            }
            _ if !node.sampled(gpu) => "The GPUs@ were sampled for only part of the run.".into(),
            _ if !node.watched(gpu) && gpu.is_untouched() => {
                "The samples@ were too far apart to rule out a brief use of a GPU.".into()
            }
            _ => return None,
        };
        Some((node, note))
    });
    notes.extend(
        by_reason(partial).into_iter().map(|(note, nodes)| note.replacen('@', &place(job, &nodes), 1)),
    );
}
