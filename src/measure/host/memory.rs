//! Finds the job's peak memory without file cache, spikes between samples included.
//!
//! The peak is the largest of three figures: each sample's usage less cache; the kernel's high-water mark less
//! the cache on either side of it; and the largest process that a step reaped, less the files it had mapped.
#![forbid(unsafe_code)]

use super::inspector::Inspection;
use super::programs::JobMemory;
use super::reads::{Calls, OwnCache};
use crate::model::counters::MemoryReading;
use crate::model::{Bytes, FileNeed, MemoryUsage, Seconds, Source, Timeline};

/// The kernel's usage is always current, but its breakdown can stand still until a flush that comes every 2 s.
const LONGEST_LAG: Seconds = Seconds(3.0);

/// Usage that the breakdown has yet to explain, and that may be cache.
#[derive(Clone, Copy, Default)]
struct Unexplained {
    since: Seconds,
    highest: Bytes,
    /// The usage at the last reading.
    latest: Bytes,
}

pub struct MemoryRecorder {
    peak: Bytes,
    /// The peak since the last tick.
    recent: Bytes,
    /// What the job held at the last reading, and the most since [`Self::take_for_look`].
    held: Bytes,
    since_look: Bytes,
    held_at_look: Bytes,
    /// The peak between the last two ticks.
    pub latest: Option<Bytes>,
    /// Charged to the job, but held by those who watch it.
    pub watchers: Bytes,
    cache_before: Bytes,
    /// The remainder of the last reading whose breakdown was believed.
    usual_remainder: Bytes,
    unexplained: Option<Unexplained>,
    /// The highest mark of the cgroup's present incarnation.
    known_mark: Bytes,
    highest_mark: Option<Bytes>,
    highest_usage: Option<Bytes>,
    cache_peak: Option<Bytes>,
    mapped_peak: Bytes,
    active_cache_peak: Bytes,
    kernel_peak: Option<Bytes>,
    limit: Option<Bytes>,
    /// The refaults of the cgroup's earlier incarnations, and of its present one.
    retired_refaults: Bytes,
    refaults: Option<Bytes>,
    largest_process: Bytes,
    pub oom_kills: u32,
    last_tick: Seconds,
    timeline: Timeline,
}

impl MemoryRecorder {
    pub fn new() -> Self {
        Self {
            peak: Bytes::ZERO,
            recent: Bytes::ZERO,
            held: Bytes::ZERO,
            since_look: Bytes::ZERO,
            held_at_look: Bytes::ZERO,
            latest: None,
            watchers: Bytes::ZERO,
            cache_before: Bytes::ZERO,
            usual_remainder: Bytes::ZERO,
            unexplained: None,
            known_mark: Bytes::ZERO,
            highest_mark: None,
            highest_usage: None,
            cache_peak: None,
            mapped_peak: Bytes::ZERO,
            active_cache_peak: Bytes::ZERO,
            kernel_peak: None,
            limit: None,
            retired_refaults: Bytes::ZERO,
            refaults: None,
            largest_process: Bytes::ZERO,
            oom_kills: 0,
            last_tick: Seconds::ZERO,
            timeline: Timeline::of_peaks(),
        }
    }

    pub fn new_incarnation(&mut self) {
        if let Some(refaults) = &mut self.refaults {
            self.retired_refaults = self.retired_refaults + std::mem::take(refaults);
        }
        self.hold(self.still_unexplained());
        self.unexplained = None;
        self.usual_remainder = Bytes::ZERO;
        self.cache_before = Bytes::ZERO;
        self.known_mark = Bytes::ZERO;
    }

    /// `resets` says whether the mark starts afresh with this reading.
    pub fn record(&mut self, reading: &MemoryReading, uptime: Seconds, resets: bool) {
        self.hold_without_cache(reading, uptime, resets);
        self.known_mark = self.known_mark.max(reading.mark.unwrap_or_default());
        self.highest_mark = self.highest_mark.max(reading.mark);
        self.highest_usage = self.highest_usage.max(Some(reading.usage));
        self.cache_peak = self.cache_peak.max(Some(reading.cache - reading.kernel.unwrap_or_default()));
        self.kernel_peak = self.kernel_peak.max(reading.kernel);
        self.refaults = self.refaults.max(reading.refaulted);
        self.limit = reading.limit.or(self.limit);
        self.mapped_peak = self.mapped_peak.max(reading.mapped_files);
        self.active_cache_peak = self.active_cache_peak.max(reading.active_cache);
    }

    /// Holds the most that was in use since the last reading, less cache. If the breakdown seems to lag, that
    /// waits for a later reading, so that a file being written is not taken for the job's own memory.
    fn hold_without_cache(&mut self, reading: &MemoryReading, uptime: Seconds, resets: bool) {
        let fresh_mark = reading.mark.filter(|&mark| reading.mark_is_recent || mark > self.known_mark);
        let earlier = self.unexplained.take().unwrap_or(Unexplained { since: uptime, ..Default::default() });
        let lately = reading.usage.max(fresh_mark.unwrap_or_default()).max(earlier.latest);
        let highest = lately.max(earlier.highest);
        let cache = reading.cache.max(self.cache_before);
        self.held = reading.private - self.watchers;
        self.hold(self.held);

        let maybe_cache = reading.remainder() - self.usual_remainder;
        if maybe_cache > MemoryReading::SLACK && uptime - earlier.since < LONGEST_LAG {
            self.unexplained = Some(Unexplained { highest, latest: reading.usage, ..earlier });
            self.cache_before = cache;
            // A spike that is over cannot wait, or it would be put down to the program that runs next.
            self.hold_for_look(lately - cache - maybe_cache - self.watchers);
            return;
        }
        self.hold_for_job(highest - cache - self.watchers);
        self.hold_for_look(lately - cache - self.watchers);
        self.usual_remainder = reading.remainder();
        // Until the next reset, the mark may still stem from when the cache was at its largest.
        self.cache_before = if resets { reading.cache } else { cache };
    }

    /// With no later reading to explain it, such usage counts as the job's own.
    fn still_unexplained(&self) -> Bytes {
        self.unexplained.map_or(Bytes::ZERO, |usage| usage.highest - self.cache_before - self.watchers)
    }

    pub fn hold(&mut self, memory: Bytes) {
        self.hold_for_job(memory);
        self.hold_for_look(memory);
    }

    fn hold_for_job(&mut self, memory: Bytes) {
        self.recent = self.recent.max(memory);
        self.peak = self.peak.max(memory);
    }

    fn hold_for_look(&mut self, memory: Bytes) {
        self.since_look = self.since_look.max(memory);
    }

    /// Whether the job has taken enough memory since the last look for a new program to have a part in its request.
    pub fn has_risen_since_look(&self) -> bool {
        const RISE: (Bytes, f64) = (Bytes::mib(16), 0.1);
        self.since_look - self.held_at_look > RISE.0.max(self.held_at_look * RISE.1)
    }

    /// Returns the figures for a look at the job's programs, and starts the next look's.
    pub fn take_for_look(&mut self) -> JobMemory {
        let highest = std::mem::take(&mut self.since_look).max(self.held);
        self.held_at_look = self.held;
        JobMemory { held: self.held, highest, limit: self.limit }
    }

    pub fn process_ended(&mut self, peak: Bytes) {
        self.largest_process = self.largest_process.max(peak);
    }

    pub fn tick(&mut self, now: Seconds) {
        if now > self.last_tick {
            self.latest = Some(self.recent);
            self.timeline.add(now, now - self.last_tick, std::mem::take(&mut self.recent).as_f64());
            self.last_tick = now;
        }
    }

    /// `seen` is what the job's processes showed, and `calls` what all of them read and wrote.
    pub fn usage(&self, seen: &Inspection, calls: Calls) -> MemoryUsage {
        // A process's own peak counts shared libraries that the job was never charged for.
        let charged = self.highest_mark.map_or(self.largest_process, |mark| mark.min(self.largest_process));
        let largest_process = charged - self.mapped_peak;
        let peak = self.peak.max(self.still_unexplained()).max(largest_process);
        // A process's own peak has the files that it mapped, whoever was charged for them.
        let mapped = self.mapped_peak.max(seen.mapped).max(self.largest_process - peak);
        let own_cache =
            OwnCache { peak: self.cache_peak.unwrap_or_default(), active: self.active_cache_peak };
        MemoryUsage {
            largest_process,
            files: Some(FileNeed { mapped, ..seen.reads.need(calls, own_cache) }),
            kernel: self.kernel_peak,
            huge_pages: Some(seen.huge_pages),
            lacks_high_water_mark: self.highest_usage.is_some() && self.highest_mark.is_none(),
            limit: self.limit,
            refaulted: self.refaults.map(|present| self.retired_refaults + present),
            source: if self.highest_usage.is_some() { Source::Cgroup } else { Source::Processes },
            peak,
            peak_with_cache: self.highest_mark.max(self.highest_usage),
            cache_peak: self.cache_peak,
            reread_cache: self.active_cache_peak,
            oom_kills: self.oom_kills,
            series: self.timeline.series(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading is private memory, cache and the mark, in MiB.
    fn peak_of(readings: &[(u64, u64, u64)], mark_is_recent: bool, largest_process: u64) -> u64 {
        let mut recorder = MemoryRecorder::new();
        for &(private, cache, mark) in readings {
            let [private, cache, mark] = [private, cache, mark].map(Bytes::mib);
            let reading = MemoryReading {
                usage: private + cache,
                cache,
                private,
                mark: Some(mark),
                mark_is_recent,
                ..Default::default()
            };
            recorder.record(&reading, Seconds::ZERO, true);
        }
        recorder.process_ended(Bytes::mib(largest_process));
        recorder.usage(&Inspection::default(), Calls::default()).peak.whole_mib()
    }

    #[test]
    fn a_spike_between_samples_is_found_by_the_mark() {
        assert_eq!(peak_of(&[(5, 100, 105), (5, 100, 1100)], true, 0), 1000);
    }

    #[test]
    fn cache_is_not_a_spike_while_it_grows_or_after_it_is_dropped() {
        assert_eq!(peak_of(&[(5, 400, 405), (5, 900, 905), (5, 0, 905), (5, 0, 5)], true, 5), 5);
        assert_eq!(peak_of(&[(5, 400, 405), (5, 900, 905), (5, 0, 905), (5, 0, 905)], false, 5), 5);
    }

    /// Each reading is usage and cache, in MiB, a second after the last. Returns the peak and the latest figure.
    fn with_5_mib_private(readings: &[(u64, u64)]) -> (u64, u64) {
        let mut recorder = MemoryRecorder::new();
        for (second, &(usage, cache)) in (1..).zip(readings) {
            let [usage, cache, private] = [usage, cache, 5].map(Bytes::mib);
            let now = Seconds(f64::from(second));
            recorder.record(&MemoryReading { usage, cache, private, ..Default::default() }, now, true);
            recorder.tick(now);
        }
        let peak = recorder.usage(&Inspection::default(), Calls::default()).peak;
        (peak.whole_mib(), recorder.latest.unwrap().whole_mib())
    }

    #[test]
    fn a_breakdown_that_lags_does_not_turn_cache_into_memory() {
        assert_eq!(with_5_mib_private(&[(105, 100), (505, 100), (905, 100), (1005, 1000)]), (5, 5));
    }

    #[test]
    fn a_remainder_that_never_becomes_cache_counts_whether_it_stays_goes_or_comes_last() {
        assert_eq!(with_5_mib_private(&[(405, 0); 6]), (405, 405));
        assert_eq!(with_5_mib_private(&[(5, 0), (405, 0), (5, 0), (5, 0)]), (405, 5));
        assert_eq!(with_5_mib_private(&[(105, 100), (505, 100)]).0, 405);
    }

    #[test]
    fn a_last_spike_goes_to_the_look_at_its_end_though_the_next_program_makes_the_breakdown_lag() {
        let mut recorder = MemoryRecorder::new();
        let looks = [(50, 50, 50), (11, 1, 300), (100, 100, 100)].map(|(usage, private, mark)| {
            let [usage, private, mark] = [usage, private, mark].map(Bytes::mib);
            let reading = MemoryReading {
                usage,
                private,
                mark: Some(mark),
                mark_is_recent: true,
                ..Default::default()
            };
            recorder.record(&reading, Seconds::ZERO, true);
            recorder.take_for_look().highest.whole_mib()
        });
        assert_eq!(looks, [50, 290, 100]);
        assert_eq!(recorder.usage(&Inspection::default(), Calls::default()).peak, Bytes::mib(300));
    }

    #[test]
    fn a_spike_hidden_by_cache_is_found_by_its_process() {
        assert_eq!(peak_of(&[(5, 0, 5), (5, 1000, 1005)], true, 800), 800);
    }

    #[test]
    fn a_file_that_another_job_had_cached_is_still_mapped() {
        let mut recorder = MemoryRecorder::new();
        let private = Bytes::mib(50);
        recorder.record(
            &MemoryReading { usage: private, private, mark: Some(private), ..Default::default() },
            Seconds::ZERO,
            true,
        );
        recorder.process_ended(Bytes::mib(1550));
        let usage = recorder.usage(&Inspection::default(), Calls::default());
        assert_eq!((usage.peak, usage.files.unwrap().mapped), (private, Bytes::mib(1500)));
        assert!(!usage.lacks_high_water_mark);
    }

    #[test]
    fn kernel_memory_is_not_file_cache_and_a_missing_mark_is_noted() {
        let mut recorder = MemoryRecorder::new();
        let kernel = Some(Bytes::mib(400));
        recorder.record(
            &MemoryReading { usage: Bytes::mib(410), cache: Bytes::mib(401), kernel, ..Default::default() },
            Seconds::ZERO,
            true,
        );
        let usage = recorder.usage(&Inspection::default(), Calls::default());
        assert_eq!((usage.cache_peak, usage.kernel), (Some(Bytes::mib(1)), kernel));
        assert!(usage.lacks_high_water_mark);
    }

    #[test]
    fn libraries_charged_to_others_do_not_count() {
        assert_eq!(peak_of(&[(50, 0, 50)], true, 900), 50);
    }
}
