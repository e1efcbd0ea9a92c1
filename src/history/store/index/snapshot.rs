//! The index's file. It is written whole under another name and then renamed, so a reader sees one state of it.
//!
//! | Part | What it holds |
//! |---|---|
//! | `Head` | The sizes of the next four parts, and their checksums |
//! | `Covered` | How far each of the store's files had been read |
//! | `Skipped` | The lines that were no records |
//! | `Section` | For each workload, in the order of their keys, where its rows and its digest are |
//! | `Row` | Every run, by workload and then by start; after them, the digests of the large workloads |
//!
//! The numbers are in the host's own form. Only a build that draws the same rows uses the file, since its name says
//! which that is, and it can always be made anew from the records.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, cast_slice_mut};

use super::row::Row;
use crate::advice::{Policy, hash};

/// It rises whenever a row would be drawn differently.
const VERSION: u32 = 2;
/// A workload with more runs has a digest, in which this many of the latest are kept as they are. Older ones are
/// thinned out day by day, so that a day can pass out of the history without taking another's largest runs with it.
const WHOLE_RUNS: usize = 2000;
const DAY: f64 = 86_400.0;
/// Rows are read this many at a time where all are gone through.
const ROWS_AT_ONCE: usize = 1024;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Head {
    files: u32,
    skipped: u32,
    sections: u32,
    tables_checksum: u32,
    all: Stretch,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Covered {
    /// A file keeps this when it is set aside under another name.
    pub inode: u64,
    pub length: u64,
    /// When it had last been written to, in nanoseconds.
    pub modified: u64,
    pub lines: u32,
    /// The checksum of the last bytes that were read tells a file that has grown from one that was replaced.
    pub end_checksum: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Skipped {
    pub file: u32,
    pub line: u32,
    /// It is zero unless the line is a record of a later format.
    pub format: u32,
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Stretch {
    first: u32,
    rows: u32,
    checksum: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Section {
    workload: u64,
    whole: Stretch,
    digest: Stretch,
}

pub struct Snapshot {
    file: File,
    pub size: u64,
    pub files: Vec<Covered>,
    pub skipped: Vec<Skipped>,
    sections: Vec<Section>,
    all: Stretch,
    rows_offset: u64,
}

/// The hash also differs between builds whose hashes do.
pub fn file_name() -> String {
    format!(
        "{:016x}",
        hash((VERSION, env!("CARGO_PKG_VERSION"), size_of::<Row>(), cfg!(target_endian = "big")))
    )
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the index is damaged")
}

fn checksum(parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    for part in parts {
        hasher.update(part);
    }
    hasher.finalize()
}

/// Reads `count` items at `offset`, and moves that past them.
fn read_items<T: Pod>(file: &File, size: u64, offset: &mut u64, count: u32) -> io::Result<Vec<T>> {
    let end = *offset + u64::from(count) * size_of::<T>() as u64;
    if end > size {
        return Err(damaged());
    }
    let mut items = vec![T::zeroed(); count as usize];
    file.read_exact_at(cast_slice_mut(&mut items), std::mem::replace(offset, end))?;
    Ok(items)
}

impl Snapshot {
    pub fn read(file: File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        let mut offset = 0;
        let head = read_items::<Head>(&file, size, &mut offset, 1)?[0];
        let files: Vec<Covered> = read_items(&file, size, &mut offset, head.files)?;
        let skipped: Vec<Skipped> = read_items(&file, size, &mut offset, head.skipped)?;
        let sections: Vec<Section> = read_items(&file, size, &mut offset, head.sections)?;
        let tables = [bytes_of(&head.all), cast_slice(&files), cast_slice(&skipped), cast_slice(&sections)];
        if checksum(&tables) != head.tables_checksum {
            return Err(damaged());
        }
        Ok(Self { file, size, files, skipped, sections, all: head.all, rows_offset: offset })
    }

    /// Passes on the rows of `stretch`. Only at the end does it turn out whether they were sound.
    fn each_of(&self, stretch: Stretch, mut each: impl FnMut(&Row)) -> io::Result<()> {
        let mut offset = self.rows_offset + u64::from(stretch.first) * size_of::<Row>() as u64;
        let mut hasher = crc32fast::Hasher::new();
        for first in (0..stretch.rows).step_by(ROWS_AT_ONCE) {
            let count = (stretch.rows - first).min(ROWS_AT_ONCE as u32);
            let rows: Vec<Row> = read_items(&self.file, self.size, &mut offset, count)?;
            hasher.update(cast_slice(&rows));
            rows.iter().for_each(&mut each);
        }
        if hasher.finalize() == stretch.checksum { Ok(()) } else { Err(damaged()) }
    }

    pub fn each(&self, each: impl FnMut(&Row)) -> io::Result<()> {
        self.each_of(self.all, each)
    }

    pub fn each_of_workload(&self, workload: u64, may_thin: bool, each: impl FnMut(&Row)) -> io::Result<()> {
        let Ok(found) = self.sections.binary_search_by_key(&workload, |section| section.workload) else {
            return Ok(());
        };
        let section = self.sections[found];
        self.each_of(if may_thin { section.digest } else { section.whole }, each)
    }

    /// `rows` are by workload, and then in order.
    pub fn write(path: &Path, files: &[Covered], skipped: &[Skipped], rows: &[Row]) -> io::Result<()> {
        let stretch = |first: usize, rows: &[Row]| Stretch {
            first: first as u32,
            rows: rows.len() as u32,
            checksum: checksum(&[cast_slice(rows)]),
        };
        let mut sections = Vec::new();
        let mut digests: Vec<Row> = Vec::new();
        let mut first = 0;
        for runs in rows.chunk_by(|a, b| a.workload == b.workload) {
            let whole = stretch(first, runs);
            let digest = digest(runs).map_or(whole, |digest| {
                let place = stretch(rows.len() + digests.len(), &digest);
                digests.extend(digest);
                place
            });
            sections.push(Section { workload: runs[0].workload, whole, digest });
            first += runs.len();
        }

        let all = stretch(0, rows);
        let tables = [bytes_of(&all), cast_slice(files), cast_slice(skipped), cast_slice(&sections)];
        let head = Head {
            files: files.len() as u32,
            skipped: skipped.len() as u32,
            sections: sections.len() as u32,
            tables_checksum: checksum(&tables),
            all,
        };
        let mut out = BufWriter::new(super::super::open(path)?);
        for part in [bytes_of(&head), tables[1], tables[2], tables[3], cast_slice(rows), cast_slice(&digests)]
        {
            out.write_all(part)?;
        }
        out.into_inner()?.sync_data()
    }
}

fn digest(runs: &[Row]) -> Option<Vec<Row>> {
    let (older, latest) = runs.split_at(runs.len().checked_sub(WHOLE_RUNS).filter(|&older| older > 0)?);
    let policy = Policy::default();
    let day = |row: &Row| (row.started_at().0 / DAY) as i64;
    let thinned = older.chunk_by(|a, b| day(a) == day(b)).flat_map(|runs| super::row::thinned(runs, &policy));
    Some(thinned.chain(latest.iter().copied()).collect())
}
