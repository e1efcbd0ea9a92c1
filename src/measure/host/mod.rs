//! Measures CPU, memory and I/O: from the job's cgroup, and from its process tree for what no cgroup counts.
#![forbid(unsafe_code)]

pub mod activity;
mod adopted;
pub mod census;
pub mod cgroup;
pub mod cpu;
pub mod inspector;
pub mod memory;
mod pace;
pub mod processes;
pub mod programs;
pub mod reads;
pub mod scope;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::clock::RunClock;
use crate::measure::host::cgroup::Counters;
use crate::model::counters::{CpuReading, Reading, StepCgroups};
use crate::model::messages::ChildUsage;
use crate::model::{Bytes, CpuUsage, GpuMoment, IoUsage, MemoryUsage, Moment, Seconds, Source};
use adopted::Adopted;
use cpu::CpuRecorder;
use inspector::{Inspection, Inspector, Members};
use memory::MemoryRecorder;
use pace::Pace;
use processes::Tree;
use programs::{JobFigures, ProgramWatcher};
use reads::Calls;
use scope::{Root, Scope};

/// Counting threads costs more than all else, so its gaps grow by a tick for each such stretch of the run.
const CENSUS_SLOWS_EVERY: Seconds = Seconds(16.0);
/// Once the run is no longer young, they grow faster.
const YOUNG: Seconds = Seconds(60.0);
const CENSUS_LATER_SLOWS_EVERY: Seconds = Seconds(3.0);
const LONGEST_CENSUS_GAP: usize = 64;
/// Each tick may cost this many threads' worth of counting, on average.
const THREADS_PER_TICK: usize = 64;

pub struct Host {
    /// The thread that looks at the programs shares it, and a change makes a new one.
    scope: Arc<Scope>,
    counters: Option<Counters>,
    incarnation: u64,
    last_reading: Seconds,
    /// The counters of the cgroup's earlier incarnations, and of its present one.
    retired: CpuReading,
    present: Option<CpuReading>,
    /// Counted by the cgroup, but spent by slurmstepd or by those who watch the job.
    pub slurm_cpu_time: Seconds,
    /// The CPU time that was last seen below each root.
    below_roots: BTreeMap<u32, Seconds>,
    adopted: Option<Adopted>,
    reaped: Option<ChildUsage>,
    memory_has_cgroup: bool,
    was_running: bool,
    pace: Pace,
    /// The next tick stands for this many intervals.
    stride: u32,
    /// This many intervals have passed since memory was sampled.
    memory_age: u32,
    ticks_to_census: usize,
    last_census: Seconds,
    cpu: CpuRecorder,
    inspector: Inspector,
    pub memory: MemoryRecorder,
    pub programs: ProgramWatcher,
}

impl Host {
    pub fn new() -> Self {
        Self {
            scope: Arc::default(),
            counters: None,
            incarnation: 0,
            last_reading: Seconds::ZERO,
            retired: CpuReading::default(),
            present: None,
            slurm_cpu_time: Seconds::ZERO,
            below_roots: BTreeMap::new(),
            adopted: None,
            reaped: None,
            memory_has_cgroup: false,
            was_running: true,
            pace: Pace::default(),
            stride: 1,
            memory_age: 0,
            ticks_to_census: 0,
            last_census: Seconds::ZERO,
            cpu: CpuRecorder::new(),
            inspector: Inspector::default(),
            memory: MemoryRecorder::new(),
            programs: ProgramWatcher::new(),
        }
    }

    /// Takes in a step's first reading, and follows the cgroup that it came from.
    pub fn follow(&mut self, cgroups: &StepCgroups, first: &Reading) {
        if first.incarnation != self.incarnation {
            if let Some(present) = &mut self.present {
                self.retired = add(self.retired, std::mem::take(present));
            }
            self.memory.new_incarnation();
            self.incarnation = first.incarnation;
        }
        let shape =
            |reading: &Reading| (reading.incarnation, reading.cpu.is_some(), reading.memory.is_some());
        if self.counters.as_mut().is_none_or(|counters| shape(&counters.read()) != shape(first)) {
            let counters = Counters::open(cgroups);
            // If we are late, the path may already lead to a later incarnation.
            self.counters = (counters.incarnation() == first.incarnation).then_some(counters);
            Arc::make_mut(&mut self.scope).cgroups = self.counters.is_some().then(|| cgroups.clone());
        }
        self.record(first, false);
    }

    pub fn is_following(&self) -> bool {
        self.incarnation != 0
    }

    pub fn add_root(&mut self, pid: u32, root: Root) {
        self.below_roots.insert(pid, Seconds::ZERO);
        Arc::make_mut(&mut self.scope).roots.insert(pid, root);
        if root != Root::Placeholder {
            self.programs.step_started();
        }
    }

    pub fn set_helper(&mut self, helper: Option<u32>) {
        if self.scope.helper != helper {
            Arc::make_mut(&mut self.scope).helper = helper;
        }
    }

    pub fn watch_for_logins(&mut self, extern_step: &StepCgroups, stepd: u32) {
        self.adopted = Some(Adopted::new(extern_step.clone(), stepd));
    }

    /// `children` is missing if the step's slurmstepd died.
    pub fn remove_root(&mut self, pid: u32, children: Option<ChildUsage>) {
        let seen = self.below_roots.remove(&pid).unwrap_or_default();
        Arc::make_mut(&mut self.scope).roots.remove(&pid);
        let children = children.unwrap_or_default();
        let reaped = self.reaped.get_or_insert_default();
        reaped.cpu_time += children.cpu_time.max(seen);
        reaped.read = reaped.read + children.read;
        reaped.written = reaped.written + children.written;
        reaped.read_calls = reaped.read_calls.into_iter().chain(children.read_calls).reduce(|a, b| a + b);
        reaped.write_calls = reaped.write_calls.into_iter().chain(children.write_calls).reduce(|a, b| a + b);
        self.memory.process_ended(children.largest_process);
    }

    pub fn record(&mut self, reading: &Reading, resets: bool) {
        if reading.incarnation != self.incarnation {
            return;
        }
        self.record_cpu(reading.cpu);
        if let Some(memory) = &reading.memory {
            self.memory_has_cgroup = true;
            // The plugin's readings can arrive after a later one of our own, which has already counted their mark.
            if reading.uptime >= self.last_reading {
                self.memory.record(memory, reading.uptime, resets);
                self.last_reading = reading.uptime;
            }
        }
    }

    fn record_cpu(&mut self, reading: Option<CpuReading>) {
        if let Some(cpu) = reading.filter(|cpu| self.present.is_none_or(|held| cpu.time >= held.time)) {
            self.present = Some(cpu);
        }
    }

    /// Samples CPU and memory, and has the programs looked at.
    pub fn tick(&mut self, clock: &RunClock) {
        self.sample(clock);
        self.ask_for_look(clock, false);
    }

    fn sample(&mut self, clock: &RunClock) {
        let reading = self.read_counters();
        self.memory.tick(clock.now());
        self.memory_age = 0;
        self.pace.observe_memory(clock.now(), reading.and_then(|reading| reading.memory).as_ref());
        self.account_for_cpu(clock);
    }

    pub fn process_ended(&mut self, clock: &RunClock) {
        self.programs.process_ended();
        self.pace.expect_change(clock.now());
    }

    /// Has the programs looked at between two ticks, as when one has just ended.
    pub fn look_at_programs(&mut self, clock: &RunClock) {
        self.read_counters();
        self.ask_for_look(clock, false);
    }

    /// Brings the table of programs up to the figures that have been read, and waits a moment for that.
    pub fn settle_programs(&mut self, clock: &RunClock) {
        self.ask_for_look(clock, true);
        self.programs.settle();
    }

    fn read_counters(&mut self) -> Option<Reading> {
        let reading = self.counters.as_mut().map(Counters::read_and_reset);
        if let Some(reading) = &reading {
            self.record(reading, true);
        }
        if self.present.is_none() || !self.memory_has_cgroup {
            self.read_trees();
        }
        reading
    }

    fn ask_for_look(&mut self, clock: &RunClock, is_last: bool) {
        let job = JobFigures {
            now: clock.now(),
            cpu_time: self.counted_cpu_time(),
            memory: self.memory_has_cgroup.then(|| self.memory.take_for_look()),
            oom_kills: self.memory.oom_kills,
        };
        self.programs.look(&self.scope, job, is_last);
    }

    /// Samples what the pace asks for, which may be the CPU alone.
    pub fn paced_tick(&mut self, clock: &RunClock, interval: Duration) {
        self.memory_age += self.stride;
        let can_wait = self.memory_age < self.pace.strides(clock.now(), interval).memory;
        let counters = self.counters.as_mut().filter(|_| can_wait);
        if let Some(cpu) = counters.and_then(Counters::cpu) {
            self.record_cpu(Some(cpu));
            self.account_for_cpu(clock);
            return;
        }
        self.sample(clock);
        let until_next = interval * self.pace.strides(clock.now(), interval).memory;
        // Without a memory cgroup, what a look misses is lost.
        let is_urgent = !self.memory_has_cgroup || self.memory.has_risen_since_look();
        if is_urgent || !self.programs.can_wait(clock.now(), until_next.into(), self.cpu.latest_cores) {
            self.ask_for_look(clock, false);
        }
    }

    fn account_for_cpu(&mut self, clock: &RunClock) {
        let now = clock.now();
        let total = self.counted_cpu_time();
        if self.was_running && clock.is_running() {
            self.cpu.tick(now, total);
            self.count_threads(now);
        } else {
            self.cpu.skip_to(now, total);
            self.last_census = now;
        }
        self.was_running = clock.is_running();
        self.pace.observe_cores(now, self.cpu.latest_cores);
    }

    /// Returns the time to the next tick. It is one `interval` while someone follows the job, or its figures move.
    pub fn plan_tick(&mut self, clock: &RunClock, interval: Duration, is_followed: bool) -> Duration {
        self.stride = if is_followed { 1 } else { self.pace.strides(clock.now(), interval).cpu };
        interval * self.stride
    }

    fn read_trees(&mut self) {
        let mut memory = self.adopted.as_mut().map_or(Bytes::ZERO, Adopted::sample);
        for (&root, cpu_time) in &mut self.below_roots {
            let tree = Tree::below(root, self.scope.helper);
            *cpu_time = cpu_time.max(tree.cpu_time(root));
            memory = memory + tree.memory();
        }
        if !self.memory_has_cgroup {
            self.memory.hold(memory);
        }
    }

    fn count_threads(&mut self, now: Seconds) {
        self.ticks_to_census = self.ticks_to_census.saturating_sub(self.stride as usize);
        if self.ticks_to_census == 0 {
            let threads = self.scope.threads();
            let gap = (now.0 / CENSUS_SLOWS_EVERY.0).max((now - YOUNG).0 / CENSUS_LATER_SLOWS_EVERY.0);
            self.ticks_to_census = threads.len().div_ceil(THREADS_PER_TICK).clamp(1, 8)
                * (gap as usize).clamp(1, LONGEST_CENSUS_GAP);
            self.inspector.look_at(Members {
                processes: self.processes(),
                threads,
                length: now - self.last_census,
            });
            self.last_census = now;
        }
    }

    pub fn processes(&self) -> Vec<u32> {
        self.scope.processes()
    }

    fn counted_cpu_time(&self) -> Seconds {
        let trees = || {
            let running =
                self.below_roots.values().copied().chain(self.adopted.iter().map(Adopted::cpu_time));
            self.reaped.unwrap_or_default().cpu_time + running.sum()
        };
        self.present.map_or_else(trees, |present| self.retired.time + present.time)
    }

    pub fn cpu(&self) -> CpuUsage {
        let source = if self.present.is_some() { Source::Cgroup } else { Source::Processes };
        self.cpu.usage(
            source,
            self.counted_cpu_time() - self.slurm_cpu_time,
            self.inspector.so_far(Inspection::threads),
        )
    }

    pub fn moment(&self, gpus: Vec<GpuMoment>) -> Moment {
        Moment { cores: self.cpu.latest_cores, memory: self.memory.latest, gpus }
    }

    pub fn memory(&self) -> MemoryUsage {
        let reaped = self.reaped.unwrap_or_default();
        let calls = Calls {
            read: reaped.read_calls.unwrap_or_default(),
            written: reaped.write_calls.unwrap_or_default(),
            from_storage: self.io().unwrap_or_default().read,
        };
        self.inspector.so_far(|seen| self.memory.usage(seen, calls))
    }

    /// Slurm seldom enables the cgroup's I/O counters, which also miss network file systems: the larger figure wins.
    pub fn io(&self) -> Option<IoUsage> {
        let counted = add(self.retired, self.present.unwrap_or_default());
        if counted.io.is_none() && self.reaped.is_none() {
            return None;
        }
        let cgroup = counted.io.unwrap_or_default();
        let reaped = self.reaped.unwrap_or_default();
        Some(IoUsage {
            read: cgroup.read.max(reaped.read),
            written: cgroup.written.max(reaped.written),
            stalled: counted.io_stalled,
        })
    }
}

fn add(a: CpuReading, b: CpuReading) -> CpuReading {
    let io = |a: IoUsage, b: IoUsage| IoUsage {
        read: a.read + b.read,
        written: a.written + b.written,
        stalled: None,
    };
    CpuReading {
        time: a.time + b.time,
        io: a.io.into_iter().chain(b.io).reduce(io),
        io_stalled: a.io_stalled.into_iter().chain(b.io_stalled).reduce(|a, b| a + b),
    }
}
