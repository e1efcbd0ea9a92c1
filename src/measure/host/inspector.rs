//! Looks at the job's processes for what its cgroup does not count, and at what their threads are doing.
//!
//! A cgroup is charged only for the pages that it was first to bring into memory. Files that an earlier job
//! left in the node's cache, and huge pages, show only in the processes themselves.
//!
//! The looking is done on a thread of its own, since a process or a file system that is stuck can block it.
//! The sampler never waits for that thread.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fs, thread};

use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use rustix::fs::{AtFlags, CWD, FileType, StatxFlags, statx};

use super::census::{Census, CensusTaker};
use super::cpu::MAX_LEVEL;
use super::processes::{self, labelled, labelled_word};
use super::reads::{LARGE_FILE, OpenFile, Reader, Reads};
use crate::model::{Bytes, Seconds, ThreadUsage};

/// More processes than this are judged from an even selection.
const MAX_PROCESSES: usize = 512;
/// In one look, the descriptors of at most this many processes are read, and at most this many of each.
const MAX_READERS: usize = 16;
const MAX_DESCRIPTORS: usize = 128;
/// A process with fewer mapped pages than this has only libraries, which its siblings share.
const LIBRARIES: Bytes = Bytes::mib(64);
/// A process that has used less CPU time than this since it was read is as it was.
const ENOUGH_TO_CHANGE: Seconds = Seconds(0.002);
/// A number of workers counts once it has held for this share of the run.
const WORKERS_SHARE: f64 = 0.1;

/// What the looks have shown so far.
#[derive(Default)]
pub struct Inspection {
    /// The most pages of files that were mapped at one time.
    pub mapped: Bytes,
    pub huge_pages: Bytes,
    pub reads: Reads,
    /// This is how long the largest set of like-named sibling processes had each size.
    siblings: BTreeMap<u32, Seconds>,
    /// This is how long the job had each number of runnable threads.
    runnable: BTreeMap<u16, Seconds>,
    blocked: Seconds,
}

/// The job's processes and threads at one moment, which stands for `length` of the run.
pub struct Members {
    pub processes: Vec<u32>,
    pub threads: Vec<u32>,
    pub length: Seconds,
}

impl Inspection {
    pub fn threads(&self) -> Option<ThreadUsage> {
        let runnable: Vec<_> = self.runnable.iter().map(|(&count, &during)| (count, during)).collect();
        (!runnable.is_empty()).then(|| ThreadUsage {
            runnable,
            blocked: self.blocked,
            workers: self.workers(),
        })
    }

    pub fn count_threads(&mut self, census: Census, length: Seconds) {
        // Large counts share a bin, rounded up by at most an eighth, so that the table stays small.
        let count = census.runnable.min(MAX_LEVEL as u32);
        let binned = count.next_multiple_of((count.next_power_of_two() / 16).max(1));
        *self.runnable.entry(binned as u16).or_default() += length;
        if census.blocked > 0 {
            self.blocked += length;
        }
    }

    /// Returns the most like-named siblings that ran side by side for a good part of the run.
    fn workers(&self) -> Option<u32> {
        let whole: Seconds = self.siblings.values().copied().sum();
        let mut held = Seconds::ZERO;
        self.siblings.iter().rev().find_map(|(&count, &during)| {
            held += during;
            (held >= whole * WORKERS_SHARE).then_some(count)
        })
    }
}

#[derive(Default)]
pub struct Inspector {
    requests: Option<SyncSender<Members>>,
    inspection: Arc<Mutex<Inspection>>,
}

impl Inspector {
    /// Asks for a look. It is dropped if the thread is still behind.
    pub fn look_at(&mut self, members: Members) {
        let requests = self.requests.get_or_insert_with(|| {
            let (requests, waiting) = mpsc::sync_channel::<Members>(1);
            let inspection = Arc::clone(&self.inspection);
            let _ = thread::Builder::new().spawn(move || {
                let mut known = BTreeMap::new();
                let mut census_taker = CensusTaker::default();
                for Members { processes, threads, length } in waiting {
                    let census = census_taker.count(&threads);
                    inspection.lock().unwrap_or_else(PoisonError::into_inner).count_threads(census, length);
                    known = look(&processes, known, length, &inspection);
                }
            });
            requests
        });
        let _ = requests.try_send(members);
    }

    pub fn so_far<T>(&self, read: impl FnOnce(&Inspection) -> T) -> T {
        read(&self.inspection.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

struct Process {
    id: u32,
    /// Its parent and its name.
    family: (u64, String),
    owner: (Uid, Gid),
    mapped: Bytes,
    huge_pages: Bytes,
    /// Its CPU time when it was read.
    cpu_time: Seconds,
    /// It was found to have read and mapped too little for its files to matter.
    reads_little: bool,
}

/// Reads everything first, so that the lock is never held while `/proc` is.
/// `known` has the processes of the last look, and the result those of this one.
fn look(
    ids: &[u32],
    mut known: BTreeMap<u32, Process>,
    length: Seconds,
    inspection: &Mutex<Inspection>,
) -> BTreeMap<u32, Process> {
    let stride = ids.len().div_ceil(MAX_PROCESSES).max(1);
    let up_to_date = |&id: &u32| {
        let cpu_time = processes::cpu_clock(id)?;
        let is_unchanged =
            |known: &Process| (known.cpu_time..known.cpu_time + ENOUGH_TO_CHANGE).contains(&cpu_time);
        known.remove(&id).filter(is_unchanged).or_else(|| process(id, cpu_time))
    };
    let mut processes: Vec<Process> = ids.iter().step_by(stride).filter_map(up_to_date).collect();
    let readers: Vec<Reader> = processes
        .iter_mut()
        .filter(|process| !process.reads_little)
        .filter_map(reader)
        .take(MAX_READERS)
        .collect();
    let mapped = mapped_together(&processes, stride as u32);
    let mut families = BTreeMap::<_, u32>::new();
    for process in &processes {
        *families.entry(&process.family).or_default() += 1;
    }
    let siblings = families.into_values().max().unwrap_or(0) * stride as u32;

    let mut inspection = inspection.lock().unwrap_or_else(PoisonError::into_inner);
    inspection.mapped = inspection.mapped.max(mapped);
    inspection.huge_pages =
        processes.iter().map(|process| process.huge_pages).fold(inspection.huge_pages, Ord::max);
    *inspection.siblings.entry(siblings).or_default() += length;
    inspection.reads.add(&readers);
    processes.into_iter().map(|process| (process.id, process)).collect()
}

fn process(id: u32, cpu_time: Seconds) -> Option<Process> {
    let status = fs::read(format!("/proc/{id}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    let id_of = |label| u32::try_from(labelled(&status, label)?).ok();
    Some(Process {
        id,
        family: (labelled(&status, "PPid")?, labelled_word(&status, "Name").unwrap_or_default().into()),
        owner: (Uid::from_raw(id_of("Uid")?), Gid::from_raw(id_of("Gid")?)),
        mapped: Bytes::kib(labelled(&status, "RssFile")?),
        huge_pages: Bytes::kib(labelled(&status, "HugetlbPages").unwrap_or(0)),
        cpu_time,
        reads_little: false,
    })
}

/// Processes may map one file between them, or each its own. Their sum is right for the second case, and the
/// node's own figure, which counts each page once, bounds it in the first.
fn mapped_together(processes: &[Process], stride: u32) -> Bytes {
    let sizes = || processes.iter().map(|process| process.mapped);
    let largest = sizes().max().unwrap_or_default();
    let sum = sizes().filter(|&size| size > LIBRARIES).sum::<Bytes>().times(stride);
    if sum <= largest {
        return largest;
    }
    let on_node = fs::read_to_string("/proc/meminfo").ok().and_then(|text| labelled(&text, "Mapped"));
    on_node.map_or(sum, |kib| sum.min(Bytes::kib(kib))).max(largest)
}

/// Returns what a process has open for reading, if it has read or mapped enough for that to matter.
fn reader(process: &mut Process) -> Option<Reader> {
    // This thread looks at a user's files as that user. The change affects no other thread.
    let (uid, gid) = process.owner;
    setfsgid(gid);
    setfsuid(uid);
    let read = Bytes(labelled(&fs::read_to_string(format!("/proc/{}/io", process.id)).ok()?, "rchar")?);
    process.reads_little = read.max(process.mapped) < LARGE_FILE;
    if process.reads_little {
        return None;
    }

    let mut reader = Reader { process: process.id, read, has_pipe: false, files: Vec::new() };
    for entry in fs::read_dir(format!("/proc/{}/fd", process.id)).ok()?.flatten().take(MAX_DESCRIPTORS) {
        // Attributes that the node has cached will do, so no file server is asked.
        let wanted = StatxFlags::TYPE | StatxFlags::SIZE | StatxFlags::INO;
        let Ok(file) = statx(CWD, entry.path(), AtFlags::STATX_DONT_SYNC, wanted) else { continue };
        let kind = FileType::from_raw_mode(file.stx_mode.into());
        let is_large = kind == FileType::RegularFile && Bytes(file.stx_size) >= LARGE_FILE;
        let is_pipe = matches!(kind, FileType::Fifo | FileType::Socket);
        if !is_large && !is_pipe {
            continue;
        }
        let path = format!("/proc/{}/fdinfo/{}", process.id, entry.file_name().display());
        let state = fs::read_to_string(path).unwrap_or_default();
        let flags = labelled_word(&state, "flags").and_then(|octal| i32::from_str_radix(octal, 8).ok());
        if flags.is_none_or(|flags| flags & libc::O_ACCMODE == libc::O_WRONLY) {
            continue;
        }
        reader.has_pipe |= is_pipe;
        if is_large {
            reader.files.push(OpenFile {
                id: (file.stx_dev_major, file.stx_dev_minor, file.stx_ino),
                size: Bytes(file.stx_size),
                position: labelled(&state, "pos").unwrap_or(0),
            });
        }
    }
    Some(reader)
}
