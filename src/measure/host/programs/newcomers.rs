//! Finds the job's new processes.
//!
//! Listing a job's cgroups is dear. The kernel hands out ids in order, so while few have been handed out it is
//! cheaper to try each, and a child of one of the job's processes is the job's.

use std::fs::File;
use std::sync::Arc;

use super::proc_files::{self, Stat};
use crate::measure::host::processes::{self, cpu_clock};
use crate::measure::host::scope::Scope;
use crate::model::Seconds;

const MAX_TRIED_IDS: u32 = 128;
/// A process can be put into the job without a fork, so the job's are listed at least this often,
const LIST_EVERY: Seconds = Seconds(60.0);
/// and at every look for this long after a step has come or gone.
const STEP_START: Seconds = Seconds(5.0);

pub struct Newcomers {
    load_file: Option<File>,
    last_id: Option<u32>,
    scope: Arc<Scope>,
    scope_changed_at: Seconds,
    /// It is `None` while some of the job's processes have yet to be taken up.
    listed_at: Option<Seconds>,
}

impl Newcomers {
    pub fn new() -> Self {
        Self {
            load_file: File::open("/proc/loadavg").ok(),
            last_id: None,
            scope: Arc::default(),
            scope_changed_at: Seconds::ZERO,
            listed_at: None,
        }
    }

    /// Returns up to `room` processes, the newest if there are more, with parents before their children.
    pub fn find(
        &mut self,
        scope: &Arc<Scope>,
        now: Seconds,
        room: usize,
        is_known: impl Fn(u32) -> bool,
    ) -> Vec<(u32, Stat)> {
        if !Arc::ptr_eq(&std::mem::replace(&mut self.scope, Arc::clone(scope)), scope) {
            self.scope_changed_at = now;
        }
        let last_id = self.read_last_id();
        let new_ids = std::mem::replace(&mut self.last_id, last_id).zip(last_id);
        let is_listing_fresh = self.listed_at.is_some_and(|then| now - then < LIST_EVERY)
            && now - self.scope_changed_at > STEP_START;
        let children = new_ids
            .filter(|_| is_listing_fresh)
            .and_then(|(before, last)| children_among(before, last, &is_known));
        let mut found = children
            .filter(|children| children.len() <= room)
            .unwrap_or_else(|| self.list(now, room, &is_known));
        found.retain(|(_, stat)| !stat.has_ended);
        found.sort_by(|a, b| a.1.started.0.total_cmp(&b.1.started.0));
        found
    }

    /// The file ends with the last id that was handed out.
    fn read_last_id(&self) -> Option<u32> {
        let mut buffer = [0; 128];
        let length = rustix::io::pread(self.load_file.as_ref()?, &mut buffer, 0).ok()?;
        str::from_utf8(&buffer[..length]).ok()?.split_whitespace().last()?.parse().ok()
    }

    fn list(&mut self, now: Seconds, room: usize, is_known: &impl Fn(u32) -> bool) -> Vec<(u32, Stat)> {
        let scope = &self.scope;
        let mut ids = scope.processes();
        ids.retain(|&id| !is_known(id) && !scope.roots.contains_key(&id));
        ids.sort_unstable();
        ids.dedup();
        self.listed_at = (ids.len() <= room || room == 0).then_some(now);
        ids[ids.len().saturating_sub(room)..]
            .iter()
            .filter_map(|&id| Some((id, proc_files::stat(id)?)))
            .collect()
    }
}

/// Returns the running processes from the id `before` to `last`, or `None` unless all are known to be the job's.
fn children_among(before: u32, last: u32, is_known: &impl Fn(u32) -> bool) -> Option<Vec<(u32, Stat)>> {
    if last.checked_sub(before)? > MAX_TRIED_IDS {
        return None;
    }
    let mut children: Vec<(u32, Stat)> = Vec::new();
    // The id `before` is tried again, since a process shows a moment after it has got its id.
    for id in (before..=last).filter(|&id| !is_known(id) && cpu_clock(id).is_some()) {
        // Another job's process may be stuck in `exec`, so `stat` is read only once the parent is known.
        let parent = processes::parent(id)?;
        if is_known(parent) || children.iter().any(|(child, _)| *child == parent) {
            children.extend(proc_files::stat(id).map(|stat| (id, stat)));
        } else if id != before {
            return None;
        }
    }
    Some(children)
}
