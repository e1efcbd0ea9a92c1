//! A job's programs in words: its stages for the summary, and the whole table for everything else.

use super::page::{Page, cell, clean, columns, shorten};
use crate::advice::{Freed, JobPart, StageSplit, typed};
use crate::model::{Bytes, JobProgram, Run, Seconds, Stage, Stint};
use crate::words::{count, list, percent};

const MAX_STAGE_LINES: usize = 4;
/// This is the name of what was too brief to see, or too small to keep.
pub const OTHER: &str = "other";

struct Line<'a> {
    label: String,
    names: Vec<&'a str>,
    span: Stint,
    gpu_utilization: Option<f64>,
}

/// Writes the stages, or the programs of the only one. A single program needs no line, since it is the job.
pub fn write_stages(job: &Run, page: &mut Page) {
    let programs = job.programs();
    let lines = match job.stages(&programs).as_slice() {
        [only] if only.names().len() > 1 => program_lines(job, only),
        [] | [_] => return,
        stages => stage_lines(job, stages),
    };
    let label_width = lines.iter().map(|line| line.label.len() + 1).fold(10, usize::max);
    let width = if job.gpus().next().is_some() { 36 } else { 46 } - label_width;
    for Line { label, names, span, gpu_utilization } in lines {
        page.line(format!(
            "{label:<label_width$}{}{:>11}{:>12}{:>11}  {}",
            cell(together(&names, width), width),
            span.run_time(),
            format!("{:.1} cores", span.cores()),
            span.memory_peak,
            gpu_utilization.map(|busy| format!("GPU {:>4}", percent(busy))).unwrap_or_default()
        ));
    }
    page.gap();
}

fn stage_lines<'a>(job: &Run, stages: &[Stage<'a>]) -> Vec<Line<'a>> {
    let of_all = if stages.len() > MAX_STAGE_LINES { format!("/{}", stages.len()) } else { String::new() };
    let line = |index: usize| Line {
        label: format!("Stage {}{of_all}", index + 1),
        names: stages[index].names(),
        span: stages[index].span,
        gpu_utilization: job.gpu_utilization_in(&stages[index].span),
    };
    most_telling(job, stages).into_iter().map(line).collect()
}

/// Where one of them was on the GPUs, the load is that one's alone.
fn program_lines<'a>(job: &Run, stage: &Stage<'a>) -> Vec<Line<'a>> {
    let is_load_owned = stage.programs.iter().any(|(program, _)| program.used_gpus);
    let line = |&(program, stint): &(&'a JobProgram, Stint)| Line {
        label: "Program".into(),
        names: vec![&program.name],
        span: Stint { memory_peak: stint.memory_peak.min(stage.span.memory_peak), ..stint },
        gpu_utilization: if is_load_owned { program.gpu_utilization } else { job.gpu_utilization_in(&stint) },
    };
    stage.programs.iter().take(MAX_STAGE_LINES).map(line).collect()
}

/// Returns the positions of the stages that there is room for: the one with most memory, and then the longest.
fn most_telling(job: &Run, stages: &[Stage<'_>]) -> Vec<usize> {
    let was_killed = |stage: &Stage<'_>| stage.programs.iter().any(|(program, _)| program.was_killed);
    let fullest =
        (0..stages.len()).max_by_key(|&index| (was_killed(&stages[index]), stages[index].span.memory_peak));
    let cpu_time = job.cpu().value().map(|cpu| cpu.time).unwrap_or_default();
    let weight = |&index: &usize| {
        let span = stages[index].span;
        let shares = [span.length().share_of(job.run_length()), span.cpu_time.share_of(cpu_time)];
        shares.into_iter().flatten().sum::<f64>() + if Some(index) == fullest { 2.0 } else { 0.0 }
    };
    let mut chosen: Vec<usize> = (0..stages.len()).collect();
    chosen.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    chosen.truncate(MAX_STAGE_LINES);
    chosen.sort_unstable();
    chosen
}

/// "bwa mem + samtools sort", or as many of the names as fit.
fn together(names: &[&str], width: usize) -> String {
    let with_first = |shown: usize| match names.len() - shown {
        0 => names.join(" + "),
        more => format!("{} + {more} more", names[..shown].join(" + ")),
    };
    let fitting = (1..=names.len()).rev().map(with_first).find(|text| columns(&clean(text)) <= width);
    shorten(fitting.unwrap_or_else(|| names.join(" + ")), width)
}

/// Returns the heading and then a row for each program, or nothing if none was seen.
pub fn rows(job: &Run) -> Vec<Vec<String>> {
    let programs = job.programs();
    if programs.is_empty() {
        return Vec::new();
    }
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let size = |memory: Option<Bytes>| or_dash(memory.map(|memory| memory.to_string()));
    let heading = ["Program", "From", "For", "CPU time", "Memory", "GPU", "GPU mem"].map(String::from);
    let named = programs.iter().map(|program| {
        let whole = program.whole();
        [
            program.name.clone(),
            whole.from.to_string(),
            whole.run_time().to_string(),
            whole.cpu_time.to_string(),
            size(Some(whole.memory_peak)),
            or_dash(program.gpu_utilization.map(percent)),
            size(program.gpu_memory_peak),
        ]
    });
    let other_cpu_time = job.other_cpu_time(&programs);
    let other = (other_cpu_time >= Some(Seconds(0.5)) || job.other_memory_peak().is_some()).then(|| {
        let cpu_time = or_dash(other_cpu_time.map(|time| time.to_string()));
        [
            OTHER.into(),
            or_dash(None),
            or_dash(None),
            cpu_time,
            size(job.other_memory_peak()),
            or_dash(None),
            or_dash(None),
        ]
    });
    let shown = if programs.iter().any(|program| program.used_gpus) { 7 } else { 5 };
    [heading].into_iter().chain(named).chain(other).map(|row| row[..shown].to_vec()).collect()
}

/// A name that is too long for its column gets a line of its own.
pub fn write_table(job: &Run, page: &mut Page) {
    let rows = rows(job);
    let Some(heading) = rows.first() else { return };
    let width_of =
        |column: usize| rows.iter().map(|row| columns(&clean(&row[column])) + 2).max().unwrap_or(0);
    let widths: Vec<usize> = (1..heading.len()).map(width_of).collect();
    let room = (super::page::WIDTH - 2).saturating_sub(widths.iter().sum()).min(width_of(0));
    page.gap();
    for (index, row) in rows.iter().enumerate() {
        let name = clean(format!("{}{}", if index == 0 { "" } else { "  " }, row[0]));
        let figures: Vec<String> =
            row[1..].iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}")).collect();
        let fits = columns(&name) <= room + 2;
        if !fits {
            page.line(&name);
        }
        page.line(cell(if fits { &name } else { "" }, room + 2) + &figures.concat());
    }
    let job_peak = job.memory().value().map(|memory| memory.peak);
    if job.node_programs().any(|(.., program)| Some(program.whole().memory_peak) > job_peak) {
        page.line("Unlike the job's, a program's memory includes its libraries and mapped files.");
    }
}

pub const SPLIT_HEADING: &str =
    "Split into jobs, chained with --dependency=afterok, it could ask instead for:";

/// Returns a sentence for each part of a split.
pub fn split_parts(split: &StageSplit) -> Vec<String> {
    let words = |(index, (part, _)): (usize, &(JobPart, Freed))| {
        let without = part.drops_gpu_options.then(|| "no GPU options".to_owned());
        let options = Some(typed(&part.next_request).join(" ")).filter(|options| !options.is_empty());
        let changes: Vec<String> = options.into_iter().chain(without).collect();
        let changes = if changes.is_empty() { "what this job did".into() } else { changes.join(", and ") };
        format!("{}. {}: {changes}", index + 1, part.programs)
    };
    split.parts.iter().enumerate().map(words).collect()
}

pub fn split_frees(split: &StageSplit) -> String {
    let of_part = |(_, freed): &(JobPart, Freed)| {
        let amounts = [
            (freed.gpus > 0).then(|| count(freed.gpus, "GPU")),
            (freed.cores > 0).then(|| count(freed.cores, "core")),
            (freed.memory > Bytes::ZERO).then(|| freed.memory.to_string()),
        ];
        let amounts = list(amounts.into_iter().flatten());
        (!amounts.is_empty()).then(|| format!("{amounts} for {}", freed.during))
    };
    format!(
        "The split would free {}. Pass files on through shared storage.",
        split.parts.iter().filter_map(of_part).collect::<Vec<_>>().join("; then ")
    )
}

pub fn write_split(split: &StageSplit, page: &mut Page) {
    page.gap();
    page.line(SPLIT_HEADING);
    for part in split_parts(split) {
        page.wrap("  ", "     ", part);
    }
    page.paragraph("", split_frees(split));
}
