//! Several runs at once: an array, a script's history, or a line for each of many jobs.

use std::collections::BTreeMap;

use super::page::{Page, shorten};
use super::summary::{freed, memory_caveat, verdict, write_findings, write_request};
use crate::advice::{Advice, GroupAdvice, Spread, count, index_ranges, list, percent};
use crate::usage::{Bytes, JobId, JobState, JobUsage, Seconds};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupKind {
    Array,
    Script,
    Name,
    SnakemakeRule,
    NextflowProcess,
}

impl GroupKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Array => "array",
            Self::Script => "script",
            Self::Name => "name",
            Self::SnakemakeRule => "snakemake-rule",
            Self::NextflowProcess => "nextflow-process",
        }
    }
}

pub struct Group {
    pub kind: GroupKind,
    pub name: String,
    /// How many runs are in each state, those that have not ended included.
    pub states: BTreeMap<JobState, u32>,
    /// The last run that ended, whose request the advice starts from.
    pub latest: Option<JobUsage>,
    pub advice: GroupAdvice,
}

impl Group {
    pub fn runs(&self) -> u32 {
        self.states.values().fold(0, |sum, &runs| sum.saturating_add(runs))
    }

    fn members(&self, ids: impl Iterator<Item = JobId>) -> String {
        if self.kind != GroupKind::Array {
            return list(ids);
        }
        let mut indices: Vec<u32> = ids.filter_map(|id| Some(id.array?.1)).collect();
        indices.sort_unstable();
        indices.dedup();
        index_ranges(&indices)
    }
}

pub fn group(group: &Group) -> String {
    let mut page = Page::default();
    let name = group
        .latest
        .as_ref()
        .and_then(|job| job.submission.name.as_ref())
        .filter(|_| group.kind == GroupKind::Array);
    let title = format!(
        "{} {}{}",
        group.kind.name(),
        group.name,
        name.map(|name| format!(" ({name})")).unwrap_or_default()
    );
    page.banner(format!("rightsize: {}", shorten(title, 60)));
    let states: Vec<String> =
        group.states.iter().rev().map(|(state, runs)| format!("{runs} {state}")).collect();
    page.paragraph(
        "",
        format!(
            "{}: {}",
            count(group.runs(), if group.kind == GroupKind::Array { "task" } else { "run" }),
            states.join(", ")
        ),
    );
    if let Some(latest) = &group.latest {
        page.gap();
        write_table(latest, &group.advice, &mut page);
        page.gap();
        write_exceptions(group, &mut page);
        write_advice(latest, &group.advice, &mut page);
    }
    page.banner("end rightsize");
    page.finish()
}

fn write_table(latest: &JobUsage, advice: &GroupAdvice, page: &mut Page) {
    type Figure = fn(f64) -> String;
    let memory = latest.allocation.memory.map(|memory| memory.split(latest.node_count()).to_string());
    let gpus = latest.allocation.gpus.filter(|&gpus| gpus > 0);
    let rows: [(&str, Option<String>, Option<Spread>, Figure); 4] = [
        ("Time", latest.time_limit().map(|limit| limit.to_string()), advice.elapsed, |seconds| {
            Seconds(seconds).to_string()
        }),
        ("CPU", latest.allocation.cpus.map(|cpus| count(cpus, "core")), advice.cores, |cores| {
            format!("{cores:.1} cores")
        }),
        ("Memory", memory, advice.memory, |bytes| Bytes(bytes as u64).to_string()),
        ("GPU", gpus.map(|gpus| count(gpus, "GPU")), advice.gpu_utilization, |busy| {
            format!("{} busy", percent(busy))
        }),
    ];
    let mut line = |label: &str, [requested, least, median, most]: [&str; 4]| {
        page.line(format!("{label:<10}{requested:<15}{least:<15}{median:<15}{most}"))
    };
    line("", ["Requested", "Least", "Median", "Most"]);
    for (label, requested, spread, figure) in
        rows.into_iter().filter(|row| row.0 != "GPU" || gpus.is_some() || row.2.is_some())
    {
        let used = spread.map_or(["not measured".into(), String::new(), String::new()], |spread| {
            [spread.least, spread.median, spread.most].map(figure)
        });
        line(label, [requested.as_deref().unwrap_or("-"), &used[0], &used[1], &used[2]]);
    }
}

fn write_exceptions(group: &Group, page: &mut Page) {
    let mut failed = BTreeMap::<JobState, Vec<JobId>>::new();
    for &(id, state) in &group.advice.failed {
        failed.entry(state).or_default().push(id);
    }
    for (state, ids) in failed {
        page.paragraph("", format!("{state}: {}", shorten(group.members(ids.into_iter()), 300)));
    }
    for what in ["memory", "time"] {
        let mut ids = group
            .advice
            .outliers
            .iter()
            .filter(|outlier| outlier.1 == what)
            .map(|outlier| outlier.0)
            .peekable();
        if ids.peek().is_some() {
            page.paragraph(
                "",
                format!(
                    "Far above the rest in {what}, and driving the request: {}",
                    shorten(group.members(ids), 300)
                ),
            );
        }
    }
    if latest_is_accounted(group) {
        page.paragraph(
            "",
            "Slurm's memory figure is polled: it can miss a brief peak, and can include file cache.",
        );
    }
}

fn latest_is_accounted(group: &Group) -> bool {
    group.latest.as_ref().is_some_and(|job| {
        job.memory().value().is_some_and(|memory| memory.source == crate::usage::Source::Accounting)
    })
}

fn write_advice(latest: &JobUsage, group: &GroupAdvice, page: &mut Page) {
    let advice = &group.advice;
    page.gap();
    write_findings(&advice.findings, page);
    if advice.findings.is_empty() && advice.next_request.is_empty() {
        page.paragraph("", verdict(advice, false));
    }
    let as_flags = latest.submission.interactive;
    write_request(
        "Next time, for all of them, in place of the same options:",
        &advice.next_request,
        as_flags,
        page,
    );
    page.append(memory_caveat(latest, advice));
    if let Some(freed) = freed(advice) {
        page.line(freed);
    }
    if let Some(parts) = &group.split {
        page.gap();
        page.line("Or submit it in two parts:");
        for part in parts {
            page.verbatim(
                format!("  sbatch --array={} {}", index_ranges(&part.indices), part.next_request.join(" "))
                    .trim_end(),
            );
        }
    }
}

pub fn job_lines_header() -> String {
    format!(
        "{:<14} {:<16} {:<13} {:>11} {:>5} {:>5} {:>5} {:>5}  Findings\n",
        "Job", "Name", "State", "Elapsed", "Time", "CPU", "Mem", "GPU"
    )
}

/// The shares of the request that were used.
pub fn job_line(job: &JobUsage, advice: &Advice) -> String {
    let [time, cpu, memory, gpu] = [
        job.time_limit().and_then(|limit| job.elapsed.share_of(limit)).filter(|_| job.has_run()),
        job.cpu().value().and_then(|cpu| cpu.efficiency),
        job.memory().value().filter(|memory| memory.is_known()).and_then(crate::usage::MemoryTotal::share),
        Spread::of(job.gpus().filter_map(|(_, gpu)| gpu.busy())).map(|spread| spread.mean),
    ]
    .map(|share| share.map_or_else(|| "-".into(), percent));
    let name = shorten(job.submission.name.as_deref().unwrap_or("-"), 16);
    let rules: Vec<&str> = advice.findings.iter().map(|finding| finding.rule.as_str()).collect();
    let line = format!(
        "{:<14} {name:<16} {:<13} {:>11} {time:>5} {cpu:>5} {memory:>5} {gpu:>5}  {}",
        job.id,
        job.state,
        job.elapsed,
        rules.join(" ")
    );
    line.trim_end().to_owned() + "\n"
}
