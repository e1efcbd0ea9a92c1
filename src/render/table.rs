//! The table of what was requested and used.

use super::gpu_rows;
use super::over_time::{LEGEND, cpu_over_time, memory_over_time};
use super::page::Page;
use super::row::{NOT_MEASURED, Row, USED_WIDTH, spread};
use crate::model::{Bytes, Certainty, JobNode, MemoryUsage, NodeReport, Reason, Run, Seconds, Source};
use crate::words::{count, percent};

/// Less than this is not worth a row.
const NOTABLE: Bytes = Bytes::mib(50);

/// How much a table shows. The case with the most rows is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    EachGpu,
    EachNode,
    Spread,
}

/// Returns the rows of time, CPU and memory. `cpu_noun` is the word for one of the job's CPUs.
pub fn totals(job: &Run, cpu_noun: &str) -> Vec<Row> {
    if job.is_only_a_gpu_log() {
        return Vec::new();
    }
    let limit = job.time_limit();
    let limit_text = limit
        .map(|limit| limit.to_string())
        .or_else(|| job.request().filter(|request| request.unlimited).map(|_| "no limit".into()));
    let share = limit.and_then(|limit| job.known_elapsed()?.share_of(limit));
    let elapsed = job.known_elapsed().map_or_else(|| NOT_MEASURED.into(), |elapsed| elapsed.to_string());
    let time = Row { share, ..Row::new("Time", limit_text, elapsed) };
    [time, cpu_row(job, cpu_noun)].into_iter().chain(memory_rows(job)).collect()
}

pub fn write(job: &Run, cpu_noun: &str, detail: Detail, page: &mut Page) {
    let mut rows = Page::default();
    let totals = totals(job, cpu_noun);
    let has_timeline = totals.iter().any(|row| !row.over_time.is_empty())
        || (job.run_length() > Seconds::ZERO
            && job.gpus().any(|(_, gpu)| gpu.utilization_series.values().len() > 0));
    for row in totals {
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
            node_rows(job, node, cpu_noun, detail, &mut rows);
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

fn busy(mean: f64, peak: Option<f64>, cpu_noun: &str) -> String {
    peak.map_or_else(
        || format!("{mean:.1} {cpu_noun}s"),
        |peak| format!("{mean:.1} {cpu_noun}s, peak {:.1}", peak.max(mean)),
    )
}

/// Marks a figure as accounting's, in words that leave room for it in its cell.
fn slurms_figure(figure: impl std::fmt::Display) -> String {
    let in_full = format!("{figure} (Slurm's figure)");
    if in_full.len() <= USED_WIDTH { in_full } else { format!("{figure} (Slurm's)") }
}

fn cpu_row(job: &Run, cpu_noun: &str) -> Row {
    let requested = job.allocation.cpus.map(|cpus| count(cpus, cpu_noun));
    let Some(&cpu) = job.cpu().value() else {
        let used = job.cpu_time().map_or_else(|| unmeasured(job), |time| format!("{time} of CPU time"));
        return Row::new("CPU", requested, used);
    };
    let used = if cpu.source == Source::Accounting {
        slurms_figure(busy(cpu.cores, None, cpu_noun))
    } else {
        busy(cpu.cores, cpu.peak_cores, cpu_noun)
    };
    Row {
        share: cpu.efficiency,
        over_time: cpu_over_time(job, job.nodes.iter()),
        ..Row::new("CPU", requested, used)
    }
}

fn unmeasured(job: &Run) -> String {
    if !job.nodes.is_empty() && job.nodes.iter().all(JobNode::ran_no_step) {
        Reason::NoStep.to_string()
    } else {
        NOT_MEASURED.into()
    }
}

fn memory_rows(job: &Run) -> Vec<Row> {
    let per_node =
        |memory: Bytes| if job.nodes.len() > 1 { format!("{memory}/node") } else { memory.to_string() };
    let Some(&memory) = job.memory().value() else {
        let requested = job.allocation.memory.map(|all| per_node(all.split(job.node_count())));
        return vec![Row::new("Memory", requested, unmeasured(job))];
    };
    let used = match memory.certainty {
        Certainty::Exact => format!("{} peak", memory.peak),
        Certainty::AtLeast => format!("{} peak or more", memory.peak),
        Certainty::Rough => slurms_figure(memory.peak),
    };
    let over_time = memory_over_time(job, job.nodes.iter());
    let share = if memory.is_known() { memory.share() } else { None };
    let row = Row { share, over_time, ..Row::new("Memory", memory.allocated.map(per_node), used) };
    let most = |figure: fn(&MemoryUsage) -> Option<Bytes>| {
        job.node_memories().filter_map(figure).max().unwrap_or_default()
    };
    let needed_files = most(|memory| memory.files.map(|files| files.mapped + files.reread));
    let beside_the_peak = [
        (most(|memory| memory.kernel), "of kernel memory"),
        (needed_files, "of files that it mapped or read again"),
        (memory.cache.unwrap_or_default() - needed_files, "of file cache, which is not counted"),
    ];
    let notable =
        beside_the_peak.into_iter().filter(|&(size, _)| size >= NOTABLE && size >= memory.peak * 0.1);
    [row]
        .into_iter()
        .chain(notable.map(|(size, what)| Row::new("", Some(String::new()), format!("and {size} {what}"))))
        .collect()
}

fn node_rows(job: &Run, node: &JobNode, cpu_noun: &str, detail: Detail, page: &mut Page) {
    let usage = match &node.report {
        _ if node.ran_no_step() => return page.line(format!("Node {}: no step ran", node.name)),
        NodeReport::Sampled(usage) => usage,
        NodeReport::Missing(_) => return page.line(format!("Node {}: {NOT_MEASURED}", node.name)),
        NodeReport::NoStep | NodeReport::Unsampled => return,
    };
    page.line(format!("Node {}:", node.name));
    if let Some(cpu) = usage.cpu.value() {
        let mean = job.busy_cores(usage).unwrap_or(0.0);
        let row =
            Row::new("  CPU", node.cpus.map(|cpus| count(cpus, cpu_noun)), busy(mean, cpu.peak(), cpu_noun));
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

fn node_spread(job: &Run, page: &mut Page) {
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
