//! Reads a row for each run from the site's store, from logs or from accounting, and holds none of them.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

use super::row::row_of;
use super::scope::Scope;
use super::uptake::LOOK_BACK;
use crate::advice::{Policy, hash};
use crate::history::catalog::{Catalog, is_same_run};
use crate::history::entry::Entry;
use crate::history::row_lines::{Reckoning, RowLines};
use crate::history::site_store::SiteStore;
use crate::history::sources::SavedFile;
use crate::history::store::Row;
use crate::history::{Observer, sources};
use crate::model::{RunRow, Source, UnixTime};
use crate::settings::Settings;
use crate::slurm::sacct::{self, AccountedRun, Runs};
use crate::sys::clock;
use crate::words::count;

/// Passes on each run of the chosen users, accounts and partitions once. Some lie outside the period.
pub struct Rows<'a> {
    scope: &'a Scope,
    settings: &'a Settings,
    observer: &'static dyn Observer,
    take: &'a mut dyn FnMut(&RunRow<'_>),
    seen: HashSet<u64>,
}

impl<'a> Rows<'a> {
    pub fn new(
        scope: &'a Scope,
        settings: &'a Settings,
        observer: &'static dyn Observer,
        take: &'a mut dyn FnMut(&RunRow<'_>),
    ) -> Self {
        Self { scope, settings, observer, take, seen: HashSet::new() }
    }

    /// Logs can overlap, and accounting gives a run for each slice of time that it touches.
    fn offer(&mut self, row: &RunRow<'_>) {
        // Without a start, the runs of a requeued job cannot be told from one that comes twice.
        let mut is_new = || {
            row.started_at.0 == 0.0 || self.seen.insert(hash((&row.cluster, row.id, row.started_at.0 as u64)))
        };
        if self.scope.chooses(row) && is_new() {
            (self.take)(row);
        }
    }

    pub fn read_site_store(&mut self, store: &SiteStore) -> Result<()> {
        let since = self.scope.period.since.map(|since| UnixTime(since.0 - LOOK_BACK.0));
        let read = store.each_row(since, &mut |row| self.offer(row));
        self.warn_of(
            &read.with_context(|| {
                format!("the site's store cannot be read: {}", store.directory().display())
            })?,
        );
        Ok(())
    }

    /// `open` opens each of `paths`, which are files of a log or exports.
    pub fn read_logs<R: Read>(
        &mut self,
        paths: &[impl AsRef<Path>],
        open: impl Fn(&Path) -> Result<R>,
    ) -> Result<()> {
        let mut offer = |row: &RunRow<'_>| self.offer(row);
        let mut lines = RowLines::new(&mut offer);
        for path in paths.iter().map(AsRef::as_ref) {
            lines.read(open(path)?, path).with_context(|| path.display().to_string())?;
        }
        let lines = lines.finish();
        let skipped = lines.warning().map(|warning| format!(": {warning}")).unwrap_or_default();
        ensure!(
            lines.rows > 0,
            "the log has none of the lines that `syslog = true` writes for each run{skipped}"
        );
        self.warn_of(&lines);
        Ok(())
    }

    fn warn_of(&self, lines: &Reckoning) {
        lines.warning().inspect(|warning| self.observer.warn(warning));
    }

    /// A saved file may be from another cluster, so neither the store nor this cluster's limits apply to it.
    pub fn read_saved(&mut self, input: impl Read + Send, file: SavedFile<'_>) -> Result<()> {
        let path = file.path;
        let observer = self.observer;
        let mut has_runs = false;
        let mut untimed = 0;
        sources::in_batches(
            |runs| sources::read_saved(input, file, runs(), observer).map(drop),
            |mut batch| {
                untimed += batch.extract_if(.., |run| run.has_run() && !run.has_length()).count();
                has_runs |= !batch.is_empty();
                self.read_catalog(&Catalog::new(None, batch, observer));
            },
        )?;
        if untimed > 0 {
            ensure!(has_runs, "{}: no run has a length, so no hours can be counted", path.display());
            observer.warn(&format!("{} without a length left out", count(untimed, "run")));
        }
        ensure!(has_runs, "{}: there are no jobs in it", path.display());
        Ok(())
    }

    /// Reads all that slurmdbd lets the caller see, with the caller's own stored runs in place of its rows for them.
    pub fn read_accounting(&mut self) -> Result<()> {
        let (since, until) = (self.scope.period.since.unwrap_or_default(), self.scope.period.until);
        let own = sources::stored_since(UnixTime(since.0 - LOOK_BACK.0), self.settings, self.observer);
        let mut stored = HashMap::<u32, Vec<&Row>>::new();
        for entry in own.entries() {
            if let Entry::Stored(row, ..) = entry {
                stored.entry(row.id().raw).or_default().push(row);
            }
        }
        let is_stored = |run: &AccountedRun| {
            stored.get(&run.id.raw).is_some_and(|rows| rows.iter().any(|row| is_same_run(row, run)))
        };

        let users = match self.scope.users.as_slice() {
            [] => "--allusers".to_owned(),
            users => format!("--user={}", users.join(",")),
        };
        let observer = self.observer;
        let ask = |runs: &dyn Fn() -> Runs| {
            let span = since..until.unwrap_or_else(clock::now);
            let outcome = sacct::query_in_slices(&users, span, runs, &mut observer.asking_accounting());
            let warnings =
                outcome.map_err(|error| anyhow!("accounting cannot be read: {}", sacct::reason(&error)))?;
            for warning in warnings {
                observer.warn(&format!("sacct: {warning}"));
            }
            Ok(())
        };
        sources::in_batches(ask, |mut batch| {
            batch.retain(|run| !is_stored(run));
            let mut catalog = Catalog::new(None, batch, observer);
            catalog.inventory = own.inventory.clone();
            self.read_catalog(&catalog);
        })?;
        self.read_catalog(&own);
        Ok(())
    }

    pub fn read_catalog(&mut self, catalog: &Catalog) {
        let policy = &self.settings.policy;
        for entry in catalog.entries().into_iter().filter(|entry| entry.has_started()) {
            with_row(catalog, entry, policy, |row| self.offer(row));
        }
    }
}

fn with_row(catalog: &Catalog, entry: Entry<'_>, policy: &Policy, take: impl FnOnce(&RunRow<'_>)) {
    let (job, advice) = catalog.assess(entry, policy);
    if !job.has_run() {
        return;
    }
    let mut row = row_of(&job, &advice, &catalog.inventory, policy);
    if let Entry::Accounted(run) = entry
        && let Some(published) = run.published_findings()
    {
        row.findings = published.join(" ").into();
    }
    // The user may have been told otherwise: from a peak that Slurm's polling missed, or from the workload's history.
    let rests_on_polling = row.cuts.memory.is_some()
        && job.memory().value().is_some_and(|memory| memory.source == Source::Accounting);
    if rests_on_polling || matches!(entry, Entry::Stored(..)) {
        row = row.without_request();
    }
    take(&row);
}
