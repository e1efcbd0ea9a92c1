//! Turns a rising CPU-time counter and snapshots of threads into [`CpuUsage`].
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use super::processes::Census;
use crate::model::{CoreLevel, CpuUsage, Seconds, Source, ThreadUsage, Timeline};

/// Over less time the kernel's tick makes a rate too coarse.
const SHORTEST_SAMPLE: Seconds = Seconds(0.09);
const SHORTEST_PEAK: Seconds = Seconds(0.5);
const MAX_LEVEL: f64 = 4096.0;

pub struct CpuRecorder {
    last: (Seconds, Seconds),
    /// The time and CPU time gathered towards the next candidate for the peak.
    window: (Seconds, Seconds),
    peak_cores: f64,
    pub latest_cores: Option<f64>,
    levels: BTreeMap<u16, (Seconds, Seconds)>,
    runnable: BTreeMap<u16, Seconds>,
    blocked: Seconds,
    timeline: Timeline,
}

impl CpuRecorder {
    pub fn new() -> Self {
        Self {
            last: Default::default(),
            window: Default::default(),
            peak_cores: 0.0,
            latest_cores: None,
            levels: BTreeMap::new(),
            runnable: BTreeMap::new(),
            blocked: Seconds::ZERO,
            timeline: Timeline::of_means(),
        }
    }

    /// Starts the next sample here, dropping a stretch whose length is not known.
    pub fn skip_to(&mut self, now: Seconds, total: Seconds) {
        self.last = (now, total);
        self.latest_cores = None;
    }

    pub fn tick(&mut self, now: Seconds, total: Seconds) {
        let length = now - self.last.0;
        let used = total - self.last.1;
        if length < SHORTEST_SAMPLE {
            return;
        }
        self.last = (now, total);
        let cores = used.0 / length.0;
        self.latest_cores = Some(cores);
        self.timeline.add(now, length, cores);
        let level = self.levels.entry(cores.ceil().min(MAX_LEVEL) as u16).or_default();
        *level = (level.0 + length, level.1 + used);
        self.window = (self.window.0 + length, self.window.1 + used);
        if self.window.0 >= SHORTEST_PEAK {
            let (length, used) = std::mem::take(&mut self.window);
            self.peak_cores = self.peak_cores.max(used.0 / length.0);
        }
    }

    /// `census` stands for the `length` of time since the last one.
    pub fn count_threads(&mut self, census: Census, length: Seconds) {
        // Large counts share a bin, rounded up by at most an eighth, so that the table stays small.
        let count = census.runnable.min(MAX_LEVEL as u32);
        let binned = count.next_multiple_of((count.next_power_of_two() / 16).max(1));
        *self.runnable.entry(binned as u16).or_default() += length;
        if census.blocked > 0 {
            self.blocked += length;
        }
    }

    pub fn usage(&self, source: Source, time: Seconds, workers: Option<u32>) -> CpuUsage {
        let runnable: Vec<_> = self.runnable.iter().map(|(&count, &during)| (count, during)).collect();
        CpuUsage {
            source,
            time,
            peak_cores: self.peak_cores as f32,
            levels: self
                .levels
                .iter()
                .map(|(&cores, &(during, cpu_time))| CoreLevel { cores, during, cpu_time })
                .collect(),
            threads: (!runnable.is_empty()).then_some(ThreadUsage {
                runnable,
                blocked: self.blocked,
                workers,
            }),
            series: self.timeline.series(),
        }
    }
}
