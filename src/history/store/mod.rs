//! Each user's records of past runs: JSON Lines in a directory that only the user can read.
//!
//! A file is named `MONTH.NODE.jsonl` and has one writing host, so appends are safe on NFS.
#![forbid(unsafe_code)]

mod prune;

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::format::record_v1::{self, BadLine};
use crate::model::{Record, RecordKey, UnixTime};
use crate::settings::{StoreSettings, directory_of};
use crate::sys::identity::Account;

/// Several times the record of 4,096 nodes with 8 GPUs each.
const MAX_LINE_BYTES: u64 = 256 << 20;
/// How far back from a file's end a client looks for its own job, and how far clocks may differ.
const TAIL_BYTES: u64 = 8 << 20;
const CLOCK_SKEW: Duration = Duration::from_secs(60);

pub struct Store {
    directory: PathBuf,
    settings: StoreSettings,
}

struct StoredFile {
    path: PathBuf,
    modified: SystemTime,
    size: u64,
}

impl Store {
    /// Returns the user's store, unless the site stores nothing.
    pub fn of(account: &Account, settings: &StoreSettings) -> Option<Self> {
        Some(Self {
            directory: directory_of(settings.directory.as_ref()?, &account.name, &account.home),
            settings: settings.clone(),
        })
    }

    /// Call it as the user, on `node`.
    pub fn add(&self, record: &Record, node: &str) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        self.check_owner()?;
        let month = jiff::Timestamp::now().strftime("%Y-%m");
        let path = self.directory.join(format!("{month}.{node}.jsonl"));
        let mut options = File::options();
        options
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let mut file = options.open(&path)?;
        let status = file.metadata()?;
        if !status.is_file() {
            return Err(io::Error::other(format!("{} is not a regular file", path.display())));
        }
        let mut last = [b'\n'];
        file.read_at(&mut last, status.len().saturating_sub(1))?;
        // A line that an earlier write tore must not swallow this one.
        let mut line = if last == [b'\n'] { Vec::new() } else { vec![b'\n'] };
        line.extend(record_v1::write(record));
        line.push(b'\n');
        file.write_all(&line)?;
        drop(file);
        prune::after_append(self, &path, status.len(), status.len() + line.len() as u64);
        Ok(())
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Whether the caller could add a record. It creates nothing.
    pub fn check_writable(&self) -> io::Result<()> {
        let nearest = self
            .directory
            .ancestors()
            .find(|path| path.symlink_metadata().is_ok())
            .unwrap_or(&self.directory);
        if nearest == self.directory {
            self.check_owner()?;
        }
        tempfile::tempfile_in(nearest).map(drop)
    }

    /// Under a shared parent, someone else could have made the directory first.
    fn check_owner(&self) -> io::Result<()> {
        let user = rustix::process::geteuid().as_raw();
        let is_trusted = |status: fs::Metadata| status.uid() == user || status.uid() == 0;
        if is_trusted(fs::symlink_metadata(&self.directory)?) && is_trusted(self.directory.metadata()?) {
            Ok(())
        } else {
            Err(io::Error::other("the directory belongs to another user"))
        }
    }

    /// Returns the store's files, the oldest first.
    fn files(&self) -> io::Result<Vec<StoredFile>> {
        let entries = match self.check_owner().and_then(|()| fs::read_dir(&self.directory)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files: Vec<_> = entries
            .flatten()
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "jsonl"))
            .filter_map(|entry| {
                let status = entry.metadata().ok().filter(fs::Metadata::is_file)?;
                Some(StoredFile { path: entry.path(), modified: status.modified().ok()?, size: status.len() })
            })
            .collect();
        files.sort_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
        Ok(files)
    }

    /// Passes on each record whose key is wanted. What cannot be read is reported to `warn` and skipped.
    pub fn scan(
        &self,
        wanted: impl Fn(RecordKey) -> bool,
        mut found: impl FnMut(Record),
        mut warn: impl FnMut(String),
    ) {
        let files = self.files().unwrap_or_else(|error| {
            warn(format!("{}: {error}", self.directory.display()));
            Vec::new()
        });
        for StoredFile { path, .. } in files {
            let outcome = lines(&path, 0, |number, line| match record_v1::read(line, &wanted) {
                Ok(record) => record.into_iter().for_each(&mut found),
                Err(problem) => warn(format!("{}:{number}: skipped: {}", path.display(), describe(problem))),
            });
            if let Err(error) = outcome {
                warn(format!("{}: {error}", path.display()));
            }
        }
    }

    /// The record of a job that began at `since` or later, if it has been written yet.
    pub fn just_written(&self, job: u32, since: UnixTime) -> Option<Record> {
        let is_recent = |file: &StoredFile| file.modified.elapsed().unwrap_or_default() < CLOCK_SKEW;
        let is_wanted = |key: RecordKey| key.job == job && since.since(key.ended_at) < CLOCK_SKEW.into();
        self.files().ok()?.into_iter().rev().take_while(is_recent).find_map(|file| {
            let mut found = None;
            let offset = file.size.saturating_sub(TAIL_BYTES);
            lines(&file.path, offset, |_, line| {
                found = record_v1::read(line, is_wanted).ok().flatten().or(found.take())
            })
            .ok()?;
            found
        })
    }
}

fn describe(problem: BadLine) -> String {
    match problem {
        BadLine::NotARecord => "it is torn, or not one of rightsize's records".into(),
        BadLine::LaterFormat(format) => format!("it is in format {format}, which needs a later rightsize"),
    }
}

fn lines(path: &Path, offset: u64, mut each: impl FnMut(usize, &[u8])) -> io::Result<()> {
    let mut file = File::open(path)?;
    file.seek(SeekFrom::Start(offset))?;
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut line = Vec::new();
    for number in 1.. {
        line.clear();
        if reader.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.trim_ascii().is_empty() {
            each(number, &line);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
