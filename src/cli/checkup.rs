//! `rightsize checkup`: gathers the parts, each of which may fail alone.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use super::arguments;
use super::cluster::WEEK;
use super::output::Output;
use super::progress::Terminal;
use super::walk::{self, Span};
use super::{live, sighting};
use crate::history::catalog::Catalog;
use crate::history::entry::Entry;
use crate::history::fleet::source::Rows;
use crate::history::fleet::{By, Fleet, Period, Scope};
use crate::history::sources;
use crate::model::{Measured, RunRow, UnixTime};
use crate::render::{self, Checkup};
use crate::settings::{Settings, directory_of};
use crate::slurm::queue;
use crate::sys::clock::{self, Deadline};
use crate::sys::identity::Account;

/// Each look at a job's GPUs starts a step, so a large array is not looked at in full.
const MOST_LOOKS: usize = 32;
const NODES_TIME: Duration = Duration::from_secs(20);

fn measured<T>(outcome: Result<T>) -> Measured<T> {
    outcome.map_err(|error| format!("{error:#}")).into()
}

pub fn run(options: &arguments::Checkup, settings: &Settings, out: &mut Output) -> Result<()> {
    let catalog = sources::recent(WEEK, settings, &Terminal);
    let spans = catalog.as_ref().map(spans).unwrap_or_default();
    let paths = paths(options, settings);
    let time = options.walk_time;
    let time_each = time / paths.len().max(1) as f64;
    let files = paths.iter().filter_map(|path| match walk::walk(path, &spans, time_each) {
        // Not every user has every one of the site's folders.
        Err(error) if error.kind() == std::io::ErrorKind::NotFound && options.paths.is_empty() => None,
        outcome => Some(outcome.with_context(|| path.display().to_string())),
    });
    let (files, failures): (Vec<_>, Vec<_>) = files.partition(Result::is_ok);
    let jobs = live::own_jobs();
    let checkup = Checkup {
        files: files.into_iter().flatten().collect(),
        sightings: sighting::of_gpu_jobs(jobs.as_deref().unwrap_or_default(), MOST_LOOKS, settings),
        jobs: measured(jobs),
        nodes: measured(queue::nodes(Deadline::after(NODES_TIME)).context("the controller cannot be asked")),
        last_week: measured(catalog.map(|catalog| last_week(&catalog, settings))),
        zone: jiff::tz::TimeZone::system(),
    };
    out.styled(&render::checkup(&checkup))?;
    failures.into_iter().try_for_each(|failure| failure.map(drop))
}

fn last_week(catalog: &Catalog, settings: &Settings) -> Fleet {
    let period = Period { since: Some(UnixTime(clock::now().0 - WEEK.0)), until: None };
    let mut fleet = Fleet::new(By::User, period, 0, jiff::tz::TimeZone::system());
    let mut add = |row: &RunRow<'_>| fleet.add(row);
    Rows::new(&Scope::default(), settings, &Terminal, &mut add).read_catalog(catalog);
    fleet
}

fn paths(options: &arguments::Checkup, settings: &Settings) -> Vec<PathBuf> {
    let account = if options.paths.is_empty() { Account::current() } else { None };
    match account {
        Some(account) => settings
            .scratch
            .iter()
            .map(|pattern| directory_of(pattern, &account.name, &account.home))
            .collect(),
        None => options.paths.clone(),
    }
}

/// An array, or a requeued job, is one span.
fn spans(catalog: &Catalog) -> Vec<Span> {
    let mut entries = catalog.entries();
    entries.retain(|entry| entry.started_at().0 > 0.0);
    let span = |runs: &[Entry<'_>]| {
        let ends = runs
            .iter()
            .map(|run| if run.is_finished() { run.ended_at().0 } else { clock::now().0 + 86_400.0 });
        Span {
            job: runs[0].id().submitted(),
            seconds: runs.iter().map(|run| run.started_at().0).fold(f64::MAX, f64::min) as i64
                ..=ends.fold(0.0, f64::max).ceil() as i64,
            work_dir: runs[0].submission().work_dir.as_ref().map(PathBuf::from),
        }
    };
    entries.chunk_by(|a, b| a.id().submitted() == b.id().submitted()).map(span).collect()
}
