//! The staff's copy of every run: a folder for each week, with two files in it for each node.
//!
//! `MONDAY/CLUSTER.NODE.rows.jsonl` has a flat row for each run, which is all that a report reads, and
//! `MONDAY/CLUSTER.NODE.records.jsonl` has the whole records. Each file has one writing host, so appends are safe on
//! NFS, and no node waits for another.
#![forbid(unsafe_code)]

mod copy;
mod prune;
#[cfg(test)]
mod tests;
mod write;

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::fleet::monday_of;
use super::row_lines::{Reckoning, RowLines};
use super::store::{lines, name_part, unless_gone};
use crate::format::record_v1;
use crate::model::{JobId, RecordKey, RecordPart, RunRow, UnixTime};
use crate::settings::SiteStoreSettings;
use crate::sys::clock::Deadline;
use crate::sys::identity::Account;

pub use copy::{StaffCopy, without_names};

const ROWS: &str = "rows.jsonl";
const RECORDS: &str = "records.jsonl";

#[derive(Clone)]
pub struct SiteStore {
    directory: PathBuf,
    settings: SiteStoreSettings,
    /// Clusters may share a store. One that cannot tell its own name reads them all.
    cluster: Option<String>,
}

/// Each failure comes with its cause, in words.
pub enum Access {
    Open,
    /// The caller is not staff.
    Denied(String),
    /// It is not there, which leaves it unknown whether the caller is staff.
    Absent(String),
    /// The caller is staff, and should be able to read it.
    Broken(String),
}

/// Returns the name of the folder for the runs that end at `time`.
fn week_of(time: UnixTime) -> Date {
    monday_of(time, &TimeZone::UTC).unwrap_or_default()
}

impl SiteStore {
    pub fn of(settings: &SiteStoreSettings, cluster: Option<String>) -> Option<Self> {
        Some(Self { directory: settings.directory.clone()?, settings: settings.clone(), cluster })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Says whether the caller can read the store. One that hangs takes a few seconds to tell.
    pub fn access(&self) -> Access {
        const ANSWER_TIME: Duration = Duration::from_secs(5);
        const READABLE_BY_ALL: u32 = 0o004;
        let store = self.clone();
        let look = move || {
            let is_private =
                store.directory.metadata().is_ok_and(|folder| folder.mode() & READABLE_BY_ALL == 0);
            (store.check_readable(), is_private && fs::read_dir(&store.directory).is_ok())
        };
        let silence = || (Err(io::Error::new(io::ErrorKind::TimedOut, "it does not answer")), false);
        let (outcome, is_let_in) = Deadline::after(ANSWER_TIME).run(look).unwrap_or_else(silence);
        let Err(error) = outcome else { return Access::Open };
        let is_writer = Account::current().is_some_and(|account| account.name == self.settings.user);
        let cause = format!("the site's store cannot be read: {}: {error}", self.directory.display());
        if is_let_in || is_writer || rustix::process::geteuid().is_root() {
            Access::Broken(cause)
        } else if error.kind() == io::ErrorKind::PermissionDenied {
            Access::Denied(cause)
        } else {
            Access::Absent(cause)
        }
    }

    /// Fails for one who is not staff, even if the top folder is open to all. An empty folder counts as missing, since
    /// that is how a file system looks that is not mounted.
    fn check_readable(&self) -> io::Result<()> {
        let latest = self
            .weeks()?
            .pop()
            .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it holds no records"))?;
        self.files(latest, ROWS).map(drop)
    }

    /// The earliest comes first.
    fn weeks(&self) -> io::Result<Vec<Date>> {
        let mut weeks = Vec::new();
        for entry in fs::read_dir(&self.directory)? {
            let name = entry?.file_name();
            let week = name.to_str().and_then(|name| name.parse::<Date>().ok());
            weeks.extend(week.filter(|week| name == *week.to_string()));
        }
        weeks.sort_unstable();
        Ok(weeks)
    }

    fn folder_of(&self, week: Date) -> PathBuf {
        self.directory.join(week.to_string())
    }

    /// Returns this cluster's files of one kind. A week that has just been pruned has none.
    fn files(&self, week: Date, kind: &str) -> io::Result<Vec<PathBuf>> {
        let prefix = name_part(self.cluster.as_deref());
        let mut files = Vec::new();
        for entry in unless_gone(fs::read_dir(self.folder_of(week)))?.into_iter().flatten() {
            let entry = entry?;
            let is_wanted = entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(&prefix) && name.ends_with(kind));
            if is_wanted && entry.file_type()?.is_file() {
                files.push(entry.path());
            }
        }
        files.sort_unstable();
        Ok(files)
    }

    /// Passes on the row of every run that ended after `since`, and some that ended before.
    pub fn each_row(
        &self,
        since: Option<UnixTime>,
        take: &mut dyn FnMut(&RunRow<'_>),
    ) -> io::Result<Reckoning> {
        let mut lines = RowLines::new(take);
        for week in self.weeks()?.into_iter().filter(|&week| Some(week) >= since.map(week_of)) {
            for path in self.files(week, ROWS)? {
                let Some(file) = unless_gone(File::open(&path)).map_err(|error| naming(&path, &error))?
                else {
                    continue;
                };
                lines.read(file, &path).map_err(|error| naming(&path, &error))?;
            }
        }
        Ok(lines.finish())
    }

    /// Returns the runs that have one of `ids`, raw or as `sbatch` printed it. `ends` are the times at which accounting
    /// says that they ended. Without any, every week is searched.
    pub fn runs_of(&self, ids: &[u32], ends: &[UnixTime]) -> io::Result<Vec<RecordPart>> {
        /// A node's idea of when a run ended is this close to accounting's, in seconds.
        const CLOCK_SKEW: f64 = 3600.0;
        let near = |end: &UnixTime| [-CLOCK_SKEW, CLOCK_SKEW].map(|skew| week_of(UnixTime(end.0 + skew)));
        let likely: Vec<Date> = ends.iter().flat_map(near).collect();
        let mut runs = Vec::new();
        for week in self.weeks()?.into_iter().filter(|week| ends.is_empty() || likely.contains(week)) {
            for rows in self.files(week, ROWS)? {
                unless_gone(add_runs(&rows, ids, &mut runs))?;
            }
        }
        Ok(runs)
    }
}

/// The rows are a tenth of the records' size, so they tell whether the records are worth reading.
fn add_runs(rows: &Path, ids: &[u32], runs: &mut Vec<RecordPart>) -> io::Result<()> {
    let is_wanted = |id: JobId| ids.contains(&id.raw) || ids.contains(&id.submitted());
    let mut submitted = Vec::new();
    let mut note = |row: &RunRow<'_>| submitted.extend(is_wanted(row.id).then(|| row.id.submitted()));
    let mut of_rows = RowLines::new(&mut note);
    of_rows.read(File::open(rows)?, rows)?;
    of_rows.finish();
    if submitted.is_empty() {
        return Ok(());
    }
    let name = rows.file_name().unwrap_or_default().to_string_lossy();
    let records = rows.with_file_name(format!("{}{RECORDS}", name.trim_end_matches(ROWS)));
    lines(&File::open(records)?, |line| {
        let record = record_v1::read(line, |key: &RecordKey| submitted.contains(&key.submitted));
        runs.extend(
            record
                .ok()
                .flatten()
                .into_iter()
                .flat_map(|record| record.parts)
                .filter(|part| is_wanted(part.run.id)),
        );
    })
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
