//! A user's morning look at the cluster: jobs, free GPUs, last week's waste, and files.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use super::fleet::idle_now::Sighting;
use super::fleet::{verdict, write_workloads};
use super::page::{Page, cell, shorten, shorten_start};
use super::pending::why_waiting;
use crate::history::fleet::Fleet;
use crate::model::{FileUsage, JobState, Measured, NodeState, QueuedJob};
use crate::words::{count, list, local_time};

const MAX_ROWS: usize = 20;

/// Each part that could not be had says why.
pub struct Checkup {
    pub jobs: Measured<Vec<QueuedJob>>,
    /// This is what was seen of the GPUs of some or all of the running jobs.
    pub sightings: Vec<Sighting>,
    pub nodes: Measured<Vec<NodeState>>,
    pub last_week: Measured<Fleet>,
    pub files: Vec<FileUsage>,
    pub zone: TimeZone,
}

pub fn checkup(checkup: &Checkup) -> String {
    fn section<T>(title: &str, content: &Measured<T>, page: &mut Page, write: impl FnOnce(&T, &mut Page)) {
        page.gap();
        page.banner(title);
        match content {
            Measured::Value(content) => write(content, page),
            Measured::Missing(reason) => page.paragraph("", format!("Not known: {reason}.")),
        }
    }
    let mut page = Page::default();
    section("Your running jobs", &checkup.jobs, &mut page, |jobs, page| {
        write_running(jobs, &checkup.sightings, page)
    });
    section("Your waiting jobs", &checkup.jobs, &mut page, |jobs, page| {
        write_waiting(jobs, &checkup.zone, page)
    });
    section("GPUs and nodes", &checkup.nodes, &mut page, |nodes, page| {
        write_free_gpus(nodes, page);
        write_down(nodes, page);
    });
    section("Your last 7 days", &checkup.last_week, &mut page, write_waste);
    page.gap();
    page.banner("Your files");
    if checkup.files.is_empty() {
        page.line("Name the folders to look at: rightsize checkup PATH...");
    }
    for files in &checkup.files {
        write_files(files, &checkup.zone, &mut page);
    }
    page.finish()
}

fn write_rest(all: usize, noun: &str, page: &mut Page) {
    match all {
        0 => page.line("None."),
        1..=MAX_ROWS => {}
        _ => page.line(format!("And {}.", count(all - MAX_ROWS, &format!("more {noun}")))),
    }
}

fn name(queued: &QueuedJob) -> String {
    cell(queued.job.submission.shown_name(), 17)
}

fn write_running(jobs: &[QueuedJob], sightings: &[Sighting], page: &mut Page) {
    let running: Vec<_> = jobs
        .iter()
        .filter(|queued| matches!(queued.job.state, JobState::Running | JobState::Suspended))
        .collect();
    for queued in running.iter().take(MAX_ROWS) {
        let job = &queued.job;
        let limit = job.time_limit().map(|limit| format!(" of {limit}")).unwrap_or_default();
        let gpus = job.allocation.gpus.filter(|&gpus| gpus > 0).map(|gpus| count(gpus, "GPU"));
        let suspended = (job.state == JobState::Suspended).then(|| "suspended".into());
        let place = if let [node] = job.nodes.as_slice() {
            node.name.clone()
        } else {
            count(job.nodes.len(), "node")
        };
        let facts: Vec<_> = [suspended, Some(format!("{}{limit}", job.elapsed)), gpus, Some(place)]
            .into_iter()
            .flatten()
            .collect();
        page.line(format!("{:<14} {} {}", job.id, name(queued), facts.join(", ")));
    }
    write_rest(running.len(), "job", page);
    let with_gpus = running.iter().filter(|queued| queued.has_gpus && queued.job.state == JobState::Running);
    write_idle_gpus(sightings, with_gpus.count(), page);
    let idle = sightings.iter().find(|seen| !seen.idle.is_empty()).map(|seen| seen.job.id);
    if let Some(id) = idle.or(running.first().map(|first| first.job.id)) {
        page.line(format!("See one at work: rightsize watch {id}"));
    }
}

fn write_idle_gpus(sightings: &[Sighting], jobs_with_gpus: usize, page: &mut Page) {
    for seen in sightings {
        let Some(idle_for) = seen.idle_for() else { continue };
        let which = match (seen.idle.len(), seen.gpus) {
            (_, 1) => "its GPU has".into(),
            (1, all) => format!("1 of its {all} GPUs has"),
            (idle, all) => format!("{idle} of its {all} GPUs have"),
        };
        let name = shorten(seen.job.submission.shown_name(), 17);
        page.paragraph("* ", format!("Job {} ({name}): {which} been idle for {idle_for}.", seen.job.id));
    }
    let unmeasured: Vec<_> = sightings.iter().filter(|seen| seen.unmeasured > 0).collect();
    if let Some(first) = unmeasured.first() {
        let why = first.failure.as_deref().unwrap_or("their load is not measured");
        let ids = list(unmeasured.iter().map(|seen| seen.job.id));
        page.paragraph("", format!("It is not known whether the GPUs of {ids} are idle: {why}."));
    } else if !sightings.is_empty() && sightings.iter().all(|seen| seen.idle.is_empty()) {
        page.line("No GPU was found idle.");
    }
    if jobs_with_gpus > sightings.len() {
        page.line(format!(
            "Only {} were looked at. For all: rightsize cluster --now",
            count(sightings.len(), "job")
        ));
    }
}

fn write_waiting(jobs: &[QueuedJob], zone: &TimeZone, page: &mut Page) {
    let waiting: Vec<_> = jobs.iter().filter(|queued| queued.job.state == JobState::Pending).collect();
    for queued in waiting.iter().take(MAX_ROWS) {
        let start = queued.start.map_or_else(
            || "no start is expected yet".into(),
            |start| format!("expected to start {}", local_time(start, zone)),
        );
        page.line(format!("{:<14} {} {start}", shorten(&queued.shown_as, 24), name(queued)));
        page.paragraph("    ", why_waiting(&queued.reason));
    }
    write_rest(waiting.len(), "job", page);
}

fn write_free_gpus(nodes: &[NodeState], page: &mut Page) {
    let mut stocks = BTreeMap::<(&str, &str), [u64; 3]>::new();
    for (node, gpu) in nodes.iter().flat_map(|node| node.gpus.iter().map(move |gpu| (node, gpu))) {
        let free = if node.is_open { gpu.total.saturating_sub(gpu.used) } else { 0 };
        let [all_free, total, most] = stocks.entry((&gpu.kind, &node.partition)).or_default();
        (*all_free, *total, *most) = (*all_free + free, *total + gpu.total, free.max(*most));
    }
    if stocks.is_empty() {
        return page.line("No partition has GPUs.");
    }
    page.line(format!("{:<20}{:<20}{:>6}{:>6}{:>22}", "Type", "Partition", "Free", "Of", "Most on one node"));
    for ((kind, partition), [free, total, most]) in stocks {
        page.line(format!(
            "{:<20}{:<20}{free:>6}{total:>6}{most:>22}",
            shorten(kind, 19),
            shorten(partition, 19)
        ));
    }
}

fn write_down(nodes: &[NodeState], page: &mut Page) {
    let mut causes = BTreeMap::<String, Vec<&str>>::new();
    for node in nodes.iter().filter(|node| node.is_down) {
        let reason =
            node.reason.as_ref().map(|reason| format!(" ({})", shorten(reason, 100))).unwrap_or_default();
        let names = causes.entry(format!("{}{reason}", node.state)).or_default();
        names.extend((!names.contains(&node.name.as_str())).then_some(node.name.as_str()));
    }
    if causes.is_empty() {
        return page.line("No node is down.");
    }
    page.line("Out of service:");
    for (cause, names) in causes.iter().take(MAX_ROWS) {
        page.paragraph("  ", format!("{}: {cause}", list(names)));
    }
    write_rest(causes.len(), "cause", page);
}

fn write_waste(fleet: &Fleet, page: &mut Page) {
    let total = &fleet.total;
    if total.jobs == 0 {
        return page.line("No job of yours ran.");
    }
    let jobs = count(total.jobs, "job");
    page.paragraph("", format!("{jobs}, {} measured in full. {}", total.measured_jobs, verdict(total)));
    write_workloads(fleet, 3, page);
    page.line("What to request next time: rightsize history --since 7d");
}

fn write_files(files: &FileUsage, zone: &TimeZone, page: &mut Page) {
    let least = if files.stopped.is_some() || files.unreadable > 0 { "at least " } else { "" };
    page.paragraph(
        "",
        format!(
            "{}: {least}{} in {}",
            shorten_start(&files.path, 200),
            files.size,
            count(files.files, "file")
        ),
    );
    if let Some(reason) = &files.stopped {
        page.paragraph("  ", format!("The walk stopped early: {reason}."));
    }
    if files.unreadable > 0 {
        page.line(format!("  {} could not be read.", count(files.unreadable, "path")));
    }
    for (job, written) in &files.crowds {
        page.paragraph("* ", format!(
            "{written} files were written here by job {job}, going by their times. So many slow a shared file system for everyone: write fewer and larger ones, or pack them with tar. [many-files]"
        ));
    }
    if files.stale_count > 0 {
        page.paragraph("* ", format!(
            "{} in {} of {} or more, unchanged for over {} days. Archive or delete what you no longer need. [old-files]",
            files.stale_size, count(files.stale_count, "file"), FileUsage::LARGE, FileUsage::OLD_DAYS
        ));
    }
    for file in &files.stale {
        page.line(format!(
            "  {:>9}  {:.10}  {}",
            file.size,
            local_time(file.modified, zone),
            shorten_start(&file.path, 55)
        ));
    }
}
