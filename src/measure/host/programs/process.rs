//! What is kept of one of the job's processes between looks.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::look::{Ended, Seen};
use super::name::Identity;
use super::proc_files::{self, Image, Memory, Stat};
use crate::measure::host::processes::cpu_clock;
use crate::model::{Bytes, Role, Seconds};

/// With less CPU time than this a process cannot have taken much memory.
pub const ENOUGH_TO_GROW: Seconds = Seconds(0.002);
/// A process is slight while it has run for less than the first, or used less CPU time than the second.
const BRIEF: Seconds = Seconds(3.0);
const ONLY_WAITS: Seconds = Seconds(0.005);
/// Over less time, the CPU time that a process used says little about its pace.
const SHORTEST_RATE: Seconds = Seconds(0.1);

#[derive(Default)]
pub struct Process {
    /// It is `None` for a process that is not the job's own.
    pub identity: Option<Arc<Identity>>,
    /// This counts from the node's boot, and tells the process from a later one with its id.
    pub started: Seconds,
    pub image: Image,
    pub parent: u32,
    /// It has run its present program since this time of the run.
    pub since: Seconds,
    /// Its parent belongs to the same program.
    pub is_worker: bool,
    /// It descends from `srun`'s step or an MPI launcher, with only launchers in between.
    pub is_rank: bool,
    /// Several slight runs of its program have ended lately, as in a loop.
    pub keeps_coming_back: bool,
    /// Its end is watched for as long as this is kept.
    pub watch: Option<OwnedFd>,
    /// It was caught as it ended, so what it last held could not be read.
    pub has_unread_memory: bool,
    /// The CPU time since the last look, and since its memory was last read.
    pub new_cpu_time: Seconds,
    pub unread_cpu_time: Seconds,
    /// How many cores it has been keeping busy.
    pub cores: f64,
    cpu_time: Seconds,
    threads: u32,
    memory: Memory,
    /// The most memory of its own that it is known to have had since the last look.
    highest: Bytes,
}

impl Process {
    /// Takes up a process that has run for `age` at the run's time `now`. Returns `None` if it is gone.
    pub fn new(id: u32, stat: &Stat, age: Seconds, now: Seconds) -> Option<Self> {
        let cpu_time = cpu_clock(id)?;
        let mut process = Self {
            started: stat.started,
            parent: stat.parent,
            since: now - age,
            new_cpu_time: cpu_time,
            cpu_time,
            cores: cpu_time.share_of(age).unwrap_or(0.0).min(stat.threads.into()),
            ..Self::default()
        };
        process.read_memory(id, stat);
        Some(process)
    }

    pub fn name(&self) -> Option<&str> {
        self.identity.as_ref().map(|identity| identity.name.as_str())
    }

    pub fn own_memory(&self) -> Bytes {
        self.memory.own
    }

    /// Whether it is a program of the job's that does more than start others.
    pub fn works(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.role != Role::Launcher)
    }

    pub fn has_only_waited(&self) -> bool {
        self.cpu_time < ONLY_WAITS
    }

    /// Whether it has so far been brief, or has only waited.
    pub fn is_slight(&self, now: Seconds) -> bool {
        now - self.since < BRIEF || self.has_only_waited()
    }

    /// Begins a look that comes `span` after the last. Returns whether the process is still there.
    pub fn read_clock(&mut self, id: u32, span: Seconds) -> bool {
        // A clock that has gone back is another process's.
        let clock = cpu_clock(id).filter(|&time| time >= self.cpu_time);
        self.new_cpu_time = clock.map(|time| time - self.cpu_time).unwrap_or_default();
        self.unread_cpu_time += self.new_cpu_time;
        self.cpu_time = clock.unwrap_or(self.cpu_time);
        self.highest = self.memory.own;
        if clock.is_some() && span >= SHORTEST_RATE {
            self.cores = self.new_cpu_time.0 / span.0;
        }
        clock.is_some()
    }

    pub fn read_memory(&mut self, id: u32, stat: &Stat) {
        self.threads = stat.threads;
        self.unread_cpu_time = Seconds::ZERO;
        let memory = proc_files::memory(id);
        self.has_unread_memory = memory.is_none();
        let Some(memory) = memory else { return };
        let new_peak =
            if memory.peak > self.memory.peak { memory.peak - memory.mapped_files } else { Bytes::ZERO };
        self.highest = self.highest.max(memory.own).max(new_peak);
        self.memory = memory;
    }

    /// Forgets the memory of the program that it ran until `then`.
    pub fn start_anew(&mut self, then: Seconds) {
        self.since = self.since.max(then);
        self.memory = Memory::default();
        self.highest = Bytes::ZERO;
    }

    pub fn add_as_running(&self, seen: &mut Seen, last_look: Seconds) {
        const BUSY_CORES: f64 = 0.1;
        self.add_to(seen);
        seen.new_workers += u32::from(self.is_worker && self.since > last_look && self.cores >= BUSY_CORES);
        seen.processes += 1;
        seen.ranks += u32::from(self.is_rank);
        seen.memory_sum = seen.memory_sum + self.memory.own;
        seen.largest = seen.largest.max(self.memory.own);
    }

    pub fn add_as_ended(&self, seen: &mut Seen, last_seen: Seconds, was_just_now: bool) {
        self.add_to(seen);
        let age = last_seen - self.since;
        seen.ended.push(Ended {
            cores: self.cores,
            threads: self.threads,
            age,
            was_just_now,
            was_worker: self.is_worker,
        });
    }

    fn add_to(&self, seen: &mut Seen) {
        seen.heap =
            seen.heap.covering(self.identity.as_ref().map(|identity| identity.heap).unwrap_or_default());
        seen.since = seen.since.min(self.since);
        seen.has_unread_memory |= self.has_unread_memory;
        seen.cpu_time += self.new_cpu_time;
        seen.highest_sum = seen.highest_sum + self.highest;
        seen.mapped_files = seen.mapped_files.max(self.memory.mapped_files);
        seen.process_peak = seen.process_peak.max(self.memory.peak);
    }
}
