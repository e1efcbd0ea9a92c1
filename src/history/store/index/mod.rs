//! Finds stored runs without reading them all.
//!
//! The records are the only truth. The index is a snapshot of them, which says how far it had read each file, and a
//! reader adds whatever has been appended since. So no writer of a record has to touch it, any process may replace it,
//! and one that is stale, damaged or lost costs only time.

mod row;
mod snapshot;

pub use row::{Row, thinned};

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use super::lock::Lock;
use super::{Store, StoredFile, describe, lines};
use crate::advice::Policy;
use crate::format::record_v1::{self, BadLine};
use crate::model::Run;
use crate::sys::files;
use crate::words::count;
use row::{Line, put_in_order};
use snapshot::{Covered, Skipped, Snapshot};

const FOLDER: &str = ".index";
const LOCK_NAME: &str = "indexing";
/// The snapshot is renewed once the records beyond it are this share of its size, within these bounds.
const RENEWAL_SHARE: u64 = 16;
const RENEWAL_BYTES: (u64, u64) = (64 << 10, 384 << 10);
/// The snapshot of another build is removed once it has not been renewed for this long.
const OTHERS_LIFE: Duration = Duration::from_secs(30 * 86_400);
/// A last line without its line break may still be on its way for this long.
const WRITING_TIME: Duration = Duration::from_secs(60);
const END_BYTES: u64 = 256;
/// This stays well below the usual limit on open files.
const MAX_OPEN_FILES: usize = 600;

pub struct Index {
    store: Store,
    files: Vec<StoredFile>,
    /// This says how far each of `files` has been read by now.
    covered: Vec<Covered>,
    snapshot: Option<Snapshot>,
    /// For each file of the snapshot, its place in `files`, unless it is gone or has been rewritten.
    places: Vec<Option<u32>>,
    /// What the files hold beyond the snapshot.
    fresh: Vec<Row>,
    skipped: Vec<Skipped>,
    fresh_bytes: u64,
    /// The files that could not be read, each with the cause.
    failures: Vec<String>,
    open: Mutex<HashMap<u32, Arc<File>>>,
}

impl Store {
    /// Runs `read` on the index. If more than `max_fresh` bytes of records would have to be read first, it fails with
    /// [`io::ErrorKind::WouldBlock`].
    pub fn with_index<T>(
        &self,
        max_fresh: u64,
        read: impl Fn(&Index) -> io::Result<T>,
    ) -> io::Result<(Index, T)> {
        let attempt = |snapshot| {
            let mut index = Index::beside(self, snapshot)?;
            index.catch_up(max_fresh)?;
            read(&index).map(|found| (index, found))
        };
        match self.snapshot().map(|snapshot| attempt(Some(snapshot))) {
            Some(Err(error)) if is_snapshots_fault(&error) => {
                let _ = fs::remove_file(self.directory.join(FOLDER).join(snapshot::file_name()));
                attempt(None)
            }
            // On NFS, a snapshot that another host has just replaced can no longer be read.
            Some(Err(error)) if error.kind() == io::ErrorKind::StaleNetworkFileHandle => {
                attempt(self.snapshot())
            }
            Some(outcome) => outcome,
            None => attempt(None),
        }
    }

    /// Renews the snapshot if that is due, which may take seconds.
    pub fn renew_index(&self) -> io::Result<()> {
        if !Index::beside(self, self.snapshot())?.is_due() {
            return Ok(());
        }
        // Many nodes may find at once that it is due, and only one of them should read the records.
        let Some(lock) = Lock::take(&self.directory.join(LOCK_NAME))? else { return Ok(()) };
        self.with_index(u64::MAX, |index| index.save(&lock)).map(drop)
    }

    fn snapshot(&self) -> Option<Snapshot> {
        self.check_owner().ok()?;
        let path = self.directory.join(FOLDER).join(snapshot::file_name());
        Snapshot::read(File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?).ok()
    }
}

fn is_snapshots_fault(error: &io::Error) -> bool {
    use io::ErrorKind::{InvalidData, UnexpectedEof};
    matches!(error.kind(), InvalidData | UnexpectedEof)
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn end_checksum(file: &File, length: u64) -> io::Result<u32> {
    let mut end = vec![0; length.min(END_BYTES) as usize];
    let offset = length - end.len() as u64;
    file.read_exact_at(&mut end, offset)?;
    Ok(crc32fast::hash(&end))
}

impl StoredFile {
    /// Whether it still begins with what was read of it.
    fn continues(&self, covered: &Covered) -> bool {
        let is_untouched =
            self.size == covered.length && (self.size == 0 || nanoseconds(self.modified) == covered.modified);
        // A file that was changed without growing has been edited. NFS may also report a size that is out of date.
        let may_have_grown = self.size != covered.length;
        let ends_alike = || {
            File::open(&self.path).and_then(|file| end_checksum(&file, covered.length)).ok()
                == Some(covered.end_checksum)
        };
        is_untouched || (may_have_grown && ends_alike())
    }
}

impl Index {
    /// Compares the snapshot with the files as they are now, and reads no record.
    fn beside(store: &Store, snapshot: Option<Snapshot>) -> io::Result<Self> {
        let files = store.files()?;
        let by_inode: HashMap<u64, usize> =
            files.iter().enumerate().map(|(place, file)| (file.inode, place)).collect();
        let mut covered = vec![Covered::default(); files.len()];
        let place_of = |known: &Covered| {
            let place = by_inode.get(&known.inode).copied().filter(|&place| files[place].continues(known))?;
            covered[place] = *known;
            Some(place as u32)
        };
        let places: Vec<Option<u32>> =
            snapshot.iter().flat_map(|snapshot| &snapshot.files).map(place_of).collect();
        let still_skipped =
            |line: &Skipped| Some(Skipped { file: (*places.get(line.file as usize)?)?, ..*line });
        Ok(Self {
            store: store.clone(),
            skipped: snapshot
                .iter()
                .flat_map(|snapshot| &snapshot.skipped)
                .filter_map(still_skipped)
                .collect(),
            fresh_bytes: files
                .iter()
                .zip(&covered)
                .map(|(file, known)| file.size.saturating_sub(known.length))
                .sum(),
            files,
            covered,
            snapshot,
            places,
            fresh: Vec::new(),
            failures: Vec::new(),
            open: Mutex::default(),
        })
    }

    fn has_lost_files(&self) -> bool {
        self.places.contains(&None)
    }

    pub fn is_due(&self) -> bool {
        let size = self.snapshot.as_ref().map_or(0, |snapshot| snapshot.size);
        self.has_lost_files()
            || self.fresh_bytes > (size / RENEWAL_SHARE).clamp(RENEWAL_BYTES.0, RENEWAL_BYTES.1)
    }

    fn catch_up(&mut self, max_fresh: u64) -> io::Result<()> {
        if self.fresh_bytes > max_fresh {
            return Err(io::Error::new(io::ErrorKind::WouldBlock, "the store's index has yet to be made"));
        }
        let policy = Policy::default();
        for place in 0..self.files.len() {
            if self.files[place].size > self.covered[place].length
                && let Err(error) = self.read_rest(place, &policy)
            {
                self.failures.push(format!("{}: {error}", self.files[place].path.display()));
            }
        }
        Ok(())
    }

    fn read_rest(&mut self, place: usize, default_policy: &Policy) -> io::Result<()> {
        let stored = &self.files[place];
        let covered = &mut self.covered[place];
        let mut file = File::open(&stored.path)?;
        file.seek(SeekFrom::Start(covered.length))?;
        let may_be_written = !stored.modified.elapsed().is_ok_and(|age| age > WRITING_TIME);
        let outcome = lines(&file, |text| {
            let record = (!text.trim_ascii().is_empty()).then(|| record_v1::read(text, |_| true));
            let is_ended = text.ends_with(b"\n");
            let line = Line { offset: covered.length, length: text.len() as u32, file: place as u32 };
            match record {
                Some(Ok(record)) => {
                    let parts = (0..).zip(record.iter().flat_map(|record| &record.parts));
                    self.fresh
                        .extend(parts.map(|(number, part)| Row::of(&part.run, line, number, default_policy)));
                }
                Some(Err(problem)) => {
                    let format = if let BadLine::LaterFormat(format) = problem { format } else { 0 };
                    let is_last = covered.length + text.len() as u64 >= stored.size;
                    let is_on_its_way = !is_ended && is_last && may_be_written;
                    // A line that was begun after the file was listed is being written at this moment.
                    if !(is_on_its_way && covered.length >= stored.size) {
                        self.skipped.push(Skipped { file: line.file, line: covered.lines + 1, format });
                    }
                    if is_on_its_way {
                        return;
                    }
                }
                None => {}
            }
            covered.length += text.len() as u64;
            covered.lines += u32::from(is_ended);
        });
        covered.inode = stored.inode;
        covered.modified = nanoseconds(file.metadata()?.modified()?);
        covered.end_checksum = end_checksum(&file, covered.length)?;
        outcome
    }

    /// Returns one warning for each reason that lines were skipped for, and one for each file that could not be read.
    pub fn warnings(&self) -> Vec<String> {
        let mut skipped: Vec<_> =
            self.skipped.iter().map(|line| (line.format, line.file, line.line)).collect();
        skipped.sort_unstable();
        skipped.dedup();
        let warning = |alike: &[(u32, u32, u32)]| {
            let (format, file, line) = alike[0];
            let problem = if format == 0 { BadLine::NotARecord } else { BadLine::LaterFormat(format) };
            let others = match alike.len() - 1 {
                0 => String::new(),
                others => format!(", with {} like it", count(others, "other line")),
            };
            let path = self.files[file as usize].path.display();
            format!("{path}:{line}: skipped{others}: {}", describe(problem))
        };
        let by_reason = skipped.chunk_by(|(a, ..), (b, ..)| a == b);
        by_reason.map(warning).chain(self.failures.iter().cloned()).collect()
    }

    /// Returns why some of the records could not be read at all.
    pub fn failure(&self) -> Option<&str> {
        self.failures.first().map(String::as_str)
    }

    /// Gives a row of the snapshot its file's present place. It returns `None` if that file is gone.
    fn placed(&self, row: &Row) -> Option<Row> {
        let mut row = *row;
        row.line.file = (*self.places.get(row.line.file as usize)?)?;
        Some(row)
    }

    /// Passes on every run, in no order. After an error, whatever was passed on is void.
    pub fn each(&self, mut each: impl FnMut(&Row)) -> io::Result<()> {
        if let Some(snapshot) = &self.snapshot {
            snapshot.each(|row| self.placed(row).iter().for_each(&mut each))?;
        }
        self.fresh.iter().for_each(each);
        Ok(())
    }

    /// Returns the runs that are wanted, in the order that they started.
    pub fn rows(&self, is_wanted: impl Fn(&Row) -> bool) -> io::Result<Vec<Row>> {
        let mut rows = Vec::new();
        self.each(|row| rows.extend(is_wanted(row).then_some(row)))?;
        put_in_order(&mut rows);
        Ok(rows)
    }

    /// Returns a workload's runs in the order that they started. Of thousands, the older ones are thinned out.
    pub fn digest(&self, workload: u64) -> io::Result<Vec<Row>> {
        let mut rows = Vec::new();
        if let Some(snapshot) = &self.snapshot {
            snapshot
                .each_of_workload(workload, !self.has_lost_files(), |row| rows.extend(self.placed(row)))?;
        }
        rows.extend(self.fresh.iter().filter(|row| row.workload == workload));
        put_in_order(&mut rows);
        Ok(rows)
    }

    fn file(&self, place: u32) -> io::Result<Arc<File>> {
        let mut open = self.open.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(file) = open.get(&place) {
            return Ok(Arc::clone(file));
        }
        let stored = self.files.get(place as usize).ok_or(io::ErrorKind::NotFound)?;
        let file = Arc::new(self.store.open_wherever(stored)?);
        if let Some(&any) = open.keys().next().filter(|_| open.len() >= MAX_OPEN_FILES) {
            open.remove(&any);
        }
        open.insert(place, Arc::clone(&file));
        Ok(file)
    }

    /// Reads the run from its record.
    pub fn load(&self, row: &Row) -> io::Result<Run> {
        let mut text = vec![0; row.line.length as usize];
        self.file(row.line.file)?.read_exact_at(&mut text, row.line.offset)?;
        let record = record_v1::read(&text, |_| true).ok().flatten();
        let run =
            record.and_then(|record| record.parts.into_iter().nth(row.part.into())).map(|part| part.run);
        let moved =
            || io::Error::new(io::ErrorKind::InvalidData, "a record has changed since it was indexed");
        run.filter(|run| row.is_of(run)).ok_or_else(moved)
    }

    /// Renews the snapshot if that is due and nobody else is at it. A store that cannot be written stays slow.
    pub fn save_if_due(&self) {
        if self.is_due()
            && let Ok(Some(lock)) = Lock::take(&self.store.directory.join(LOCK_NAME))
        {
            let _ = self.save(&lock);
        }
    }

    fn save(&self, lock: &Lock) -> io::Result<()> {
        let mut rows = Vec::new();
        self.each(|row| rows.push(*row))?;
        put_in_order(&mut rows);
        rows.sort_by_cached_key(|row| row.workload);
        let is_covered = |line: &&Skipped| {
            let stored = &self.files[line.file as usize];
            let covered = &self.covered[line.file as usize];
            line.line <= covered.lines || covered.length >= stored.size
        };
        let skipped: Vec<Skipped> = self.skipped.iter().filter(is_covered).copied().collect();
        let covered: Vec<Covered> = (self.files.iter().zip(&self.covered))
            .map(|(stored, known)| Covered { inode: stored.inode, ..*known })
            .collect();

        let draft = lock.folder().join("index");
        Snapshot::write(&draft, &covered, &skipped, &rows)?;
        let folder = self.store.directory.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        fs::rename(draft, folder.join(snapshot::file_name()))?;
        for other in fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
            if files::age(&other) > Some(OTHERS_LIFE) {
                let _ = fs::remove_file(other);
            }
        }
        Ok(())
    }
}
