//! Many GPUs at a glance: a row for each node, and in it a stripe for each GPU.

use std::fmt::Write;

use maud::{Markup, html};

use super::chart::{slots, stretches, time_axis};
use crate::model::{GpuUsage, JobNode, Run, Spread};
use crate::render::gpu_rows::busy_share;
use crate::render::over_time::IDLE;
use crate::words::percent;

const COLUMNS: u32 = 64;
/// Each shade's upper end and its name.
const LEVELS: [(f64, &str); 6] =
    [(IDLE, "idle"), (0.2, "under 20%"), (0.4, "40%"), (0.6, "60%"), (0.8, "80%"), (f64::INFINITY, "more")];

pub fn section(job: &Run) -> Markup {
    html! {
        h2 { "Each GPU" }
        p.soft { "A stripe for each GPU, from the job's start to its end. Beside each node is its least busy GPU's mean." }
        div.heat.key {
            @for (level, (_, name)) in LEVELS.iter().enumerate() {
                span { svg viewBox="0 0 1 1" preserveAspectRatio="none" { path class={ "l" (level) } d="M0 .5h1" {} } (name) }
            }
        }
        div.heat {
            @for (node, usage) in job.sampled_nodes() {
                @if let Some(gpus) = usage.gpus.value().filter(|gpus| !gpus.is_empty()) { (row(job, node, gpus)) }
            }
            span {} (time_axis(job.run_length())) span {}
        }
    }
}

fn row(job: &Run, node: &JobNode, gpus: &[GpuUsage]) -> Markup {
    let mut paths = LEVELS.map(|_| String::new());
    for (y, gpu) in gpus.iter().enumerate() {
        let shares = slots(job.run_length(), COLUMNS, busy_share(job, &[(node, gpu)]));
        let levels: Vec<_> = shares
            .iter()
            .map(|&share| LEVELS.iter().position(|level| share.is_some_and(|share| share < level.0)))
            .collect();
        for (x, width, level) in stretches(&levels) {
            let _ = level.map(|level| write!(paths[level], "M{x} {y}h{width}"));
        }
    }
    let least = Spread::of(gpus.iter().filter_map(GpuUsage::busy))
        .map_or_else(|| "-".into(), |spread| percent(spread.least));
    html! {
        span { (node.name) }
        svg viewBox={ "0 -.5 " (COLUMNS) " " (gpus.len()) } preserveAspectRatio="none" role="img" aria-label={ "The GPUs of " (node.name) } {
            @for (level, path) in paths.iter().enumerate().filter(|(_, path)| !path.is_empty()) { path class={ "l" (level) } d=(path) {} }
        }
        span { (least) }
    }
}
