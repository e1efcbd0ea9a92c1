//! A user's workloads on one screen, ranked by what they could free.

use std::cmp::Reverse;

use super::fleet::{hours, or_dash};
use super::grid::{Grid, Side};
use super::page::{Page, WIDTH, cell, columns, shorten, shorten_start};
use super::verdict::is_well_sized;
use crate::advice::{CORES_PER_GIB, Severity};
use crate::history::fleet::row::WELL_USED;
use crate::history::fleet::{Held, Tally, Waste};
use crate::history::{Group, GroupKind};
use crate::words::{count, list, percent};

/// Fewer hours than this round to none.
const LEAST_HOURS: f64 = 0.05;

pub struct Ranked<'a> {
    pub group: &'a Group,
    pub tally: Tally,
}

impl Ranked<'_> {
    fn has_advice(&self) -> bool {
        let advice = &self.group.advice.advice;
        !advice.findings.is_empty() || advice.has_request() || !self.group.advice.failed.is_empty()
    }

    fn severity(&self) -> Option<Severity> {
        self.group.advice.advice.findings.iter().map(|finding| finding.severity).max()
    }

    pub fn chief_finding(&self) -> String {
        let advice = &self.group.advice.advice;
        match (advice.findings.first(), self.group.advice.failed.len()) {
            (Some(finding), _) => finding.rule.to_string(),
            (None, failed @ 1..) => format!("{failed} not completed"),
            _ if advice.has_request() => "a new request".into(),
            _ if is_well_sized(advice) => "well sized".into(),
            _ => "none".into(),
        }
    }

    /// Returns the hours of the resource that weighs the most.
    pub fn could_free(&self) -> String {
        let Waste([gpus, cores, memory]) = self.tally.waste();
        let resources = self.tally.resources();
        match () {
            () if resources.iter().all(|held| held.measured == 0.0) => "not known".into(),
            () if gpus >= LEAST_HOURS => format!("{} GPU-h", hours(gpus)),
            () if cores.max(memory) < LEAST_HOURS && resources.into_iter().any(is_unmeasured) => {
                "not known".into()
            }
            () if cores.max(memory) < LEAST_HOURS => "little".into(),
            () if cores >= memory * CORES_PER_GIB => format!("{} core-h", hours(cores)),
            () => format!("{} GiB-h", hours(memory)),
        }
    }
}

fn is_unmeasured(held: Held) -> bool {
    held.hours > 0.0 && held.measured == 0.0
}

/// Puts the workloads that could free the most first, and those with no advice last.
pub fn rank(all: &mut [Ranked<'_>]) {
    all.sort_by_key(|ranked| Reverse(ranked.severity()));
    all.sort_by(|a, b| b.has_advice().cmp(&a.has_advice()).then(b.tally.waste().compare(a.tally.waste())));
}

/// If there are more workloads than `most_rows`, the lesser ones and those with no advice are only counted.
pub fn table(mut all: Vec<Ranked<'_>>, most_rows: usize) -> String {
    let mut page = Page::default();
    let runs: u64 = all.iter().map(|ranked| u64::from(ranked.group.runs())).sum();
    page.banner(format!("rightsize: {}, {}", count(all.len(), "workload"), count(runs, "run")));
    rank(&mut all);
    let with_advice = all.iter().filter(|ranked| ranked.has_advice()).count();
    let (shown, hidden) =
        all.split_at(if all.len() > most_rows { with_advice.min(most_rows) } else { all.len() });
    if !shown.is_empty() {
        write_rows(shown, &mut page);
        page.gap();
        let has_gaps = shown.iter().any(|ranked| ranked.tally.resources().into_iter().any(is_unmeasured));
        let gaps = if has_gaps { " A ? was not measured." } else { "" };
        let well_used = percent(WELL_USED);
        page.wrap(
            "",
            "",
            format!(
                "The shares are of what was held. Could free: the hours beyond what the work needs at {well_used} use. GPUs rank first, and 4 GiB count as a core.{gaps}"
            ),
        );
    }
    if !hidden.is_empty() {
        page.wrap("", "", hidden_in_words(hidden));
    }
    page.line("For a workload's runs and its next request: rightsize history WORKLOAD");
    page.banner("end rightsize");
    page.finish()
}

fn hidden_in_words(hidden: &[Ranked<'_>]) -> String {
    let those = |is_meant: fn(&Ranked<'_>) -> bool| hidden.iter().filter(|ranked| is_meant(ranked)).count();
    let with_problem = those(|ranked| ranked.severity() == Some(Severity::Problem));
    let with_advice = hidden.iter().filter(|ranked| ranked.has_advice()).count();
    let parts = [
        (with_problem, "with a problem"),
        (with_advice - with_problem, "with less to free"),
        (hidden.len() - with_advice, "with no advice"),
    ];
    let parts =
        parts.iter().filter(|(number, _)| *number > 0).map(|(number, kind)| format!("{number} {kind}"));
    format!("--all also lists {}.", list(parts))
}

fn write_rows(shown: &[Ranked<'_>], page: &mut Page) {
    let share = |held| if is_unmeasured(held) { "?".into() } else { or_dash(held.share_used(), percent) };
    let figures = ["Runs", "GPU", "CPU", "Mem", "Could free"].map(|title| (title, Side::Right));
    let mut grid = Grid::new(figures.into_iter().chain([("Chief finding", Side::Left)]));
    for ranked in shown {
        let shares = ranked.tally.resources().map(share);
        let words = [ranked.could_free(), ranked.chief_finding()];
        grid.push([ranked.group.runs().to_string()].into_iter().chain(shares).chain(words));
    }
    let lines = grid.lines();
    let room = WIDTH.saturating_sub(columns(&lines[0]) + 2);
    let mut names = vec!["Workload".to_owned()];
    names.extend(shown.iter().map(|ranked| name_among(ranked.group, shown, room)));
    let width = names.iter().map(|name| columns(name)).max().unwrap_or(0);
    for (name, line) in names.iter().zip(lines) {
        page.line(format!("{}  {line}", cell(name, width)));
    }
}

/// Returns the name by which the workload is opened. One that is not unique gets the folder that tells it apart.
fn name_among(group: &Group, all: &[Ranked<'_>], room: usize) -> String {
    // All jobs of submitit, and all of dask, have one name.
    if let Some(function) = group.program.as_ref().filter(|_| group.advice.advice.tool_request.is_some())
        && group.kind == GroupKind::Name
    {
        return shorten(format_args!("{} ({function})", group.name), room);
    }
    let is_unique = all.iter().filter(|other| last_part(other.group) == last_part(group)).count() == 1;
    let last_folder = group.folder.as_deref().and_then(|folder| folder.rsplit('/').next());
    match (is_unique, last_folder) {
        (true, _) => shorten(last_part(group), room),
        (false, Some(folder)) => shorten(format_args!("{} (in {folder})", group.name), room),
        (false, None) => shorten_start(&group.name, room),
    }
}

fn last_part(group: &Group) -> &str {
    if group.kind == GroupKind::Script {
        group.name.rsplit('/').next().unwrap_or_default()
    } else {
        &group.name
    }
}
