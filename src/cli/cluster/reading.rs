//! Settles which runs `cluster` and `digest` are about, and where those are read from.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use jiff::tz::TimeZone;

use crate::cli::arguments::{Choice, LiveSource, When};
use crate::cli::output::warn;
use crate::cli::progress::{self, Terminal};
use crate::history::fleet::source::Rows;
use crate::history::fleet::{Period, Scope};
use crate::history::site_store::{Access, SiteStore};
use crate::history::sources::SavedFile;
use crate::history::{sources, staff_copies};
use crate::model::{RunRow, Seconds};
use crate::render::fleet::Source;
use crate::settings::Settings;
use crate::sys::clock;
use crate::words::{count, local_time};

enum Place<'a> {
    SiteStore(SiteStore),
    Logs(&'a [PathBuf]),
    Accounting,
    Saved(SavedFile<'a>),
}

pub struct Reading<'a> {
    pub scope: Scope,
    /// Such as "the last 7 days".
    pub period_in_words: String,
    place: Place<'a>,
    settings: &'a Settings,
}

impl<'a> Reading<'a> {
    /// Without `--since`, a file is taken whole, and any other source for the `usual` time.
    pub fn of(choice: &'a Choice, usual: Seconds, settings: &'a Settings) -> Result<Self> {
        let place = place(choice, settings)?;
        let since = match (&place, choice.since) {
            // A saved file's jobs are seldom recent, so there only a date or `--until` bounds them.
            (Place::Saved(_), Some(When::Ago(_))) if choice.until.is_none() => None,
            (Place::Saved(_) | Place::Logs(_), since) | (_, since @ Some(_)) => since,
            (_, None) => Some(choice.until.map_or(When::Ago(usual), |until| until.earlier_by(usual))),
        };
        let now = clock::now();
        let period = Period {
            since: since.map(|since| since.time(now)),
            until: choice.until.map(|until| until.time(now)).or(since.map(|_| now)),
        };
        ensure!(
            period.since < period.until || period.since.is_none(),
            "the period is empty: --since must be earlier than {}",
            if choice.until.is_some() { "--until" } else { "now" }
        );
        let period_in_words = match (since, choice.until, &place) {
            (Some(When::Ago(length)), None, _) => the_last(length),
            (None, None, Place::Saved(_)) => "saved accounting".into(),
            (None, None, _) => "the whole log".into(),
            _ => between(period),
        };
        Ok(Self { scope: choice.scope(period), period_in_words, place, settings })
    }

    pub fn source(&self) -> Source {
        match self.place {
            Place::SiteStore(_) => Source::SiteStore,
            Place::Logs(_) => Source::Log,
            Place::Accounting => Source::Accounting,
            Place::Saved(_) => Source::SavedAccounting,
        }
    }

    pub fn has_filter(&self) -> bool {
        [&self.scope.users, &self.scope.accounts, &self.scope.partitions]
            .iter()
            .any(|names| !names.is_empty())
    }

    pub fn each_row(&self, take: &mut dyn FnMut(&RunRow<'_>)) -> Result<()> {
        let mut rows = Rows::new(&self.scope, self.settings, &Terminal, take);
        match &self.place {
            Place::SiteStore(store) => rows.read_site_store(store),
            Place::Logs(paths) => rows.read_logs(paths, progress::open),
            Place::Accounting => rows.read_accounting(),
            Place::Saved(file) => rows.read_saved(progress::open(file.path)?, *file),
        }
    }
}

/// Staff get the site's store, and are told if that fails. Everyone else gets accounting.
fn place<'a>(choice: &'a Choice, settings: &Settings) -> Result<Place<'a>> {
    if let Some(path) = &choice.sacct {
        return Ok(Place::Saved(choice.columns.of(path)));
    }
    if !choice.log.is_empty() {
        return Ok(Place::Logs(&choice.log));
    }
    let is_demanded = choice.source == Some(LiveSource::SiteStore);
    if choice.source == Some(LiveSource::Accounting)
        || (settings.site_store.directory.is_none() && !is_demanded)
    {
        return Ok(Place::Accounting);
    }
    let store = staff_copies::site_store(settings, &sources::kept_inventory().unwrap_or_default())
        .context("the settings name no site_store")?;
    match store.access() {
        Access::Open => Ok(Place::SiteStore(store)),
        Access::Denied(_) if !is_demanded => Ok(Place::Accounting),
        Access::Absent(cause) if !is_demanded => {
            warn(format_args!("only accounting is asked, since {cause}"));
            Ok(Place::Accounting)
        }
        Access::Denied(cause) | Access::Absent(cause) | Access::Broken(cause) => {
            bail!("{cause}; --source accounting asks slurmdbd instead")
        }
    }
}

fn the_last(time: Seconds) -> String {
    let mut units = [(86_400.0, "day"), (3600.0, "hour")].into_iter();
    let (length, unit) = units.find(|(length, _)| time.0 % length == 0.0).unwrap_or((60.0, "minute"));
    format!("the last {}", count((time.0 / length).ceil() as u64, unit))
}

fn between(period: Period) -> String {
    let local = |time| local_time(time, &TimeZone::system()).trim_end_matches(" 00:00").to_owned();
    let until = local(period.until.unwrap_or_default());
    period
        .since
        .map_or_else(|| format!("the time before {until}"), |since| format!("{} to {until}", local(since)))
}
