//! The JSON that programs read. Keys are only ever added; shares are 0 to 1, and `null` means not measured.

use serde_json::{Value, json};

use super::gaps::gaps;
use super::programs::OTHER;
use super::verdict::{key, reason, unread_history};
use crate::advice::{Advice, Freed, JobPart, typed};
use crate::history::Group;
use crate::model::{
    Bytes, Certainty, GpuSharing, GpuUsage, GpuVendor, JobId, JobNode, JobProgram, JobState, Run, Seconds,
    Source, Spread, StepRecord,
};

pub const SCHEMA: u32 = 1;

pub fn rounded(number: impl Into<f64>) -> f64 {
    (number.into() * 1e6).round() / 1e6
}

fn whole(seconds: Seconds) -> u64 {
    seconds.0.round() as u64
}

fn bytes(size: Bytes) -> u64 {
    size.0
}

fn source(source: Source) -> &'static str {
    match source {
        Source::Cgroup => "cgroup",
        Source::Processes => "processes",
        Source::Accounting => "accounting",
        Source::Imported => "imported",
        Source::Unknown => "unknown",
    }
}

fn certainty(certainty: Certainty) -> &'static str {
    match certainty {
        Certainty::Exact => "exact",
        Certainty::AtLeast => "at_least",
        Certainty::Rough => "rough",
    }
}

fn findings(advice: &Advice) -> Value {
    let findings = advice.findings.iter();
    findings.map(|finding| json!({"rule": finding.rule.name(), "severity": finding.severity.to_string(), "message": finding.message})).collect()
}

fn held_back(advice: &Advice) -> Value {
    advice
        .held_back
        .iter()
        .map(|held| json!({"resource": key(held.resource), "reason": reason(&held.reason)}))
        .collect()
}

pub fn job(job: &Run, advice: &Advice) -> Value {
    let cpu = job.cpu().value().copied();
    let memory = job.memory().value().copied().filter(crate::model::MemoryTotal::is_known);
    let is_job = job.id != JobId::NONE;
    let is_log = job.is_only_a_gpu_log();
    let (accounted_utilization, accounted_memory) = job.accounted_gpu_peaks();
    // One task's request could kill its siblings, so the array's is in its group.
    let no_request = Advice::default();
    let request = if job.id.array.is_some() { &no_request } else { advice };
    json!({
        "id": is_job.then(|| job.id.to_string()),
        "name": (!is_log).then_some(&job.submission.name),
        "user": job.submission.user,
        "cluster": job.submission.cluster,
        "state": (!is_log).then(|| job.state.to_string()),
        "elapsed_s": job.known_elapsed().filter(|_| !is_log).map(whole),
        "time_limit_s": job.time_limit().map(whole),
        "started_at": Some(job.started_at.0 as u64).filter(|&start| start > 0),
        "partition": job.submission.partition,
        "cpu": {
            "allocated": job.allocation.cpus,
            "time_s": job.cpu_time().map(|time| rounded(time.0)),
            "efficiency": cpu.and_then(|cpu| cpu.efficiency).map(rounded),
            "peak_cores": cpu.and_then(|cpu| cpu.peak_cores).map(rounded),
            "source": cpu.map(|cpu| source(cpu.source)),
            "complete": cpu.map(|cpu| cpu.complete),
        },
        "memory": {
            "allocated_bytes": job.allocation.memory.map(bytes),
            "peak_bytes": memory.map(|memory| memory.all_nodes.0),
            "efficiency": memory.and_then(|memory| memory.all_nodes.share_of(job.allocation.memory?)).map(rounded),
            "fullest_node_peak_bytes": memory.map(|memory| memory.peak.0),
            "cache_peak_bytes": memory.and_then(|memory| memory.cache).map(bytes),
            "certainty": memory.map(|memory| certainty(memory.certainty)),
            "source": memory.map(|memory| source(memory.source)),
            "complete": memory.map(|memory| memory.complete),
        },
        "gpus_allocated": job.allocation.gpus,
        "gpus": job.gpus().map(|(node, usage)| gpu(node, usage)).collect::<Value>(),
        "accounted_gpu_peaks": {"utilization": accounted_utilization.map(rounded), "memory_bytes": accounted_memory.map(bytes)},
        "nodes": job.nodes.iter().filter(|node| node.is_named()).map(node).collect::<Value>(),
        "steps": job.accounting().into_iter().flat_map(|rows| &rows.steps).map(step).collect::<Value>(),
        "programs": job.has_programs().then(|| programs(job)),
        "session": job.is_session(),
        "notes": if job.has_run() { gaps(job).into_iter().chain(unread_history(advice)).collect() } else { Vec::new() },
        "findings": findings(advice),
        "portal_url": advice.portal_url,
        "next_request": request.options(),
        "tool_request": tool_request(request),
        "held_back": held_back(request),
        "stage_split": request.stage_split.iter().flat_map(|split| &split.parts).map(job_part).collect::<Value>(),
        "based_on_runs": advice.based_on_runs,
        "risk": risk(request),
        "auto": job.auto.map(|auto| json!({"asked_bytes": auto.asked.0, "given_bytes": auto.given.0, "per_cpu": auto.is_per_cpu})),
    })
}

fn tool_request(advice: &Advice) -> Value {
    advice.tool_request.as_ref().map_or(Value::Null, |request| {
        json!({"tool": request.tool.name(), "lines": request.lines(), "instructions": request.instructions()})
    })
}

fn risk(advice: &Advice) -> Value {
    json!({"memory": advice.risk.memory.map(rounded), "time": advice.risk.time.map(rounded)})
}

/// The last row has what the others leave of the job's CPU time.
fn programs(job: &Run) -> Value {
    let programs = job.programs();
    let row = |name: &str, cpu_time: Option<Seconds>, memory: Option<Bytes>, program: Option<&JobProgram>| {
        let whole = program.map(JobProgram::whole);
        json!({
            "name": name,
            "cpu_time_s": cpu_time.map(|time| rounded(time.0)),
            "memory_peak_bytes": memory.map(bytes),
            "fullest_node_peak_bytes": whole.map(|whole| whole.memory_peak).or(memory).map(bytes),
            "gpu_memory_peak_bytes": program.and_then(|program| program.gpu_memory_peak).map(bytes),
            "gpu_utilization": program.and_then(|program| program.gpu_utilization).map(rounded),
            "first_s": whole.map(|whole| rounded(whole.from.0)),
            "last_s": whole.map(|whole| rounded(whole.to.0)),
            "killed": program.is_some_and(|program| program.was_killed),
        })
    };
    let named = programs.iter().map(|program| {
        row(&program.name, Some(program.whole().cpu_time), Some(program.memory_on_all_nodes), Some(program))
    });
    named.chain([row(OTHER, job.other_cpu_time(&programs), job.other_memory_peak(), None)]).collect()
}

fn job_part((part, freed): &(JobPart, Freed)) -> Value {
    json!({
        "programs": part.programs,
        "elapsed_s": whole(freed.during),
        "next_request": typed(&part.next_request),
        "drops_gpu_options": part.drops_gpu_options,
        "freed": {"gpus": freed.gpus, "cores": freed.cores, "memory_bytes": freed.memory.0},
    })
}

fn gpu(node: &JobNode, gpu: &GpuUsage) -> Value {
    let text = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    json!({
        "node": node.is_named().then_some(&node.name),
        "vendor": gpu.identity.vendor.map(|vendor| match vendor {
            GpuVendor::Nvidia => "nvidia",
            GpuVendor::Amd => "amd",
        }),
        "uuid": text(&gpu.identity.uuid),
        "name": text(&gpu.identity.name),
        "index": gpu.identity.index,
        "utilization": gpu.busy().map(rounded),
        "memory_peak_bytes": gpu.memory_peak.value().copied().map(bytes),
        "memory_total_bytes": gpu.identity.memory_total.map(bytes),
        "energy_j": gpu.energy_j.map(|joules| joules.round() as u64),
        "power_w": gpu.power_w.map(|watts| (f64::from(watts) * 10.0).round() / 10.0),
        "sm_activity": gpu.unit_activity.map(rounded),
        "tensor_activity": gpu.matrix_activity.map(rounded),
        "memory_activity": gpu.memory_activity.map(rounded),
        "peak_celsius": gpu.health.peak_celsius,
        "shared": gpu.sharing == GpuSharing::Shared,
    })
}

fn node(node: &JobNode) -> Value {
    json!({
        "name": node.name,
        "cpus": node.cpus,
        "ran_no_step": node.ran_no_step(),
        "cpu_time_s": node.usage().and_then(|usage| Some(rounded(usage.cpu.value()?.time.0))),
        "memory_peak_bytes": node.usage().and_then(|usage| Some(usage.memory.value()?.peak.0)),
    })
}

fn step(step: &StepRecord) -> Value {
    json!({
        "id": step.step.to_string(),
        "state": step.state.map(JobState::name),
        "elapsed_s": step.elapsed.map(whole),
        "tasks": step.tasks,
        "cpu_time_s": step.cpu_time.map(|time| (time.0 * 1000.0).round() / 1000.0),
        "largest_task_bytes": step.largest_task.map(bytes).filter(|&memory| memory > 0),
    })
}

fn spread(spread: Option<Spread>) -> Value {
    spread.map_or(Value::Null, |spread| {
        json!({"min": rounded(spread.least), "median": rounded(spread.median), "mean": rounded(spread.mean), "max": rounded(spread.most)})
    })
}

pub fn group(group: &Group) -> Value {
    let advice = &group.advice;
    let split = advice.split.iter().flatten().map(
        |part| json!({"array": crate::words::index_ranges(&part.indices), "next_request": typed(&part.next_request)}),
    );
    json!({
        "kind": group.kind.name(),
        "name": group.name,
        "folder": group.folder,
        "runs": group.runs(),
        "states": group.states.iter().map(|(state, runs)| (state.name(), *runs)).collect::<Value>(),
        "elapsed_s": spread(advice.elapsed),
        "cores": spread(advice.cores),
        "memory_peak_bytes": spread(advice.memory),
        "gpu_utilization": spread(advice.gpu_utilization),
        "failed": advice.failed.iter().map(|(id, _)| id.to_string()).collect::<Value>(),
        "outliers": advice.outliers.iter().map(|(id, what)| json!({"id": id.to_string(), "in": key(*what)})).collect::<Value>(),
        "findings": findings(&advice.advice),
        "next_request": advice.advice.options(),
        "tool_request": tool_request(&advice.advice),
        "held_back": held_back(&advice.advice),
        "based_on_runs": advice.advice.based_on_runs,
        "risk": risk(&advice.advice),
        "split": split.collect::<Value>(),
    })
}
