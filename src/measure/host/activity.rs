//! Tells whether a job's processes are moving data, which no cgroup counts for network file systems or downloads.
#![forbid(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::time::Duration;

use super::processes::{self, labelled};
use crate::model::Bytes;
use crate::sys::clock::{Deadline, Started};
use crate::sys::tcp;

/// A process that is stuck can hold up a read of its files, so the looking is done on another thread.
const LOOK_TIME: Duration = Duration::from_millis(200);
const MAX_DESCRIPTORS: usize = 1024;

#[derive(Clone, Copy)]
struct Process {
    /// All that it and its ended children have read and written.
    moved: u64,
    is_blocked: bool,
}

struct Look {
    processes: BTreeMap<u32, Process>,
    /// What each of their TCP connections has carried, by its inode. No process is charged for `send` and `recv`.
    connections: BTreeMap<u64, u64>,
}

/// What happened between two looks.
pub struct Traffic {
    pub moved: Bytes,
    /// One process was waiting for storage at both.
    pub waits_for_storage: bool,
}

#[derive(Default)]
pub struct TrafficWatch {
    last: Option<Look>,
    overdue: Option<Started<Look>>,
}

impl TrafficWatch {
    /// Returns `None` if it cannot be told: at the first look, and while one hangs.
    pub fn look(&mut self, processes: Vec<u32>) -> Option<Traffic> {
        let deadline = Deadline::after(LOOK_TIME);
        let looking = self.overdue.take().unwrap_or_else(|| Started::new(move || look_at(&processes)));
        let Some(now) = looking.wait(deadline) else {
            self.overdue = Some(looking);
            return None;
        };
        let traffic = self.last.as_ref().map(|last| between(last, &now));
        self.last = Some(now);
        traffic
    }
}

fn look_at(ids: &[u32]) -> Look {
    let sockets: BTreeSet<u64> = ids.iter().flat_map(|&id| sockets_of(id)).collect();
    let mut connections =
        if sockets.is_empty() { BTreeMap::new() } else { tcp::bytes_carried().unwrap_or_default() };
    connections.retain(|inode, _| sockets.contains(inode));
    Look { processes: ids.iter().copied().filter_map(read).collect(), connections }
}

fn sockets_of(id: u32) -> impl Iterator<Item = u64> {
    let descriptors =
        fs::read_dir(format!("/proc/{id}/fd")).into_iter().flatten().flatten().take(MAX_DESCRIPTORS);
    descriptors.filter_map(|entry| {
        fs::read_link(entry.path()).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
    })
}

fn read(id: u32) -> Option<(u32, Process)> {
    let counts = fs::read_to_string(format!("/proc/{id}/io")).ok()?;
    // Pages of a mapped file count only among the bytes from storage.
    let read = labelled(&counts, "rchar")?.max(labelled(&counts, "read_bytes").unwrap_or(0));
    let moved = read.saturating_add(labelled(&counts, "wchar")?);
    Some((id, Process { moved, is_blocked: processes::state(id) == Some('D') }))
}

fn between(last: &Look, now: &Look) -> Traffic {
    let by_calls = now.processes.iter().map(|(id, process)| {
        process.moved.saturating_sub(last.processes.get(id).map_or(0, |before| before.moved))
    });
    let by_network = now
        .connections
        .iter()
        .map(|(inode, bytes)| bytes.saturating_sub(last.connections.get(inode).copied().unwrap_or(0)));
    let was_blocked = |id| last.processes.get(id).is_some_and(|before: &Process| before.is_blocked);
    Traffic {
        moved: Bytes(by_calls.chain(by_network).fold(0, u64::saturating_add)),
        waits_for_storage: now.processes.iter().any(|(id, process)| process.is_blocked && was_blocked(id)),
    }
}
