//! Keeps a store within its age and size by removing its oldest records, however many nodes' files they are in.
//!
//! Other nodes may append meanwhile. A file is therefore renamed before it is cut, and its writer looks after each
//! append whether that has happened. At worst a record is then there twice, which readers allow for.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::lock::Lock;
use super::{Store, StoredFile, lines};
use crate::format::record_v1;
use crate::model::UnixTime;
use crate::sys::clock;

/// A file is set aside once it holds this share of the store's size, so that old records mostly go by whole files.
const PIECES: u64 = 16;
/// On average, the store is looked at this often while it grows by one piece.
const CHECKS_PER_PIECE: u64 = 16;
const LOCK_NAME: &str = "pruning";

impl Store {
    fn piece(&self) -> u64 {
        (self.settings.max_size.0 / PIECES).max(CHECKS_PER_PIECE)
    }

    pub(super) fn is_full_piece(&self, file_size: u64) -> bool {
        file_size > self.piece()
    }

    /// Whether to look at the store after `added` bytes were appended to a file of `before`.
    ///
    /// A thousand nodes that each add a little never notice the sum, so each append draws a lot by its size.
    pub(super) fn is_pruning_due(&self, before: u64, added: u64) -> bool {
        before == 0 || fastrand::u64(..self.piece() / CHECKS_PER_PIECE) < added
    }

    /// Pruning begins a piece below the limit, which leaves room for what is added before the next look, and it
    /// takes another piece, so that it is seldom needed.
    pub fn prune(&self) -> io::Result<()> {
        let mut files = self.files()?;
        files.retain(|file| is_ours(&file.path));
        let is_expired =
            |file: &StoredFile| file.modified.elapsed().is_ok_and(|age| age > self.settings.max_age);
        let size: u64 = files.iter().map(|file| file.size).sum();
        let is_too_large = size + self.piece() > self.settings.max_size.0;
        if !is_too_large && !files.iter().any(is_expired) {
            return Ok(());
        }
        let Some(lock) = Lock::take(&self.directory.join(LOCK_NAME))? else { return Ok(()) };

        for expired in files.extract_if(.., |file| is_expired(file)) {
            remove_before(&expired, UnixTime(f64::INFINITY), None)?;
        }
        if is_too_large {
            let records: Vec<Vec<Entry>> = files.iter().map(index).collect::<io::Result<_>>()?;
            let cutoff = cutoff(records.concat(), self.settings.max_size.0.saturating_sub(self.piece() * 2));
            for (file, records) in files.iter().zip(records) {
                if records.iter().any(|record| record.ended_at < cutoff) {
                    remove_before(file, cutoff, Some(lock.folder()))?;
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Entry {
    ended_at: UnixTime,
    size: u64,
}

/// A line that is no record is as old as its file.
fn time_of(line: &[u8], file: &StoredFile) -> UnixTime {
    record_v1::key(line).map_or_else(|| file.modified_at(), |key| key.ended_at)
}

fn index(file: &StoredFile) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    let read = File::open(&file.path).and_then(|opened| {
        filled_lines(&opened, |line| {
            entries.push(Entry { ended_at: time_of(line, file), size: line.len() as u64 })
        })
    });
    unless_gone(read).map(|_| entries)
}

/// Returns the time from which on the records fit into `room`. The newest is kept even if it does not.
fn cutoff(mut records: Vec<Entry>, room: u64) -> UnixTime {
    records.sort_by(|a, b| b.ended_at.0.total_cmp(&a.ended_at.0));
    let mut cutoff = records.first().map_or(UnixTime::default(), |newest| newest.ended_at);
    let mut size = 0;
    // Records that ended in the same second go or stay together.
    for moment in records.chunk_by(|a, b| a.ended_at == b.ended_at) {
        size += moment.iter().map(|record| record.size).sum::<u64>();
        if size > room {
            break;
        }
        cutoff = moment[0].ended_at;
    }
    cutoff
}

/// Removes the file's records from before `cutoff`. With no folder for a draft, it removes the whole file.
fn remove_before(file: &StoredFile, cutoff: UnixTime, drafts: Option<&Path>) -> io::Result<()> {
    let Some(path) = unless_gone(set_aside(&file.path))? else { return Ok(()) };
    let size_now = || File::open(&path)?.metadata().map(|status| status.len());
    let Some(drafts) = drafts else {
        return if size_now()? == file.size { fs::remove_file(&path) } else { Ok(()) };
    };

    let size = size_now()?;
    let mut draft = BufWriter::new(tempfile::NamedTempFile::new_in(drafts)?);
    let mut written = Ok(());
    let mut keeps_any = false;
    filled_lines(&File::open(&path)?, |line| {
        if written.is_ok() && time_of(line, file) >= cutoff {
            keeps_any = true;
            written = draft.write_all(line);
        }
    })?;
    written?;
    let draft = draft.into_inner()?;
    draft.as_file().set_modified(file.modified)?;
    if size_now()? != size {
        // A writer had not seen the new name. The next pruning gets this file.
        Ok(())
    } else if keeps_any {
        draft.as_file().sync_data()?;
        Ok(draft.persist(&path).map(drop)?)
    } else {
        fs::remove_file(&path)
    }
}

fn filled_lines(file: &File, mut each: impl FnMut(&[u8])) -> io::Result<()> {
    lines(file, |line| {
        if !line.trim_ascii().is_empty() {
            each(line);
        }
    })
}

/// Gives a file a name that no node appends to, unless it has one already, and returns that.
pub(super) fn set_aside(path: &Path) -> io::Result<PathBuf> {
    /// The stamp is in microseconds since 1970.
    const STAMP_DIGITS: usize = 16;
    let last_part =
        Path::new(path.file_stem().unwrap_or_default()).extension().unwrap_or_default().as_encoded_bytes();
    if last_part.len() >= STAMP_DIGITS && last_part.iter().all(u8::is_ascii_digit) {
        return path.metadata().map(|_| path.into());
    }
    let renamed = path.with_extension(format!("{:.0}.jsonl", clock::now().0 * 1e6));
    fs::rename(path, &renamed).map(|()| renamed)
}

/// A node may set its file aside, or prune it, at any moment.
pub fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}

/// Only files named `YYYY-MM.*` are ever pruned, in case the directory holds others.
fn is_ours(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.len() > 8
        && name
            .iter()
            .zip(b"0000-00.")
            .all(|(byte, form)| byte == form || (*form == b'0' && byte.is_ascii_digit()))
}
