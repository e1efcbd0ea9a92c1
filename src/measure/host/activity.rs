//! Tells whether a job's processes are moving data, which no cgroup counts for network file systems or downloads.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use super::processes::{self, labelled};
use crate::model::Bytes;
use crate::sys::clock::{Deadline, Started};

/// A process that is stuck can hold up a read of its files, so the looking is done on another thread.
const LOOK_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
struct Process {
    /// All that it and its ended children have read and written.
    moved: u64,
    is_blocked: bool,
}

type Look = BTreeMap<u32, Process>;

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
        let looking = self
            .overdue
            .take()
            .unwrap_or_else(|| Started::new(move || processes.into_iter().filter_map(read).collect()));
        let Some(now) = looking.wait(deadline) else {
            self.overdue = Some(looking);
            return None;
        };
        let traffic = self.last.as_ref().map(|last| between(last, &now));
        self.last = Some(now);
        traffic
    }
}

fn read(id: u32) -> Option<(u32, Process)> {
    let counts = fs::read_to_string(format!("/proc/{id}/io")).ok()?;
    // Pages of a mapped file count only among the bytes from storage.
    let read = labelled(&counts, "rchar")?.max(labelled(&counts, "read_bytes").unwrap_or(0));
    let moved = read.saturating_add(labelled(&counts, "wchar")?);
    Some((id, Process { moved, is_blocked: processes::state(id) == Some('D') }))
}

fn between(last: &Look, now: &Look) -> Traffic {
    let moved = now
        .iter()
        .map(|(id, process)| process.moved.saturating_sub(last.get(id).map_or(0, |before| before.moved)));
    Traffic {
        moved: Bytes(moved.fold(0, u64::saturating_add)),
        waits_for_storage: now
            .iter()
            .any(|(id, process)| process.is_blocked && last.get(id).is_some_and(|before| before.is_blocked)),
    }
}
