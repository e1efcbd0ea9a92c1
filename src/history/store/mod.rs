//! Each user's records of past runs: JSON Lines in a directory that only the user can read.
//!
//! A file is named `MONTH.CLUSTER.NODE.jsonl` and has one writing host, so appends are safe on NFS.
#![forbid(unsafe_code)]

mod claims;
mod index;
mod lock;
mod mailbox;
mod prune;

pub use index::{Index, Row, thinned};
pub(super) use lock::Lock;
pub(super) use prune::unless_gone;

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::format::record_v1::{self, BadLine};
use crate::model::{Record, Seconds, UnixTime};
use crate::settings::{StoreSettings, directory_of};
use crate::sys::files;
use crate::sys::identity::Account;

/// Several times the record of 4,096 nodes with 8 GPUs each.
const MAX_LINE_BYTES: u64 = 256 << 20;
/// What does not begin as a record does is read in pieces of this size.
const NOISE_BYTES: u64 = 1 << 20;
/// How far the clocks of the controller, the file server and this host may differ. No id comes round again so soon.
const CLOCK_SKEW: Seconds = Seconds(3600.0);

#[derive(Clone)]
pub struct Store {
    directory: PathBuf,
    settings: StoreSettings,
}

pub struct Added {
    /// It is time to call [`Store::prune`], which may take long.
    pub is_pruning_due: bool,
}

struct StoredFile {
    path: PathBuf,
    inode: u64,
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
    pub fn add(&self, record: &Record, node: &str) -> io::Result<Added> {
        self.create()?;
        let path = self.current_file(record.key.cluster.as_deref(), node);
        if path.metadata().is_ok_and(|status| self.is_full_piece(status.len())) {
            let _ = prune::set_aside(&path);
        }
        let line = record_v1::write(record);
        let before = append(&path, &line)?;
        if !path.metadata().is_ok_and(|now| now.ino() == before.ino()) {
            // Pruning has taken the file, and may not have seen the record in it.
            append(&path, &line)?;
        }
        Ok(Added { is_pruning_due: self.is_pruning_due(before.len(), line.len() as u64) })
    }

    fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.directory)?;
        self.check_owner()
    }

    fn current_file(&self, cluster: Option<&str>, node: &str) -> PathBuf {
        let month = jiff::Timestamp::now().strftime("%Y-%m");
        self.directory.join(format!("{month}.{}{node}.jsonl", name_part(cluster)))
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
        files::check_room(nearest)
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
                Some(StoredFile {
                    path: entry.path(),
                    inode: status.ino(),
                    modified: status.modified().ok()?,
                    size: status.len(),
                })
            })
            .collect();
        files.sort_by(|a, b| (a.modified, &a.path).cmp(&(b.modified, &b.path)));
        Ok(files)
    }

    /// Opens a file that may have been set aside under another name since it was listed.
    fn open_wherever(&self, stored: &StoredFile) -> io::Result<File> {
        let is_it = |file: &File| file.metadata().is_ok_and(|status| status.ino() == stored.inode);
        File::open(&stored.path).ok().filter(is_it).map_or_else(
            || {
                let now = self.files()?.into_iter().find(|file| file.inode == stored.inode);
                File::open(now.ok_or(io::ErrorKind::NotFound)?.path)
            },
            Ok,
        )
    }
}

impl StoredFile {
    fn modified_at(&self) -> UnixTime {
        UnixTime(self.modified.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64())
    }
}

/// Returns a cluster's part of a file's name. Slurm itself ignores the case of the name.
pub(super) fn name_part(cluster: Option<&str>) -> String {
    cluster.map(|name| format!("{}.", name.to_ascii_lowercase().replace('/', "_"))).unwrap_or_default()
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    options
        .read(true)
        .append(true)
        .create(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
    let file = options.open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other(format!("{} is not a regular file", path.display())));
    }
    Ok(file)
}

/// Returns the file's status from before the line was added.
fn append(path: &Path, line: &[u8]) -> io::Result<fs::Metadata> {
    append_to(open(path)?, line)
}

/// Does the same for a file that is open for reading and appending.
pub(super) fn append_to(mut file: File, line: &[u8]) -> io::Result<fs::Metadata> {
    let before = file.metadata()?;
    let mut last = [b'\n'];
    file.read_at(&mut last, before.len().saturating_sub(1))?;
    // A line that an earlier write tore must not swallow this one.
    let line_break: &[u8] = if last == [b'\n'] { b"" } else { b"\n" };
    file.write_all(&[line_break, line, b"\n"].concat())?;
    // NFS tells of a full disk or quota only when the file is closed.
    nix::unistd::close(file)?;
    Ok(before)
}

pub(super) fn describe(problem: BadLine) -> String {
    match problem {
        BadLine::NotARecord => "it is torn, or not one of rightsize's records".into(),
        BadLine::LaterFormat(format) => format!("it is in format {format}, which needs a later rightsize"),
    }
}

/// Passes on each line from the file's present offset on, with its line break.
pub(super) fn lines(file: &File, mut each: impl FnMut(&[u8])) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(1 << 16, file);
    let mut line = Vec::new();
    while let Some(&first) = reader.fill_buf()?.first() {
        let limit = if first == b'{' { MAX_LINE_BYTES } else { NOISE_BYTES };
        reader.by_ref().take(limit).read_until(b'\n', &mut line)?;
        each(&line);
        // The file ended here, and what a writer adds now is not a line of its own.
        if !line.ends_with(b"\n") && (line.len() as u64) < limit {
            break;
        }
        line.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests;
