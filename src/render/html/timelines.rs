//! A job's CPU, memory and GPUs over time, with its programs, steps and idle phases marked.

use std::fmt::Write;

use maud::{Markup, html};

use super::chart::{HEIGHT, Scale, figure, highest, slots, steps, stretches, time_axis};
use super::heat;
use crate::model::{Bytes, GpuUsage, JobNode, Run, Seconds, StepId, Stint};
use crate::render::gpu_rows::busy_share;
use crate::render::over_time::{IDLE, cpu_share, memory_share};
use crate::words::count;

const SLOTS: u32 = 128;
/// More GPUs than this share a heat map.
const MAX_GPU_CHARTS: usize = 8;
/// An idle stretch is marked from this many slots on.
const SHORTEST_PHASE: usize = 3;
/// A job with fewer cores than this busy is idle, however many it has.
const IDLE_CORES: f64 = 0.02;

/// A step or a program's stint. Its start and end are shares of the run.
struct Span {
    name: String,
    start: f64,
    end: f64,
}

/// One chart, before it is framed.
struct Chart {
    title: String,
    caption: String,
    shapes: Markup,
}

pub fn section(job: &Run, cpu_noun: &str) -> Markup {
    let spans = spans(job);
    let gpus: Vec<_> = job
        .gpus()
        .filter(|(_, gpu)| gpu.utilization_series.values().len() + gpu.memory_series.values().len() > 0)
        .collect();
    let gpu_load = slots(job.run_length(), SLOTS, busy_share(job, &gpus));
    let mut charts: Vec<Chart> =
        cpu_chart(job, cpu_noun, &gpu_load).into_iter().chain(memory_chart(job)).collect();
    let has_heat_map = gpus.len() > MAX_GPU_CHARTS;
    if has_heat_map {
        charts.push(Chart {
            title: count(gpus.len(), "GPU"),
            caption: "top: all 100% busy".into(),
            shapes: load(&gpu_load),
        });
    } else {
        charts.extend(gpus.iter().map(|&(node, gpu)| gpu_chart(job, node, gpu)));
    }
    html! {
        @if !charts.is_empty() {
            h2 { "Over time" }
            p.soft { "Orange shading is an idle phase, and a gap was not measured." @if !spans.is_empty() { " Dotted lines are the starts and ends of steps." } }
            div.programs { (lanes(&program_spans(job))) }
            (lanes(&spans))
            @for Chart { title, caption, shapes } in &charts {
                @let shapes = html! { (shapes) path.mark d=(marks(&spans)) {} };
                (figure(title, caption, SLOTS as usize, &shapes, &time_axis(job.run_length())))
            }
            @if has_heat_map { (heat::section(job)) }
        }
    }
}

/// Cores that wait while a GPU works are not an idle phase.
fn cpu_chart(job: &Run, cpu_noun: &str, gpu_load: &[Option<f64>]) -> Option<Chart> {
    let cpus = job.allocation.cpus?;
    let share = cpu_share(job, job.nodes.iter());
    let cores = slots(job.run_length(), SLOTS, |from, to| Some(share(from, to)? * f64::from(cpus)));
    let most = highest(&cores)?;
    // A scale of less than one core would blow noise up into a shape.
    let scale = Scale::fitted(most.max(1.0), Some(cpus.into()));
    let is_idle = |(cores, gpus): (&Option<f64>, &Option<f64>)| {
        cores.is_some_and(|cores| cores < IDLE_CORES) && gpus.is_none_or(|load| load < IDLE)
    };
    let idle: Vec<bool> = cores.iter().zip(gpu_load).map(is_idle).collect();
    Some(Chart {
        title: "CPU".into(),
        caption: format!("up to {most:.1} {cpu_noun}s; {}", scale.note(&count(cpus, cpu_noun))),
        shapes: html! { (idle_phases(&idle)) (use_and_request(&cores, scale)) },
    })
}

fn memory_chart(job: &Run) -> Option<Chart> {
    let limit = job.memory().value()?.allocated?;
    let share = memory_share(job, job.nodes.iter());
    let bytes = slots(job.run_length(), SLOTS, |from, to| Some(share(from, to)? * limit.as_f64()));
    let most = highest(&bytes)?;
    let scale = Scale::fitted(most, Some(limit.as_f64()));
    Some(Chart {
        title: if job.nodes.len() > 1 { "Memory, on the fullest node" } else { "Memory" }.into(),
        caption: format!("up to {}; {}", Bytes(most as u64), scale.note(&limit.to_string())),
        shapes: use_and_request(&bytes, scale),
    })
}

fn gpu_chart(job: &Run, node: &JobNode, gpu: &GpuUsage) -> Chart {
    let length = job.run_length();
    let start = job.start_of(node);
    let bytes = slots(length, SLOTS, |from, to| gpu.memory_series.peak_between(from - start, to - start));
    // The driver's own few MiB on an empty GPU are not worth a line.
    let most = highest(&bytes).filter(|&most| !gpu.identity.is_empty_with(Bytes(most as u64)));
    let total = gpu.identity.memory_total;
    let memory = most.map(|most| Scale::fitted(most, total.map(Bytes::as_f64)).shares(&bytes));
    let of_total = total.map(|total| format!(" of {total}")).unwrap_or_default();
    let line = most.map(|most| format!("; line: memory, up to {}{of_total}", Bytes(most as u64)));
    Chart {
        title: job.gpu_name(node, gpu),
        caption: format!("top: 100% busy{}", line.unwrap_or_default()),
        shapes: html! {
            (load(&slots(length, SLOTS, busy_share(job, &[(node, gpu)]))))
            @if let Some(memory) = memory { path.second d=(steps(&memory, false)) {} }
        },
    }
}

fn use_and_request(values: &[Option<f64>], scale: Scale) -> Markup {
    html! {
        path.area d=(steps(&scale.shares(values), true)) {}
        @if let Some(request) = scale.request {
            path.limit d=(format!("M0 {:.1}H{SLOTS}", HEIGHT * (1.0 - request / scale.end))) {}
        }
    }
}

fn load(shares: &[Option<f64>]) -> Markup {
    let idle: Vec<bool> = shares.iter().map(|share| share.is_some_and(|share| share < IDLE)).collect();
    html! { (idle_phases(&idle)) path.area d=(steps(shares, true)) {} }
}

fn idle_phases(idle: &[bool]) -> Markup {
    html! {
        @for (x, width, _) in stretches(idle).filter(|&(_, width, is_idle)| is_idle && width >= SHORTEST_PHASE) {
            rect.rest x=(x) width=(width) height=(HEIGHT) {}
        }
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
