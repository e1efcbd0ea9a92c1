//! Turns one GPU's readings into [`GpuUsage`].
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use super::holders::Holders;
use super::load::{LoadRecorder, Mean, Span};
use super::protocol::{Activity, Glance, Process, Reading, Review, Stretch, Watched};
use crate::measure::host::processes;
use crate::measure::host::programs::GpuHolding;
use crate::model::{
    Bytes, GpuHealth, GpuIdentity, GpuMoment, GpuSharing, GpuUsage, Measured, Reason, Seconds, Timeline,
};

/// A reading that is overdue vouches for no more than this, or twice the interval.
const LONGEST_READING: Seconds = Seconds(11.0);
/// The driver's latest figure for the load spans at most this.
const LATEST_SPAN: Seconds = Seconds(1.1);
/// Glances that are further apart than this could miss a whole program.
const CLOSE_GLANCES: Seconds = Seconds(2.0);
/// Only for this long after a GPU's first reading can its load be left over from before.
const SETTLING: Seconds = Seconds(10.0);
/// A shared GPU's load is not measured if the driver gave no figures for more than this share of the time.
const MAX_UNATTRIBUTED: f64 = 0.25;
const MAX_FAULT_CODES: usize = 8;
const MAX_PROCESS_IDS: usize = 8;
const TOO_SHORT: &str = "the run was too short";

/// The job's processes, and when each was last seen. The driver tells of a process for a while after it has ended.
#[derive(Default)]
pub struct Ownership(BTreeMap<u32, Seconds>);

impl Ownership {
    pub fn update(&mut self, processes: Vec<u32>, now: Seconds) {
        self.0.retain(|_, &mut seen| now - seen <= LONGEST_READING);
        self.0.extend(processes.into_iter().map(|process| (process, now)));
    }

    fn includes(&self, process: u32) -> bool {
        self.0.contains_key(&process)
    }
}

/// When a reading was taken, in the run's time.
#[derive(Clone, Copy)]
pub struct When {
    pub now: Seconds,
    /// A reading was due this often.
    pub interval: Seconds,
}

/// One sample, as far as it is the job's.
pub struct Recorded {
    pub moment: GpuMoment,
    /// This is the time that the sample stands for.
    pub length: Seconds,
    /// The load for these times has now been settled.
    pub settled: Vec<Span>,
    pub has_new_holdings: bool,
}

/// A figure's mean, and its course over the run.
struct Course {
    mean: Mean,
    timeline: Timeline,
}

impl Course {
    fn new() -> Self {
        Self { mean: Mean::default(), timeline: Timeline::of_means() }
    }

    fn add(&mut self, value: Option<f32>, now: Seconds, length: Seconds) {
        self.mean.add(value, length);
        if let Some(value) = value {
            self.timeline.add(now, length, value.into());
        }
    }
}

pub struct GpuRecorder {
    watched: Watched,
    /// The GPU became the job's at this time.
    since: Seconds,
    /// It is `None` before the first reading, and after a pause.
    last_reading: Option<Seconds>,
    first_reading: Option<Seconds>,
    load: LoadRecorder,
    no_load: Reason,
    /// For this long a shared GPU was busy, and the driver did not say with whose work.
    unattributed: Seconds,
    memory_peak: Option<Bytes>,
    memory_timeline: Timeline,
    /// This is how long its memory was sampled, and how much of that the samples were close enough to cover.
    memory_sampled: (Seconds, Seconds),
    no_memory: Reason,
    pub process_ids: Vec<u32>,
    holders: Holders,
    power: Course,
    last_energy: Option<(u64, Seconds)>,
    /// These are the millijoules that the driver counted, and the time in which it did.
    energy: Option<(u64, Seconds)>,
    memory_activity: Course,
    unit_activity: Course,
    matrix_activity: Mean,
    double_activity: Mean,
    health: GpuHealth,
    latest: GpuMoment,
}

impl GpuRecorder {
    /// `since` is when the GPU became the job's.
    pub fn new(watched: Watched, since: Seconds) -> Self {
        Self {
            watched,
            since,
            last_reading: None,
            first_reading: None,
            load: LoadRecorder::new(since),
            no_load: TOO_SHORT.into(),
            unattributed: Seconds::ZERO,
            memory_peak: None,
            memory_timeline: Timeline::of_peaks(),
            memory_sampled: (Seconds::ZERO, Seconds::ZERO),
            no_memory: TOO_SHORT.into(),
            process_ids: Vec::new(),
            holders: Holders::default(),
            power: Course::new(),
            last_energy: None,
            energy: None,
            memory_activity: Course::new(),
            unit_activity: Course::new(),
            matrix_activity: Mean::default(),
            double_activity: Mean::default(),
            health: GpuHealth::default(),
            latest: GpuMoment::default(),
        }
    }

    pub fn identity(&self) -> &GpuIdentity {
        &self.watched.identity
    }

    fn is_shared(&self) -> bool {
        self.watched.sharing == GpuSharing::Shared
    }

    pub fn is_all_ours(&self) -> bool {
        !self.is_shared() && !self.watched.guessed
    }

    pub fn needs_ownership(&self, reading: &Reading) -> bool {
        self.is_shared() || (self.watched.guessed && reading.processes.is_some())
    }

    /// Leaves out the time since the last reading, in which sampling was paused.
    pub fn resume(&mut self, now: Seconds) -> Vec<Span> {
        self.last_reading = None;
        self.last_energy = None;
        self.load.settle(&[], now)
    }

    pub fn record(&mut self, reading: Reading, when: When, ours: &Ownership) -> Recorded {
        let Reading { glance, energy_mj, processes, review } = reading;
        let now = when.now.max(self.last_reading.unwrap_or_default());
        // A first reading only starts the count.
        let length = self.last_reading.replace(now).map_or(Seconds::ZERO, |last| now - last);
        let longest = LONGEST_READING.max(when.interval * 2.0);
        let length = length.min(longest);

        let own_processes = processes.map(|listed| self.take_processes(listed, ours));
        let memory = self.take_memory(&glance, own_processes.as_deref(), now, length);
        let is_empty = memory.is_some_and(|used| self.identity().is_empty_with(used));
        let has_new_holdings = self.holders.update(own_processes.as_deref(), memory, is_empty);
        self.take_glance(&glance, now, length);
        self.take_energy(energy_mj, now);
        let settled = review.map(|review| self.take_review(*review, now, longest, ours)).unwrap_or_default();

        let mut since_last = Mean::default();
        for span in settled.iter().filter_map(|span| span.within(now - length, now)) {
            since_last.add(Some(span.load), span.length);
        }
        // A shared GPU's load is known only at a review, and stands until the next.
        let glanced = if self.is_shared() { self.latest.utilization } else { glance.load.ok() };
        self.latest = GpuMoment {
            utilization: since_last.value().or(glanced),
            memory,
            power_w: glance.power_w,
            celsius: glance.celsius,
            idle_for: None,
        };
        Recorded { moment: self.latest, length, settled, has_new_holdings }
    }

    /// Returns those of the listed processes that are the job's.
    fn take_processes(&mut self, mut listed: Vec<Process>, ours: &Ownership) -> Vec<Process> {
        let is_a_strangers = |process: &Process| {
            !ours.includes(process.id) && processes::state(process.id).is_some_and(|state| state != 'Z')
        };
        if self.is_shared() {
            listed.retain(|process| ours.includes(process.id));
        } else if self.watched.guessed && listed.iter().any(is_a_strangers) {
            self.watched.sharing = GpuSharing::Unconfirmed;
        }
        add_distinct(&mut self.process_ids, listed.iter().map(|process| process.id), MAX_PROCESS_IDS);
        listed
    }

    fn take_memory(
        &mut self,
        glance: &Glance,
        own_processes: Option<&[Process]>,
        now: Seconds,
        length: Seconds,
    ) -> Option<Bytes> {
        let used = if self.watched.sums_memory {
            let sum =
                own_processes.and_then(|listed| listed.iter().map(|process| process.memory_bytes).sum());
            sum.ok_or("the driver does not give each process's memory on this GPU")
        } else {
            glance.memory_bytes.as_ref().copied().map_err(String::as_str)
        };
        let used = used.map(Bytes).inspect_err(|&reason| self.no_memory = reason.into()).ok()?;
        let peak = self.memory_peak.map_or(used, |peak| peak.max(used));
        self.memory_peak = Some(peak);
        self.memory_timeline.add(now, length, used.as_f64());
        self.memory_sampled.0 += length;
        self.memory_sampled.1 += length.min(LATEST_SPAN);

        let is_early = now - *self.first_reading.get_or_insert(now) <= SETTLING;
        let has_been_empty = self.process_ids.is_empty() && self.identity().is_empty_with(peak);
        if is_early && has_been_empty && length > Seconds::ZERO && length <= CLOSE_GLANCES {
            self.load.was_empty_until(now);
        }
        Some(used)
    }

    fn take_glance(&mut self, glance: &Glance, now: Seconds, length: Seconds) {
        self.health.lost |= glance.lost;
        if let Some(celsius) = glance.celsius {
            self.health.record_temperature(celsius, length);
        }
        self.power.add(glance.power_w, now, length);
        if self.is_shared() {
            return;
        }
        self.memory_activity.add(glance.memory_activity, now, length);
        match &glance.load {
            Ok(load) => {
                let observed = if glance.is_mean { length } else { length.min(LATEST_SPAN) };
                self.load.add_glance(Span { end: now, length, load: *load, observed });
            }
            Err(reason) => self.no_load = reason.as_str().into(),
        }
    }

    fn take_energy(&mut self, count: Option<u64>, now: Seconds) {
        let Some(count) = count else { return };
        // The count begins again when the driver does.
        if let Some((earlier, then)) = self.last_energy.replace((count, now))
            && let Some(used) = count.checked_sub(earlier)
        {
            let (millijoules, during) = self.energy.get_or_insert_default();
            *millijoules += used;
            *during += now - then;
        }
    }

    /// A review vouches for no more than the `longest` time.
    fn take_review(&mut self, review: Review, now: Seconds, longest: Seconds, ours: &Ownership) -> Vec<Span> {
        let length = self.load.unsettled_time(now);
        let Activity { units, matrix, double } = review.activity.unwrap_or_default();
        self.unit_activity.add(units, now, length);
        self.matrix_activity.add(matrix, length);
        self.double_activity.add(double, length);
        if review.slowed {
            self.health.slowed += length;
        }
        self.health.uncorrected_ecc_errors =
            review.uncorrected_errors.max(self.health.uncorrected_ecc_errors);
        add_distinct(&mut self.health.fault_codes, review.fault_codes, MAX_FAULT_CODES);

        match review.process_loads {
            None => self.load.settle(&review.history, now),
            Some(Ok(loads)) => {
                let own = loads.iter().filter(|&&(process, _)| ours.includes(process));
                let load = own.fold(0.0_f32, |sum, &(_, load)| (sum + load).min(1.0));
                self.load.add_glance(Span {
                    end: now,
                    length: longest.min(length),
                    load,
                    observed: Seconds::ZERO,
                });
                self.load.settle(&[Stretch { seconds: length.min(LONGEST_READING).0 as f32, load }], now)
            }
            Some(Err(reason)) => {
                self.no_load = reason.into();
                self.unattributed += length;
                self.latest.utilization = None;
                self.load.settle(&[], now)
            }
        }
    }

    pub fn holdings(&self) -> impl Iterator<Item = GpuHolding> {
        self.holders.on(self.identity().index)
    }

    pub fn moment(&self) -> GpuMoment {
        let is_telling = !self.watched.through_server && self.watched.sharing != GpuSharing::Unconfirmed;
        let is_known = is_telling && self.latest.utilization.is_some();
        GpuMoment { idle_for: is_known.then(|| self.load.tally().idle_for), ..self.latest }
    }

    /// `trouble` is why the probe stopped giving readings, if it has.
    pub fn usage(&self, trouble: Option<&str>) -> GpuUsage {
        let interrupted = if self.health.lost { Some("the driver lost the GPU") } else { trouble };
        let load = self.load.tally();
        // Time that is unattributed was busy, so what is left would read too idle.
        let is_skewed = self.unattributed > (self.unattributed + load.mean.during) * MAX_UNATTRIBUTED;
        let utilization = match load.mean.value() {
            Some(0.0) if self.watched.through_server => Measured::missing(
                "the driver books the job's work to the server through which it shares the GPU",
            ),
            Some(0.0) if self.unattributed > Seconds::ZERO => Measured::missing(self.no_load.clone()),
            _ if is_skewed => Measured::missing(self.no_load.clone()),
            mean => {
                Measured::from_option(mean, interrupted.map_or_else(|| self.no_load.clone(), Reason::from))
            }
        };
        let ((sampled, observed), known_from) = if utilization.value().is_some() {
            ((load.mean.during, load.observed), load.known_from)
        } else {
            (self.memory_sampled, self.first_reading)
        };
        // Some models give the power of one instant, whose mean can be far off.
        let counted_watts = self
            .energy
            .filter(|&(_, during)| during >= LATEST_SPAN)
            .map(|(millijoules, during)| (millijoules as f64 / 1000.0 / during.0) as f32);
        GpuUsage {
            identity: self.watched.identity.clone(),
            sharing: self.watched.sharing,
            utilization,
            sampled,
            observed,
            lost_to_start: known_from.unwrap_or_default() - self.since,
            memory_peak: Measured::from_option(self.memory_peak, self.no_memory.clone()),
            had_process: !self.process_ids.is_empty(),
            process_ids: self.process_ids.clone(),
            frameworks: None,
            power_w: counted_watts.or(self.power.mean.value()),
            energy_j: self.energy.map(|(millijoules, _)| millijoules as f64 / 1000.0),
            unit_activity: self.unit_activity.mean.value(),
            matrix_activity: self.matrix_activity.value(),
            double_activity: self.double_activity.value(),
            memory_activity: self.memory_activity.mean.value(),
            health: self.health.clone(),
            interrupted: interrupted.map(Reason::from),
            utilization_series: load.timeline.series(),
            memory_series: self.memory_timeline.series(),
            power_series: self.power.timeline.series(),
            memory_activity_series: self.memory_activity.timeline.series(),
            unit_activity_series: self.unit_activity.timeline.series(),
        }
    }
}

fn add_distinct<T: PartialEq>(known: &mut Vec<T>, new: impl IntoIterator<Item = T>, limit: usize) {
    for item in new {
        if known.len() < limit && !known.contains(&item) {
            known.push(item);
        }
    }
}
