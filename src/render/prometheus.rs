//! A node's counters, and a running job on one node, in Prometheus's text format. What was not measured has no series.

use std::fmt::Write;

use super::page::clean;
use crate::model::{Bytes, Event, Failure, GpuMoment, GpuUsage, LiveNode, UnixTime};

/// A name, its help, and how to get its value. Names that end in `_total` are counters.
type OfJob = (&'static str, &'static str, fn(&LiveNode) -> Option<f64>);
type OfGpu = (&'static str, &'static str, fn(&GpuUsage, &GpuMoment) -> Option<f64>);

const JOB: [OfJob; 6] = [
    ("job_start_time_seconds", "When sampling began on this node.", |live| {
        Some(live.usage.started_at.0.floor())
    }),
    ("job_cpus_allocated", "CPUs that the job holds on this node.", |live| live.cpus.map(f64::from)),
    ("job_cpu_seconds_total", "CPU time used.", |live| Some(live.usage.cpu.value()?.time.0)),
    ("job_memory_allocated_bytes", "Memory that the job holds on this node.", |live| {
        live.usage.memory_allocated.map(Bytes::as_f64)
    }),
    ("job_memory_bytes", "Memory in use, without file cache.", |live| live.now.memory.map(Bytes::as_f64)),
    ("job_memory_peak_bytes", "Peak memory so far, without file cache.", |live| {
        Some(live.usage.memory.value()?.peak.as_f64())
    }),
];
const GPU: [OfGpu; 9] = [
    ("gpu_allocated", "1 for each GPU or slice of one that the job holds.", |_, _| Some(1.0)),
    ("gpu_utilization_ratio", "Share of the latest sample in which a kernel ran.", |_, now| {
        now.utilization.map(f64::from)
    }),
    ("gpu_busy_seconds_total", "Time in which a kernel ran.", |gpu, _| Some(gpu.busy()? * gpu.sampled.0)),
    ("gpu_idle_seconds", "How long the GPU has done nothing, with no break.", |_, now| Some(now.idle_for?.0)),
    ("gpu_memory_bytes", "GPU memory in use.", |_, now| now.memory.map(Bytes::as_f64)),
    ("gpu_memory_capacity_bytes", "The GPU's memory.", |gpu, _| gpu.identity.memory_total.map(Bytes::as_f64)),
    ("gpu_power_watts", "Power drawn.", |_, now| now.power_w.map(f64::from)),
    ("gpu_energy_joules_total", "Energy used.", |gpu, _| gpu.energy_j),
    ("gpu_temperature_celsius", "The GPU's temperature.", |_, now| now.celsius.map(f64::from)),
];

fn quoted(text: &str) -> String {
    format!("\"{}\"", clean(text).replace('\\', "\\\\").replace('"', "\\\""))
}

fn family(text: &mut String, name: &str, help: &str, series: impl IntoIterator<Item = (String, f64)>) {
    for (index, (labels, value)) in series.into_iter().enumerate() {
        if index == 0 {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(text, "# HELP rightsize_{name} {help}\n# TYPE rightsize_{name} {kind}");
        }
        // Rounded, so that a counter worked out from a mean never steps back by its last digit.
        let _ = writeln!(text, "rightsize_{name}{{{labels}}} {}", (value * 100.0).round() / 100.0);
    }
}

pub fn metrics(job: u32, user: &str, node: &str, live: &LiveNode, now: UnixTime) -> String {
    let labels = format!("job_id=\"{job}\",user={},node={}", quoted(user), quoted(node));
    let mut text = String::new();
    family(&mut text, "job_sample_time_seconds", "When this was written.", [(labels.clone(), now.0.floor())]);
    for (name, help, value) in JOB {
        family(&mut text, name, help, value(live).map(|value| (labels.clone(), value)));
    }
    for (name, help, value) in GPU {
        let gpus = live.usage.gpus.value().into_iter().flatten().zip(&live.now.gpus).enumerate();
        let series = gpus.filter_map(|(number, (gpu, now))| {
            let uuid = quoted(&gpu.identity.uuid);
            let model = quoted(&gpu.identity.name);
            Some((format!("{labels},gpu=\"{number}\",uuid={uuid},model={model}"), value(gpu, now)?))
        });
        family(&mut text, name, help, series);
    }
    text
}

/// Every kind of failure has a series from the start, so that its first one shows as an increase.
pub fn node_metrics(node: &str, count: impl Fn(Event) -> u64) -> String {
    let labels = format!("node={}", quoted(node));
    let mut text = String::new();
    for (name, help, event) in [
        ("summaries_total", "Summaries written.", Event::SummaryWritten),
        ("idle_cancellations_total", "Jobs cancelled for idle GPUs.", Event::IdleJobCancelled),
    ] {
        family(&mut text, name, help, [(labels.clone(), count(event) as f64)]);
    }
    let series = |failure: Failure| {
        (format!("{labels},kind=\"{}\"", failure.name()), count(Event::Failed(failure)) as f64)
    };
    family(&mut text, "failures_total", "Failures, by the part that failed.", Failure::ALL.map(series));
    text
}
