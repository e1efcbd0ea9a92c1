//! Keeps a table of the job's programs.
//!
//! The sampler only leaves a [`Look`] for a thread of this module, which a stuck process can hold up without harm.
//! There `tracker` reads the processes and `table` adds up what it finds. The thread keeps to a small share of a core
//! by passing over looks, whatever the job does.

mod allowance;
mod exits;
mod heap;
mod kills;
mod locked_reads;
mod look;
mod name;
mod newcomers;
mod proc_files;
mod process;
mod table;
#[cfg(test)]
mod tests;
mod tracker;
mod watches;

pub use look::{GpuHolding, JobFigures, JobMemory};

use std::os::fd::BorrowedFd;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use super::scope::Scope;
use crate::model::{Programs, Seconds};
use crate::sys::clock::{self, Deadline};
use allowance::Allowance;
use exits::Exits;
use look::Look;
use table::Table;
use tracker::Tracker;
use watches::{AT_REST, Cover};

/// By this time after a process has ended, the next command has begun but has done next to nothing.
const AFTER_AN_END: Duration = Duration::from_millis(10);
/// By this time after a step has started, so has its first program.
const AFTER_A_START: Duration = Duration::from_millis(200);
/// If the next command was only a wrapper, the program that it starts has begun by this time.
const AFTER_A_WRAPPER: Duration = Duration::from_millis(500);
/// While ends are watched and all CPU time is explained, looks are this share of the run apart, up to a gap that no
/// stage of five seconds fits into.
const SPACING: f64 = 0.1;
const LONGEST_GAP: Seconds = Seconds(4.0);
const LAST_LOOK_TIME: Duration = Duration::from_millis(100);
/// Only the look just after a program's end can tell that its last peak, or a kill, was that program's. It may overdraw
/// the allowance by this share of what can be saved, and the other looks then wait longer.
const CREDIT_FOR_ENDS: f64 = 1.0;

#[derive(Default)]
struct State {
    waiting: Option<Look>,
    is_looking: bool,
    cover: Cover,
    /// It is `None` until a look has been taken.
    table: Option<Table>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_changed: Condvar,
}

impl Shared {
    /// The lock is never held while `/proc` is read.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct ProgramWatcher {
    shared: Arc<Shared>,
    exits: Arc<Exits>,
    has_thread: bool,
    gpu_samples: Vec<Vec<GpuHolding>>,
    /// A look is wanted at this time, without waiting for the next sample.
    due: Option<Deadline>,
    /// Another is wanted at this time, unless the look after an end found the next program.
    follow_up: Option<Deadline>,
    last_look: Seconds,
}

impl ProgramWatcher {
    pub fn new() -> Self {
        Self {
            shared: Arc::default(),
            exits: Arc::new(Exits::new()),
            has_thread: false,
            gpu_samples: Vec::new(),
            due: None,
            follow_up: None,
            last_look: Seconds::ZERO,
        }
    }

    pub fn step_started(&mut self) {
        self.due = self.due.or(Some(Deadline::after(AFTER_A_START)));
    }

    pub fn add_gpu_samples(&mut self, samples: Vec<Vec<GpuHolding>>) {
        self.gpu_samples.extend(samples);
    }

    /// What to wait on. When it is readable, call [`Self::process_ended`].
    pub fn ends(&self) -> Option<BorrowedFd<'_>> {
        self.exits.signal().filter(|_| self.due.is_none_or(|due| due.left() > AFTER_AN_END))
    }

    pub fn process_ended(&mut self) {
        self.due = Some(Deadline::after(AFTER_AN_END));
    }

    /// The latest time to call [`Self::is_look_due`].
    pub fn next_look(&self) -> Option<Deadline> {
        self.due.into_iter().chain(self.follow_up).min()
    }

    pub fn is_look_due(&mut self) -> bool {
        let follows_up = self.follow_up.take_if(|time| time.has_passed()).is_some();
        self.due.is_some_and(Deadline::has_passed) || (follows_up && !self.shared.lock().cover.has_newborn)
    }

    /// Whether the look that comes with a sample can be left to the next, which is `until_next` away.
    /// `cores` is what the job has kept busy since the last sample.
    pub fn can_wait(&self, now: Seconds, until_next: Seconds, cores: Option<f64>) -> bool {
        // Samples come a little late.
        const LATENESS: Seconds = Seconds(0.1);
        let gap = now + until_next - self.last_look;
        let state = self.shared.lock();
        let is_all_explained = state.table.as_ref().is_some_and(|table| !table.has_brief_processes);
        let has_woken = state.cover.misses_end_of_rest && cores.is_none_or(|cores| cores >= AT_REST);
        let is_calm = is_all_explained && state.cover.is_enough && !has_woken;
        self.due.is_none() && gap <= (now * SPACING).min(LONGEST_GAP) + LATENESS && is_calm
    }

    /// Asks for a look, and does not wait for it.
    pub fn look(&mut self, scope: &Arc<Scope>, job: JobFigures, is_last: bool) {
        let mut look = Look {
            scope: Arc::clone(scope),
            job,
            just_ended: self.exits.take(),
            ended_earlier: Vec::new(),
            gpu_samples: std::mem::take(&mut self.gpu_samples),
            is_last,
        };
        self.due = None;
        self.last_look = job.now;
        if !look.just_ended.is_empty() {
            self.follow_up = Some(Deadline::after(AFTER_A_WRAPPER));
        }
        let mut state = self.shared.lock();
        if let Some(earlier) = state.waiting.take() {
            look.absorb(earlier);
        }
        state.waiting = Some(look);
        drop(state);
        if !std::mem::replace(&mut self.has_thread, true) {
            let shared = Arc::clone(&self.shared);
            let exits = Arc::clone(&self.exits);
            let _ = thread::Builder::new().spawn(move || take_looks(&shared, Tracker::new(exits)));
        }
        self.shared.has_changed.notify_all();
    }

    /// Waits a moment for the last look to be taken.
    pub fn settle(&self) {
        let is_busy = |state: &mut State| state.is_looking || state.waiting.is_some();
        drop(self.shared.has_changed.wait_timeout_while(self.shared.lock(), LAST_LOOK_TIME, is_busy));
    }

    pub fn so_far(&self) -> Option<Programs> {
        self.shared.lock().table.as_ref().map(Table::programs)
    }
}

/// `left` is the share of the allowance that is unspent.
fn can_afford(look: &Look, left: f64) -> bool {
    look.is_last || left > 0.0 || (!look.just_ended.is_empty() && left > -CREDIT_FOR_ENDS)
}

fn take_looks(shared: &Shared, mut tracker: Tracker) {
    let mut allowance = Allowance::default();
    let mut thread_time = Duration::ZERO;
    let mut state = shared.lock();
    loop {
        let Some(look) = state.waiting.take_if(|look| can_afford(look, allowance.left())) else {
            state = shared.has_changed.wait(state).unwrap_or_else(PoisonError::into_inner);
            continue;
        };
        state.is_looking = true;
        drop(state);
        let findings = tracker.look(&look);
        let before = std::mem::replace(&mut thread_time, clock::thread_cpu_time());
        allowance.spend(thread_time.saturating_sub(before) + std::mem::take(&mut tracker.locked_reads.cost));

        state = shared.lock();
        state.table.get_or_insert_default().add(findings);
        state.cover = tracker.cover;
        state.is_looking = false;
        if look.is_last {
            shared.has_changed.notify_all();
        }
    }
}
