//! Boils a run and its advice down to a flat row.

use std::borrow::Cow;

use crate::advice::{Advice, Policy};
use crate::history::workload::Workload;
use crate::model::{Bytes, GpuSharing, Holding, Inventory, MemoryTotal, Run, RunRow, Use};

/// A resource that is used to this share is well used. What could be freed is what a job holds beyond that.
pub const WELL_USED: f64 = 0.7;
/// A path's end says the most, and a line for syslog must stay short.
const MAX_NAME_CHARS: usize = 200;

pub fn row_of<'a>(job: &'a Run, advice: &Advice, inventory: &'a Inventory, policy: &Policy) -> RunRow<'a> {
    let submission = &job.submission;
    let text = |text: &'a Option<String>| text.as_deref().map(Cow::from);
    let workload = Workload::of(submission, job.script.as_ref());
    let rules: Vec<&str> = advice.findings.iter().map(|finding| finding.rule.name()).collect();
    let gpu_type = job.allocation.gpu_kind.as_deref().or_else(|| only_gpu_kind(job, inventory));
    RunRow {
        id: job.id,
        cluster: text(&submission.cluster),
        user: text(&submission.user),
        account: text(&submission.account),
        partition: text(&submission.partition),
        qos: text(&submission.qos),
        workload: short_name(&workload.shown_name()).into(),
        workload_key: workload.lasting_key(job.id),
        state: job.state,
        started_at: job.started_at,
        ended_at: job.ended_at(),
        elapsed: job.elapsed,
        time_limit: job.time_limit(),
        nodes: job.node_count(),
        billing: job.allocation.billing,
        gpu_type: job.has_gpus().then(|| gpu_type.unwrap_or("(unknown type)").into()),
        gpus: gpus(job),
        cores: cores(job),
        memory: memory(job, policy),
        findings: rules.join(" ").into(),
        // One task's request could kill its siblings.
        next_request: if job.id.array.is_some() { "".into() } else { advice.options().join(" ").into() },
        tool_request: advice
            .tool_request
            .as_ref()
            .filter(|_| job.id.array.is_none())
            .map(|request| request.text().into()),
        cuts: advice.cuts,
        was_given: false,
    }
}

pub fn short_name(name: &str) -> String {
    match name.char_indices().nth_back(MAX_NAME_CHARS) {
        Some((cut, _)) => format!("...{}", &name[cut..]),
        None => name.into(),
    }
}

/// A job cannot do with less than `least`, however little it uses.
fn use_of(held: f64, share_used: f64, least: f64) -> Use {
    let used = held * share_used.clamp(0.0, 1.0);
    Use { of: held, used, freeable: (held - (used / WELL_USED).max(least)).max(0.0) }
}

/// Each GPU is judged alone, so that a busy one does not hide an idle one. A shared GPU is not the job's to free.
fn gpus(job: &Run) -> Holding {
    let own: Vec<_> = job.gpus().filter(|(_, gpu)| gpu.sharing != GpuSharing::Shared).collect();
    let telling = own.iter().filter(|(node, gpu)| node.sampled(gpu) && gpu.sharing == GpuSharing::Exclusive);
    let uses = telling.filter_map(|(_, gpu)| Some(use_of(1.0, gpu.busy()?, 0.0)));
    let listed = Some(own.len() as u32).filter(|&listed| listed > 0);
    Holding {
        held: job.allocation.gpus.max(listed).map(f64::from),
        measured: uses.reduce(|a, b| Use {
            of: a.of + b.of,
            used: a.used + b.used,
            freeable: a.freeable + b.freeable,
        }),
    }
}

fn cores(job: &Run) -> Holding {
    let held = job.allocation.cpus.map(f64::from);
    let share = job.cpu().value().filter(|cpu| cpu.complete).and_then(|cpu| cpu.efficiency);
    Holding { held, measured: share.map(|share| use_of(held.unwrap_or(0.0), share, job.node_count().into())) }
}

fn memory(job: &Run, policy: &Policy) -> Holding {
    let held = job.allocation.memory.unwrap_or_default();
    let peak = job.memory().value().copied().filter(|memory| memory.complete).filter(MemoryTotal::is_known);
    // A run that was killed for memory has none to spare, whatever peak was seen.
    let least = if job.ran_out_of_memory() { held } else { policy.min_memory.times(job.node_count()) };
    let use_at = |peak: MemoryTotal| {
        use_of(held.as_f64(), peak.all_nodes.share_of(held).unwrap_or(0.0), least.as_f64())
    };
    Holding { held: job.allocation.memory.map(Bytes::as_f64), measured: peak.map(use_at) }
}

/// Accounting has a GPU's type only where the site tracks it, but many partitions have just one.
fn only_gpu_kind<'a>(job: &Run, inventory: &'a Inventory) -> Option<&'a str> {
    let shapes = &inventory.partition(job.submission.partition.as_deref()?)?.shapes;
    let mut kinds = shapes.iter().flat_map(|shape| &shape.gpus).map(|(kind, _)| kind.as_str());
    kinds.next().filter(|first| !first.is_empty() && kinds.all(|kind| kind == *first))
}
