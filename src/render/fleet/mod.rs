//! What a cluster's jobs held, used and could free. This file has the words that the text and the page share.

mod data;
pub mod digest;
pub mod idle_now;
mod text;

use super::verdict::key;
use crate::history::fleet::row::WELL_USED;
use crate::history::fleet::{AdviceTaken, Fleet, JobLine, TakenCut, Tally, Uptake, Waste, Week};
use crate::model::{Bytes, JobId, Resource, Seconds};
use crate::words::{count, list, percent};

pub use data::{csv, write_json};
pub use text::{text, write_workloads};

pub const WORKLOADS: usize = 10;
pub const FINDINGS: usize = 5;
pub const UNITS: [&str; 3] = ["GPU-hours", "core-hours", "GiB-hours"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    SiteStore,
    Log,
    Accounting,
    SavedAccounting,
}

pub struct FleetReport {
    pub fleet: Fleet,
    /// It is `None` if the source does not know what advice was given.
    pub advice: Option<AdviceTaken>,
    pub source: Source,
    /// Such as "the last 7 days".
    pub period: String,
    /// The jobs behind each line were asked for.
    pub shows_jobs: bool,
}

impl Source {
    fn key(self) -> &'static str {
        match self {
            Self::SiteStore => "site-store",
            Self::Log => "log",
            Self::Accounting => "accounting",
            Self::SavedAccounting => "saved-accounting",
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::SiteStore => "the site's store",
            Self::Log => "the log",
            Self::Accounting => "accounting",
            Self::SavedAccounting => "the file",
        }
    }
}

/// It is at most six characters long.
pub fn hours(hours: f64) -> String {
    match hours {
        0.0 => "0".into(),
        ..0.05 => "<0.1".into(),
        ..99.95 => format!("{hours:.1}"),
        ..999_999.5 => format!("{hours:.0}"),
        ..99_950_000.0 => format!("{:.1}M", hours / 1e6),
        _ => format!("{:.0}M", hours / 1e6),
    }
}

pub fn or_dash<T>(figure: Option<T>, words: impl FnOnce(T) -> String) -> String {
    figure.map_or_else(|| "-".into(), words)
}

pub fn coverage(report: &FleetReport) -> String {
    let total = &report.fleet.total;
    let unseen = total.gpus.share_measured().filter(|&share| share < 0.995);
    let gpus = unseen.map(|share| format!(" {} of the GPU-hours were measured.", percent(share)));
    format!(
        "{}, of which {} ({}) measured in full, from {}.{}",
        count(total.jobs, "job"),
        total.measured_jobs,
        percent(total.share_measured()),
        report.source.words(),
        gpus.unwrap_or_default()
    )
}

pub fn legend() -> String {
    format!(
        "\"Used\" is a share of what was measured, with memory at each job's peak. \"Free\" is what could be freed if \
         each job used {} of what it holds.",
        percent(WELL_USED)
    )
}

pub const THINNED: &str = "There were too many workloads to keep them all, so one's figures may be too low.";

/// "3.2 GPU-hours, 35 core-hours and 340 GiB-hours", without those that are zero.
pub fn amounts(waste: Waste) -> String {
    let parts = waste.0.into_iter().zip(UNITS).filter(|&(amount, _)| amount > 0.0);
    list(parts.map(|(amount, unit)| format!("{} {unit}", hours(amount))))
}

pub fn verdict(total: &Tally) -> String {
    if total.waste().is_any() {
        format!("Could be freed: {}.", amounts(total.waste()))
    } else if total.resources().iter().any(|held| held.measured > 0.0) {
        "Nothing that was measured could be freed.".into()
    } else {
        "Nothing was measured.".into()
    }
}

pub fn commonest(tally: &Tally) -> String {
    let findings = tally.findings().into_iter().take(3).map(|(rule, jobs)| format!("{rule} ({jobs})"));
    findings.collect::<Vec<_>>().join(", ")
}

/// Returns a workload's findings, with those first that explain its idle GPUs, by which it is ranked.
pub fn telling_findings(tally: &Tally) -> String {
    let mut findings = tally.findings();
    findings.sort_by_key(|(rule, _)| !rule.explains_waste_of(Resource::Gpus));
    list(findings.into_iter().map(|(rule, jobs)| format!("{rule} ({jobs})")))
}

pub fn ids(jobs: impl Iterator<Item = JobId>) -> String {
    jobs.take(3).map(|id| id.to_string()).collect::<Vec<_>>().join(", ")
}

pub fn rule_names(job: &JobLine) -> String {
    job.rules.iter().map(|rule| rule.name()).collect::<Vec<_>>().join(", ")
}

pub fn week_name(week: &Week) -> String {
    format!("{}{}", week.monday, if week.is_partial { "*" } else { "" })
}

pub const PARTIAL_WEEK: &str = "* Only a part of this week is in the period.";
pub const UPTAKE_HEADINGS: [&str; 7] =
    ["Cut", "Advised", "Ran again", "Took it", "Runs since", "Harmed", "Freed"];
pub const UPTAKE_LEGEND: &str = "The first three columns count workloads, and the next two count runs.";

fn freed(resource: Resource, uptake: Uptake) -> Option<String> {
    UNITS.get(resource as usize).map(|unit| format!("{} {unit}", hours(uptake.freed)))
}

/// Returns a line for each resource that some workload was advised to cut.
pub fn uptake_cells(advice: &AdviceTaken) -> Vec<[String; 7]> {
    let cells = |(resource, uptake): (Resource, Uptake)| {
        let Uptake { advised, ran_again, taken, runs, harmed_runs, .. } = uptake;
        let [advised, ran_again, taken, runs, harmed] =
            [advised, ran_again, taken, runs, harmed_runs].map(|count| count.to_string());
        [
            key(resource).into(),
            advised,
            ran_again,
            taken,
            runs,
            harmed,
            or_dash(freed(resource, uptake), |words| words),
        ]
    };
    Resource::ALL
        .into_iter()
        .zip(advice.by_resource)
        .filter(|(_, uptake)| uptake.advised > 0)
        .map(cells)
        .collect()
}

/// "memory from 8 GiB to 2 GiB, in 3 runs, which freed 12 GiB-hours"
pub fn cut_in_words(cut: &TakenCut) -> String {
    let size = |size: f64| match cut.resource {
        Resource::Gpus | Resource::Cores => format!("{size:.0}"),
        Resource::Memory => Bytes(size as u64).to_string(),
        Resource::Time => Seconds(size).to_string(),
    };
    let freed = freed(cut.resource, cut.uptake)
        .filter(|_| cut.uptake.freed > 0.0)
        .map(|freed| format!(", freeing {freed}"));
    let harmed =
        Some(cut.uptake.harmed_runs).filter(|&runs| runs > 0).map(|runs| format!("; it harmed {runs}"));
    format!(
        "{} from {} to {} in {}{}{}",
        key(cut.resource),
        size(cut.from),
        size(cut.to),
        count(cut.uptake.runs, "run"),
        freed.unwrap_or_default(),
        harmed.unwrap_or_default()
    )
}

/// Returns the user and the name of the workload that took a cut.
pub fn taker<'a>(cut: &TakenCut, fleet: &'a Fleet) -> (&'a str, &'a str) {
    fleet.workloads.tagged(cut.name).map_or(("-", "-"), |workload| (&workload.user, &workload.name))
}
