//! The table of what was requested and used.

use super::gpu_rows;
use super::page::{Page, shorten};
use crate::advice::{count, percent};
use crate::usage::{Bytes, Certainty, JobNode, JobUsage, NodeReport, Seconds, Series, Source};

const SLOTS: u32 = 20;
pub const LEGEND: &str = "_ idle  . <15%  - <40%  + <70%  # more";
pub const IDLE: f64 = 0.005;
/// Less than this is not worth a row.
const NOTABLE: Bytes = Bytes::mib(50);
pub const NOT_MEASURED: &str = "not measured";

/// From the most rows to the fewest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    EachGpu,
    EachNode,
    Spread,
}

#[derive(Default)]
pub struct Row {
    pub label: String,
    pub requested: String,
    pub used: String,
    pub share: Option<f64>,
    pub over_time: String,
}

impl Row {
    pub fn new(label: &str, requested: Option<String>, used: String) -> Self {
        Self {
            label: label.into(),
            requested: requested.unwrap_or_else(|| "-".into()),
            used,
            ..Self::default()
        }
    }

    pub fn write(self, page: &mut Page) {
        let Self { label, requested, used, over_time, .. } = self;
        let share = self.share.map(percent).unwrap_or_default();
        let room = if share.is_empty() && over_time.is_empty() { 55 } else { 27 };
        page.line(format!(
            "{label:<10}{:<15}{:<27}{share:>4}   {over_time}",
            shorten(requested, 14),
            shorten(used, room)
        ));
    }
}

/// `share` gives the share in use between two times of the run. A blank is a time that was not measured.
pub fn over_time(job: &JobUsage, share: impl Fn(Seconds, Seconds) -> Option<f64>) -> String {
    let slot = job.run_length() / f64::from(SLOTS);
    let mark = |index: u32| match share(slot * f64::from(index), slot * f64::from(index + 1)) {
        None => ' ',
        Some(..IDLE) => '_',
        Some(..0.15) => '.',
        Some(..0.4) => '-',
        Some(..0.7) => '+',
        Some(_) => '#',
    };
    (0..SLOTS).map(mark).collect::<String>().trim_end().into()
}

/// The sum of the series' means over the sum of their capacities, among those that were measured then.
pub fn mean_share(parts: &[(Seconds, &Series, f64)], from: Seconds, to: Seconds) -> Option<f64> {
    let measured = parts.iter().filter_map(|&(start, series, capacity)| {
        Some((series.mean_between(from - start, to - start)?, capacity))
    });
    measured.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(used, capacity)| used / capacity)
}

/// Time, CPU and memory.
pub fn totals(job: &JobUsage) -> Vec<Row> {
    if job.is_only_a_gpu_log() {
        return Vec::new();
    }
    let limit = job.time_limit();
    let limit_text = limit
        .map(|limit| limit.to_string())
        .or_else(|| job.request().filter(|request| request.unlimited).map(|_| "no limit".into()));
    let share = limit.and_then(|limit| job.elapsed.share_of(limit));
    let time = Row { share, ..Row::new("Time", limit_text, job.elapsed.to_string()) };
    [time, cpu_row(job)].into_iter().chain(memory_rows(job)).collect()
}

pub fn write(job: &JobUsage, detail: Detail, page: &mut Page) {
    let mut rows = Page::default();
    for row in totals(job) {
        row.write(&mut rows);
    }
    if job.nodes.len() > 1
        && detail <= Detail::EachNode
        && job.nodes.iter().any(|node| node.usage().is_some())
    {
        if let Some(row) = gpu_rows::unmeasured(job) {
            row.write(&mut rows)
        }
        for node in &job.nodes {
            node_rows(job, node, detail, &mut rows);
        }
    } else {
        gpu_rows::write(job, &job.gpus().collect::<Vec<_>>(), "", detail == Detail::EachGpu, &mut rows);
        if let Some(row) = gpu_rows::unmeasured(job) {
            row.write(&mut rows)
        }
        if job.nodes.len() > 1 {
            node_spread(job, &mut rows);
        }
    }
    gpu_rows::write_steps(job, &mut rows);
    if let Some(io) = job.io().filter(|io| io.read + io.written >= NOTABLE) {
        Row::new("Storage", Some(String::new()), format!("read {}, wrote {}", io.read, io.written))
            .write(&mut rows);
    }

    let has_timeline =
        job.sampled_nodes().any(|(_, usage)| usage.cpu.value().is_some_and(|cpu| !cpu.levels.is_empty()))
            || job.gpus().any(|(_, gpu)| gpu.utilization_series.values().len() > 0);
    page.line(format!(
        "{:10}{:<15}{:<34}{}",
        "",
        "Requested",
        "Used",
        if has_timeline { "Over time" } else { "" }
    ));
    page.append(rows);
    if has_timeline {
        page.line(format!("{LEGEND:>80}"));
    }
}

fn cores(mean: f64, peak: Option<f64>) -> String {
    peak.map_or_else(
        || format!("{mean:.1} cores"),
        |peak| format!("{mean:.1} cores, peak {:.1}", peak.max(mean)),
    )
}

pub fn cpu_over_time<'a>(job: &JobUsage, nodes: impl Iterator<Item = &'a JobNode>) -> String {
    over_time(job, cpu_share(job, nodes))
}

/// The share of the nodes' cores that was busy between two times.
pub fn cpu_share<'a>(
    job: &JobUsage,
    nodes: impl Iterator<Item = &'a JobNode>,
) -> impl Fn(Seconds, Seconds) -> Option<f64> {
    let part = |node: &'a JobNode| {
        Some((job.start_of(node), &node.usage()?.cpu.value()?.series, f64::from(node.cpus?)))
    };
    let parts: Vec<_> = nodes.filter_map(part).collect();
    move |from, to| mean_share(&parts, from, to)
}

fn cpu_row(job: &JobUsage) -> Row {
    let requested = job.allocation.cpus.map(|cpus| count(cpus, "core"));
    let Some(&cpu) = job.cpu().value() else { return Row::new("CPU", requested, unmeasured(job)) };
    let used = if cpu.source == Source::Accounting {
        format!("{} (Slurm's figure)", cores(cpu.cores, None))
    } else {
        cores(cpu.cores, cpu.peak_cores)
    };
    Row {
        share: cpu.efficiency,
        over_time: cpu_over_time(job, job.nodes.iter()),
        ..Row::new("CPU", requested, used)
    }
}

fn unmeasured(job: &JobUsage) -> String {
    if !job.nodes.is_empty() && job.nodes.iter().all(JobNode::ran_no_step) {
        "no step ran"
    } else {
        NOT_MEASURED
    }
    .into()
}

pub fn memory_over_time<'a>(job: &JobUsage, nodes: impl Iterator<Item = &'a JobNode>) -> String {
    over_time(job, memory_share(job, nodes))
}

/// How full the fullest of the nodes was between two times.
pub fn memory_share<'a>(
    job: &JobUsage,
    nodes: impl Iterator<Item = &'a JobNode>,
) -> impl Fn(Seconds, Seconds) -> Option<f64> {
    let part = |node: &'a JobNode| {
        Some((job.start_of(node), &node.usage()?.memory.value()?.series, job.memory_on(node)?.as_f64()))
    };
    let parts: Vec<_> = nodes.filter_map(part).collect();
    move |from: Seconds, to: Seconds| {
        let shares = parts.iter().filter_map(|&(start, series, limit)| {
            Some(series.peak_between(from - start, to - start)? / limit)
        });
        // Holding a little memory is not idleness.
        shares.reduce(f64::max).map(|share| if share > 0.0 { share.max(IDLE) } else { share })
    }
}

fn memory_rows(job: &JobUsage) -> Vec<Row> {
    let per_node =
        |memory: Bytes| if job.nodes.len() > 1 { format!("{memory}/node") } else { memory.to_string() };
    let Some(&memory) = job.memory().value() else {
        let requested = job.allocation.memory.map(|all| per_node(all.split(job.node_count())));
        return vec![Row::new("Memory", requested, unmeasured(job))];
    };
    let used = match memory.certainty {
        Certainty::Exact => format!("{} peak", memory.peak),
        Certainty::AtLeast => format!("{} peak or more", memory.peak),
        Certainty::Rough => format!("{} (Slurm's figure)", memory.peak),
    };
    let over_time = memory_over_time(job, job.nodes.iter());
    let share = memory.share().filter(|_| memory.is_known());
    let row = Row { share, over_time, ..Row::new("Memory", memory.allocated.map(per_node), used) };
    let cache = memory.cache.filter(|&cache| cache >= NOTABLE && cache >= memory.peak * 0.1);
    let cache = cache.map(|cache| {
        Row::new("", Some(String::new()), format!("and {cache} of file cache, which is not counted"))
    });
    [row].into_iter().chain(cache).collect()
}

fn node_rows(job: &JobUsage, node: &JobNode, detail: Detail, page: &mut Page) {
    let usage = match &node.report {
        _ if node.ran_no_step() => return page.line(format!("Node {}: no step ran", node.name)),
        NodeReport::Sampled(usage) => usage,
        NodeReport::Missing(_) => return page.line(format!("Node {}: {NOT_MEASURED}", node.name)),
        NodeReport::NoStep | NodeReport::Unsampled => return,
    };
    page.line(format!("Node {}:", node.name));
    if let Some(cpu) = usage.cpu.value() {
        let mean = job.busy_cores(usage).unwrap_or(0.0);
        let row = Row::new("  CPU", node.cpus.map(|cpus| count(cpus, "core")), cores(mean, cpu.peak()));
        Row {
            share: node.cpus.map(|cpus| mean / f64::from(cpus)),
            over_time: cpu_over_time(job, [node].into_iter()),
            ..row
        }
        .write(page);
    }
    if let Some(memory) = usage.memory.value() {
        let allocated = job.memory_on(node);
        let row = Row::new(
            "  Memory",
            allocated.map(|allocated| allocated.to_string()),
            format!("{} peak", memory.peak),
        );
        let share = allocated.and_then(|allocated| memory.peak.share_of(allocated));
        Row { share, over_time: memory_over_time(job, [node].into_iter()), ..row }.write(page);
    }
    let gpus: Vec<_> = usage.gpus.value().into_iter().flatten().map(|gpu| (node, gpu)).collect();
    gpu_rows::write(job, &gpus, "  ", detail == Detail::EachGpu, page);
}

/// "least 3% (a), median 80%, most 90% (b)".
pub fn spread<T>(
    mut parts: Vec<(f64, T)>,
    figure: impl Fn(f64) -> String,
    name: impl Fn(&T) -> String,
) -> Option<String> {
    parts.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (least, most) = (parts.first()?, parts.last()?);
    let named = |part: &(f64, T)| format!("{} ({})", figure(part.0), name(&part.1));
    Some(format!("from {} to {}, median {}", named(least), named(most), figure(parts[parts.len() / 2].0)))
}

fn node_spread(job: &JobUsage, page: &mut Page) {
    let busy = job
        .sampled_nodes()
        .filter_map(|(node, usage)| Some((job.busy_cores(usage)? / f64::from(node.cpus?), node)));
    let peaks =
        job.sampled_nodes().filter_map(|(node, usage)| Some((usage.memory.value()?.peak.as_f64(), node)));
    let name = |node: &&JobNode| node.name.clone();
    let lines = [
        ("CPU", spread(busy.collect(), percent, name)),
        ("memory", spread(peaks.collect(), |peak| Bytes(peak as u64).to_string(), name)),
    ];
    for (index, (what, text)) in lines.into_iter().filter_map(|(what, text)| Some((what, text?))).enumerate()
    {
        page.paragraph(&format!("{:10}", if index == 0 { "Nodes" } else { "" }), format!("{what} {text}"));
    }
}
