//! A job's CPU, memory and GPUs over time, with its programs, steps and idle phases marked.

use std::fmt::Write;

use maud::{Markup, html};

use super::chart::{HEIGHT, figure, slots, steps, stretches, time_axis};
use super::heat;
use crate::model::{GpuUsage, JobNode, Run, Seconds, StepId, Stint};
use crate::render::over_time::{IDLE, cpu_share, memory_share};
use crate::words::count;

const SLOTS: u32 = 128;
/// More GPUs than this share a heat map.
const MAX_GPU_CHARTS: usize = 8;
/// An idle stretch is marked from this many slots on.
const SHORTEST_PHASE: usize = 3;

/// A step or a program's stint. Its start and end are shares of the run.
struct Span {
    name: String,
    start: f64,
    end: f64,
}

pub fn section(job: &Run) -> Markup {
    let length = job.run_length();
    let spans = spans(job);
    let cpu = slots(length, SLOTS, cpu_share(job, job.nodes.iter()));
    let memory = slots(length, SLOTS, memory_share(job, job.nodes.iter()));
    let gpus: Vec<_> = job
        .gpus()
        .filter(|(_, gpu)| gpu.utilization_series.values().len() + gpu.memory_series.values().len() > 0)
        .collect();
    let has = |shares: &[Option<f64>]| shares.iter().any(Option::is_some);
    let cores = job.allocation.cpus.map(|cpus| format!("top: {}", count(cpus, "core"))).unwrap_or_default();
    let limit = job
        .memory()
        .value()
        .and_then(|memory| memory.allocated)
        .map(|limit| format!("top: {limit}"))
        .unwrap_or_default();
    let chart = |title: &str, scale: &str, shapes: Markup| {
        figure(
            title,
            scale,
            SLOTS as usize,
            &html! { (shapes) path.mark d=(marks(&spans)) {} },
            &time_axis(length),
        )
    };
    html! {
        @if has(&cpu) || has(&memory) || !gpus.is_empty() {
            h2 { "Over time" }
            p.soft { "Orange is an idle phase, and a gap was not measured." @if !spans.is_empty() { " Dotted lines are the starts and ends of steps." } }
            div.programs { (lanes(&program_spans(job))) }
            (lanes(&spans))
            @if has(&cpu) { (chart("CPU", &cores, activity(&cpu))) }
            @if has(&memory) { (chart(if job.nodes.len() > 1 { "Memory, on the fullest node" } else { "Memory" }, &limit, html! { path.area d=(steps(&memory, true)) {} })) }
            @if gpus.len() > MAX_GPU_CHARTS {
                (chart(&count(gpus.len(), "GPU"), "top: all 100% busy", activity(&slots(length, SLOTS, crate::render::gpu_rows::busy_share(job, &gpus)))))
                (heat::section(job))
            } @else {
                @for &(node, gpu) in &gpus {
                    @let memory = gpu.identity.memory_total.map(|total| format!("; line: memory, top {total}")).unwrap_or_default();
                    (chart(&job.gpu_name(node, gpu), &format!("top: 100% busy{memory}"), gpu_shapes(job, node, gpu)))
                }
            }
        }
    }
}

fn activity(shares: &[Option<f64>]) -> Markup {
    let is_idle: Vec<bool> = shares.iter().map(|share| share.is_some_and(|share| share < IDLE)).collect();
    html! {
        @for (x, width, _) in stretches(&is_idle).filter(|&(_, width, is_idle)| is_idle && width >= SHORTEST_PHASE) {
            rect.rest x=(x) width=(width) height=(HEIGHT) {}
        }
        path.area d=(steps(shares, true)) {}
    }
}

fn gpu_shapes(job: &Run, node: &JobNode, gpu: &GpuUsage) -> Markup {
    let length = job.run_length();
    let start = job.start_of(node);
    let memory = slots(length, SLOTS, |from, to| {
        Some(gpu.memory_series.peak_between(from - start, to - start)? / gpu.identity.memory_total?.as_f64())
    });
    html! {
        (activity(&slots(length, SLOTS, crate::render::gpu_rows::busy_share(job, &[(node, gpu)]))))
        path.second d=(steps(&memory, false)) {}
    }
}

/// The charts leave suspended time out and accounting does not, so a suspended job's steps cannot be placed.
fn spans(job: &Run) -> Vec<Span> {
    let rows = if job.suspended() < Seconds(1.0) { job.accounting() } else { None };
    let steps = rows.into_iter().flat_map(|rows| &rows.steps);
    let share = |time: Seconds| time.share_of(job.run_length()).map(|share| share.min(1.0));
    let span = |step: &crate::model::StepRecord| {
        let start = step.started_at?.since(job.started_at);
        Some(Span {
            name: format!("step {}", step.step),
            start: share(start)?,
            end: share(start + step.elapsed?)?,
        })
    };
    steps.filter(|step| step.step < StepId::INTERACTIVE).filter_map(span).collect()
}

fn program_spans(job: &Run) -> Vec<Span> {
    let length = job.run_length();
    let share = |time: Seconds| time.share_of(length).unwrap_or(0.0).min(1.0);
    let mut spans = Vec::new();
    for program in job.programs() {
        let span = |stint: &Stint| Span {
            name: program.name.clone(),
            start: share(stint.from),
            end: share(stint.to),
        };
        spans.extend(program.stints.iter().map(span));
    }
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    spans
}

fn marks(spans: &[Span]) -> String {
    spans.iter().flat_map(|span| [span.start, span.end]).fold(String::new(), |mut path, share| {
        let _ = write!(path, "M{:.1} 0V{HEIGHT}", share * f64::from(SLOTS));
        path
    })
}

/// Spans that overlap go in lanes of their own, unless it is only by the time between two samples.
fn lanes(spans: &[Span]) -> Markup {
    const SLIGHT: f64 = 0.01;
    let mut lanes: Vec<Vec<&Span>> = Vec::new();
    for span in spans {
        match lanes.iter_mut().find(|lane| lane.last().is_some_and(|last| last.end <= span.start + SLIGHT)) {
            Some(lane) => lane.push(span),
            None => lanes.push(vec![span]),
        }
    }
    html! {
        @for lane in lanes {
            div.lane { @for Span { name, start, end } in lane {
                span title=(name) style=(format!("left:{:.1}%;width:{:.1}%", (start * 100.0).min(99.0), (end - start) * 100.0)) { (name) }
            } }
        }
    }
}
