//! Walks a folder for `rightsize checkup`, for a bounded time even if its file system hangs.

use std::collections::{BTreeMap, HashSet};
use std::fs::Metadata;
use std::ops::RangeInclusive;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::{io, thread};

use walkdir::WalkDir;

use super::progress::Progress;
use crate::model;
use crate::model::{Bytes, FileUsage, Seconds, StaleFile, UnixTime};
use crate::sys::clock::{self, Deadline};

const STALE_SHOWN: usize = 5;

/// When one of the user's jobs ran, and where.
pub struct Span {
    pub job: u32,
    pub seconds: RangeInclusive<i64>,
    pub work_dir: Option<PathBuf>,
}

/// Links are not followed, and other file systems not entered. Fails only if `root` itself cannot be looked at.
pub fn walk(root: &Path, spans: &[Span], time: Seconds) -> io::Result<FileUsage> {
    let deadline = Deadline::after(time.duration());
    let (sender, found) = mpsc::sync_channel(4096);
    let start = root.to_owned();
    thread::spawn(move || {
        let start = start.canonicalize().unwrap_or(start);
        let look = |entry: Result<walkdir::DirEntry, walkdir::Error>| {
            entry.and_then(|entry| Ok((entry.metadata()?, entry.into_path())))
        };
        WalkDir::new(start)
            .same_file_system(true)
            .into_iter()
            .try_for_each(|entry| sender.send(look(entry)).map_err(drop))
    });
    let mut tally = Tally {
        usage: FileUsage { path: root.display().to_string(), ..FileUsage::default() },
        ..Tally::default()
    };
    let mut progress = Progress::of_files(&tally.usage.path);
    let now = clock::now();
    tally.usage.stopped = loop {
        match found.recv_timeout(deadline.left()) {
            Err(RecvTimeoutError::Disconnected) => break None,
            Err(RecvTimeoutError::Timeout) => break Some(time),
            _ if deadline.has_passed() => break Some(time),
            Ok(Ok((status, path))) if !status.is_dir() => {
                tally.add(&path, &status, spans, now);
                progress.advance(1);
            }
            Ok(Ok(_)) => {}
            Ok(Err(error)) if error.depth() == 0 => {
                return Err(error.into_io_error().unwrap_or(io::ErrorKind::Other.into()));
            }
            Ok(Err(_)) => tally.usage.unreadable += 1,
        }
    }
    .map(|time| format!("its {} s were up; --walk-time gives it longer", time.0));
    tally.usage.crowds = tally.by_job.into_iter().filter(|&(_, files)| files > FileUsage::CROWD).collect();
    Ok(tally.usage)
}

#[derive(Default)]
struct Tally {
    usage: FileUsage,
    by_job: BTreeMap<u32, u64>,
    /// Files with several names, whose size counts once.
    linked: HashSet<u64>,
}

impl Tally {
    fn add(&mut self, path: &Path, status: &Metadata, spans: &[Span], now: UnixTime) {
        self.usage.files += 1;
        if let Some(job) = writer(path, status.mtime(), spans) {
            *self.by_job.entry(job).or_default() += 1;
        }
        if status.nlink() > 1 && !self.linked.insert(status.ino()) {
            return;
        }
        let usage = &mut self.usage;
        let size = Bytes(status.len());
        let modified = UnixTime(status.mtime() as f64);
        usage.size = usage.size + size;
        if size >= FileUsage::LARGE && now.since(modified).0 > f64::from(FileUsage::OLD_DAYS) * 86_400.0 {
            usage.stale_count += 1;
            usage.stale_size = usage.stale_size + size;
            usage.stale.push(StaleFile { path: path.display().to_string(), size, modified });
            usage.stale.sort_by_key(|file| std::cmp::Reverse(file.size));
            usage.stale.truncate(STALE_SHOWN);
        }
    }
}

/// The one job that ran when the file was last written; among several, the one whose id or working directory is in its path.
fn writer(path: &Path, modified: i64, spans: &[Span]) -> Option<u32> {
    fn only<'a>(spans: impl Iterator<Item = &'a Span>) -> Option<u32> {
        model::only(spans).map(|span| span.job)
    }
    let running = || spans.iter().filter(|span| span.seconds.contains(&modified));
    let is_named = |span: &&Span| {
        let folder = path.parent().unwrap_or(path).to_string_lossy();
        folder.split(|c: char| !c.is_ascii_digit()).any(|digits| digits.parse() == Ok(span.job))
    };
    let is_home = |span: &&Span| span.work_dir.as_ref().is_some_and(|folder| path.starts_with(folder));
    only(running()).or_else(|| only(running().filter(is_named))).or_else(|| only(running().filter(is_home)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_put_down_to_a_job_only_when_no_other_could_have_written_it() {
        let span = |job, seconds, folder: &str| Span { job, seconds, work_dir: Some(folder.into()) };
        let spans = [span(71, 0..=20, "/s/a"), span(72, 10..=30, "/s/b")];
        let files = [
            ("/s/x/f", 5),
            ("/s/x/f", 15),
            ("/s/b/f", 15),
            ("/s/run-71/f", 15),
            ("/s/x/71", 15),
            ("/s/a/f", 40),
        ];
        assert_eq!(
            files.map(|(path, time)| writer(Path::new(path), time, &spans)),
            [Some(71), None, Some(72), Some(71), None, None]
        );
    }
}
