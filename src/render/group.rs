//! Several runs at once: an array, or a script's history.

use std::collections::BTreeMap;

use super::gaps::POLLED_MEMORY;
use super::page::{Page, clean, shorten};
use super::summary::{freed, write_findings, write_request};
use super::verdict::{grounds, held_back, key, memory_caveat, without_request};
use crate::advice::{Figure, Figures, GroupAdvice, typed};
use crate::history::{Group, GroupKind};
use crate::model::{Bytes, JobId, JobState, Resource, Run, Seconds, Spread};
use crate::words::{count, index_ranges, list, percent};

pub const NEXT_TIME: &str = "Next time, change these options for all of them:";

pub const EDITED: &str = "The script has been edited since these runs, and may now need more.";

impl Group {
    pub fn title(&self) -> String {
        let name = match (&self.latest, self.kind) {
            (Some(job), GroupKind::Array) => job.submission.title(),
            _ => None,
        };
        format!(
            "{} {}{}",
            self.kind.name(),
            self.name,
            name.map(|name| format!(" ({name})")).unwrap_or_default()
        )
    }

    /// Returns what tells this workload from others of its name.
    pub fn place(&self) -> Option<String> {
        let folder = self.folder.as_ref()?;
        Some(match &self.program {
            Some(program) if !self.name.ends_with(program) => format!("{program}, in {folder}"),
            _ => format!("In {folder}"),
        })
    }

    /// Returns a line such as "8 tasks: 1 FAILED, 7 COMPLETED".
    pub fn tally(&self) -> String {
        let states: Vec<String> =
            self.states.iter().rev().map(|(state, runs)| format!("{runs} {state}")).collect();
        format!(
            "{}: {}",
            count(self.runs(), if self.kind == GroupKind::Array { "task" } else { "run" }),
            states.join(", ")
        )
    }

    /// Returns "task 3", "tasks 1-3,7" or "jobs 5 and 6", so that no id can be taken for a count.
    fn members(&self, ids: impl Iterator<Item = JobId>) -> String {
        let ids: Vec<JobId> = ids.collect();
        let plural = |members: usize| if members == 1 { "" } else { "s" };
        if self.kind != GroupKind::Array {
            return format!("job{} {}", plural(ids.len()), list(ids));
        }
        let mut indices: Vec<u32> = ids.iter().filter_map(|id| Some(id.array?.1)).collect();
        indices.sort_unstable();
        indices.dedup();
        format!("task{} {}", plural(indices.len()), index_ranges(&indices))
    }
}

pub fn group(group: &Group) -> String {
    let mut page = Page::default();
    page.banner(format!("rightsize: {}", shorten(group.title(), 60)));
    page.paragraph("", group.tally());
    if let Some(place) = group.place() {
        page.paragraph("", shorten(place, 300));
    }
    if let Some(latest) = &group.latest {
        page.gap();
        let heading = ("", ["Requested", "Least", "Median", "Most"].map(String::from));
        let measures = measures(latest, &group.advice);
        for (label, [requested, least, median, most]) in
            [heading].into_iter().chain(measures.iter().map(|measure| (measure.label, measure.cells())))
        {
            page.line(format!("{label:<10}{requested:<15}{least:<15}{median:<15}{most}"));
        }
        page.gap();
        for note in exceptions(group) {
            page.paragraph("", note);
        }
        write_advice(latest, &group.advice, &mut page);
    }
    page.banner("end rightsize");
    page.finish()
}

/// One resource over a group's runs.
pub struct Measure {
    pub label: &'static str,
    requested: Option<String>,
    /// What was requested, in the unit of `spread`.
    pub limit: Option<f64>,
    pub of_run: Figure,
    pub spread: Option<Spread>,
    pub figure: fn(f64) -> String,
}

impl Measure {
    /// Requested, least, median and most.
    pub fn cells(&self) -> [String; 4] {
        let [least, median, most] =
            self.spread.map_or(["not measured".into(), String::new(), String::new()], |spread| {
                [spread.least, spread.median, spread.most].map(self.figure)
            });
        [self.requested.clone().unwrap_or_else(|| "-".into()), least, median, most]
    }
}

pub fn measures(latest: &Run, advice: &GroupAdvice) -> Vec<Measure> {
    let time = latest.time_limit();
    let cpus = latest.allocation.cpus;
    let memory = latest.allocation.memory.map(|memory| memory.split(latest.node_count()));
    let gpus = latest.allocation.gpus.filter(|&gpus| gpus > 0);
    let measure = |label, requested, limit, of_run: Figure, figure| {
        let spread = Spread::of(advice.figures.iter().filter_map(of_run));
        Measure { label, requested, limit, of_run, spread, figure }
    };
    let busy: fn(f64) -> String = if advice.advice.cpus_are_threads {
        |threads| format!("{threads:.1} threads")
    } else {
        |cores| format!("{cores:.1} cores")
    };
    let mut measures = vec![
        measure(
            "Time",
            time.map(|limit| limit.to_string()),
            time.map(|limit| limit.0),
            Figures::SECONDS,
            |seconds| Seconds(seconds).to_string(),
        ),
        measure(
            "CPU",
            cpus.map(|cpus| count(cpus, advice.advice.cpu_noun())),
            cpus.map(f64::from),
            Figures::CORES,
            busy,
        ),
        measure(
            "Memory",
            memory.map(|memory| memory.to_string()),
            memory.map(Bytes::as_f64),
            Figures::MEMORY,
            |bytes| Bytes(bytes as u64).to_string(),
        ),
    ];
    if gpus.is_some() || advice.gpu_utilization.is_some() {
        measures.push(measure(
            "GPU",
            gpus.map(|gpus| count(gpus, "GPU")),
            Some(1.0),
            Figures::GPU_UTILIZATION,
            |busy| format!("{} busy", percent(busy)),
        ));
    }
    measures
}

/// The runs that failed or stand out, and what limits the figures.
pub fn exceptions(group: &Group) -> Vec<String> {
    let mut failed = BTreeMap::<JobState, Vec<JobId>>::new();
    for &(id, state) in &group.advice.failed {
        failed.entry(state).or_default().push(id);
    }
    let mut notes: Vec<_> = failed
        .into_iter()
        .map(|(state, ids)| format!("{state}: {}", shorten(group.members(ids.into_iter()), 300)))
        .collect();
    for resource in [Resource::Memory, Resource::Time] {
        let mut ids = group
            .advice
            .outliers
            .iter()
            .filter_map(|&(id, stands_out_in)| (stands_out_in == resource).then_some(id))
            .peekable();
        if ids.peek().is_some() {
            notes.push(format!(
                "Far above the rest in {}, and driving the request: {}",
                key(resource),
                shorten(group.members(ids), 300)
            ));
        }
    }
    if group.was_edited {
        notes.push(EDITED.into());
    }
    if latest_is_accounted(group) {
        notes.push(POLLED_MEMORY.into());
    }
    notes
}

pub fn split_commands(group: &GroupAdvice) -> Vec<String> {
    let parts = group.split.iter().flatten();
    parts
        .map(|part| {
            clean(
                format!(
                    "sbatch --array={} {}",
                    index_ranges(&part.indices),
                    typed(&part.next_request).join(" ")
                )
                .trim_end(),
            )
        })
        .collect()
}

fn latest_is_accounted(group: &Group) -> bool {
    group.latest.as_ref().is_some_and(|job| {
        job.memory().value().is_some_and(|memory| memory.source == crate::model::Source::Accounting)
    })
}

fn write_advice(latest: &Run, group: &GroupAdvice, page: &mut Page) {
    let advice = &group.advice;
    page.gap();
    write_findings(&advice.findings, page);
    if advice.findings.is_empty() && !advice.has_request() {
        page.paragraph("", without_request(advice));
    }
    let as_flags = latest.submission.interactive;
    write_request(NEXT_TIME, advice, as_flags, page);
    if let Some(caveat) = memory_caveat(latest, advice) {
        page.line(caveat)
    }
    for note in held_back(advice) {
        page.paragraph("", note);
    }
    for sentence in grounds(latest, advice).into_iter().chain(freed(advice)) {
        page.paragraph("", sentence);
    }
    if group.split.is_some() {
        page.gap();
        page.line("Or submit it in two parts:");
        for command in split_commands(group) {
            page.verbatim(format!("  {command}"));
        }
    }
}
