//! A job while it runs: the frame that `rightsize watch` shows.

use super::gaps::gaps;
use super::over_time::{LEGEND, cpu_over_time, memory_over_time};
use super::page::{Page, shorten};
use super::row::{NOT_MEASURED, Row};
use super::summary::write_findings;
use super::{gpu_rows, programs};
use crate::advice::{Assessment, Basis};
use crate::model::{GpuMoment, JobNode, Moment, Run};
use crate::words::count;

/// A running job or component, and each of its nodes' latest sample.
pub struct Running {
    pub so_far: Assessment,
    pub moments: Vec<Option<Moment>>,
}

pub fn frame(parts: &[Running]) -> String {
    let mut page = Page::default();
    for Running { so_far: Assessment { job, advice }, moments } in parts {
        page.banner(format!(
            "rightsize: watching job {} ({})",
            job.id,
            shorten(job.submission.shown_name(), 28)
        ));
        let limit = job.time_limit().map(|limit| format!(" of {limit}")).unwrap_or_default();
        page.line(format!("{} for {}{limit} on {}", job.state, job.elapsed, count(job.nodes.len(), "node")));
        // Before the table, which may be many screens long.
        page.gap();
        page.line(match advice.basis {
            _ if !advice.findings.is_empty() => "So far:",
            Basis::TooShort => "Too early for findings.",
            _ => "No findings so far.",
        });
        write_findings(&advice.findings, &mut page);
        page.gap();
        page.line(format!("{:10}{:<15}{:<34}Over time", "", "Requested", "Now"));
        for (node, moment) in job.nodes.iter().zip(moments) {
            write_node(job, node, moment.as_ref(), &mut page);
        }
        page.line(format!("{LEGEND:>80}"));
        programs::write_table(job, &mut page);
        for note in gaps(job) {
            page.paragraph("", note);
        }
    }
    page.finish()
}

fn write_node(job: &Run, node: &JobNode, moment: Option<&Moment>, page: &mut Page) {
    let (false, Some(usage), Some(now)) = (node.ran_no_step(), node.usage(), moment) else {
        return page.line(format!(
            "Node {}: {}",
            node.name,
            if node.ran_no_step() { "no step has run" } else { NOT_MEASURED }
        ));
    };
    page.line(format!("Node {}:", node.name));
    let or_unknown = |text: Option<String>| text.unwrap_or_else(|| NOT_MEASURED.into());
    let cores = Row::new(
        "  CPU",
        node.cpus.map(|cpus| count(cpus, "core")),
        or_unknown(now.cores.map(|cores| format!("{cores:.1} cores"))),
    );
    let share = now.cores.zip(node.cpus).map(|(cores, cpus)| cores / f64::from(cpus));
    Row { share, over_time: cpu_over_time(job, [node].into_iter()), ..cores }.write(page);

    let allocated = job.memory_on(node);
    let used =
        now.memory.zip(usage.memory.value()).map(|(now, so_far)| format!("{now}, peak {}", so_far.peak));
    let memory = Row::new("  Memory", allocated.map(|memory| memory.to_string()), or_unknown(used));
    let share = now.memory.and_then(|memory| memory.share_of(allocated?));
    Row { share, over_time: memory_over_time(job, [node].into_iter()), ..memory }.write(page);

    for (number, (gpu, now)) in usage.gpus.value().into_iter().flatten().zip(&now.gpus).enumerate() {
        let so_far = gpu_rows::row(job, &format!("  GPU {number}"), node, gpu);
        Row { used: or_unknown(readings(now)), share: now.utilization.map(f64::from), ..so_far }.write(page);
    }
}

fn readings(now: &GpuMoment) -> Option<String> {
    let parts = [
        now.memory.map(|memory| memory.to_string()),
        now.power_w.map(|watts| format!("{watts:.0} W")),
        now.celsius.map(|celsius| format!("{celsius} C")),
    ];
    parts.into_iter().flatten().reduce(|text, part| format!("{text}, {part}"))
}
