//! `rightsize cluster`: what all the jobs that the caller may see held and used.

use anyhow::{Result, ensure};

use super::arguments::{By, Cluster, TableFormat};
use super::output::{Output, write_page};
use super::progress::{Terminal, saved_runs};
use crate::advice::Policy;
use crate::history::catalog::Catalog;
use crate::history::entry::Entry;
use crate::history::fleet::{Fleet, Tally};
use crate::history::sources;
use crate::history::workload::Workload;
use crate::model::{Inventory, Run, Seconds};
use crate::render::fleet::{self, FleetReport};
use crate::render::html;
use crate::settings::Settings;
use crate::sys::clock;
use crate::words::count;

pub fn run(options: &Cluster, settings: &Settings, out: &mut Output) -> Result<()> {
    let (catalog, since, period) = match &options.common.sacct {
        Some(path) => (saved_runs(path)?, None, "saved accounting".into()),
        None => (
            sources::everyones(options.since, settings, &Terminal)?,
            Some(options.since),
            period(options.since),
        ),
    };
    let report = FleetReport {
        fleet: tally(&catalog, options.by, since, &settings.policy),
        by: options.by.name(),
        period,
    };
    let format = if options.common.json { TableFormat::Json } else { options.format };
    ensure!(
        report.fleet.total.jobs > 0 || format == TableFormat::Json,
        "no job that you may see ran in that time; --since looks further back"
    );
    if let Some(path) = &options.common.html {
        return write_page(path, &html::fleet(&report), out);
    }
    match format {
        TableFormat::Text => out.styled(&fleet::text(&report)),
        TableFormat::Csv => out.plain(fleet::csv(&report)?),
        TableFormat::Json => out.plain(format!("{}\n", fleet::json(&report))),
    }?;
    Ok(())
}

fn period(since: Seconds) -> String {
    let mut units = [(86_400.0, "day"), (3600.0, "hour")].into_iter();
    let (length, unit) = units.find(|(length, _)| since.0 % length == 0.0).unwrap_or((60.0, "minute"));
    format!("the last {}", count((since.0 / length).ceil() as u64, unit))
}

/// Of a run that began before `since`, only the part after it counts.
pub fn tally(catalog: &Catalog, by: By, since: Option<Seconds>, policy: &Policy) -> Fleet {
    let mut fleet = Fleet::default();
    let now = clock::now();
    for entry in catalog.entries() {
        let (job, advice) = catalog.assess(entry, policy);
        let before = since.map_or(Seconds::ZERO, |since| now.since(job.started_at) - since);
        if !job.has_run() || before > job.elapsed {
            continue;
        }
        let published = if let Entry::Accounted(run) = entry { run.published_findings() } else { None };
        let rules = published
            .unwrap_or_else(|| advice.findings.iter().map(|finding| finding.rule.to_string()).collect());
        let user = job.submission.user.clone().unwrap_or_else(|| "-".into());
        fleet.add(
            row(&job, by, &catalog.inventory),
            user,
            Workload::of(&job.submission, job.script.as_ref()).shown_name(),
            &Tally::of(&job, rules, (job.elapsed - before).hours()),
        );
    }
    fleet
}

/// Accounting has a GPU's type only where the site tracks it, but many partitions have just one.
fn only_gpu_kind<'a>(job: &Run, inventory: &'a Inventory) -> Option<&'a str> {
    let shapes = &inventory.partition(job.submission.partition.as_deref()?)?.shapes;
    let mut kinds = shapes.iter().flat_map(|shape| &shape.gpus).map(|(kind, _)| kind.as_str());
    kinds.next().filter(|first| !first.is_empty() && kinds.all(|kind| kind == *first))
}

fn row(job: &Run, by: By, inventory: &Inventory) -> String {
    match by {
        By::User => job.submission.user.as_deref(),
        By::Account => job.submission.account.as_deref(),
        By::Partition => job.submission.partition.as_deref(),
        By::GpuType if job.has_gpus() => {
            job.allocation.gpu_kind.as_deref().or(only_gpu_kind(job, inventory)).or(Some("(unknown type)"))
        }
        By::GpuType => Some("(no GPU)"),
    }
    .unwrap_or("-")
    .into()
}
