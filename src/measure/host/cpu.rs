//! Turns a rising CPU-time counter into [`CpuUsage`].
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use crate::model::{CoreLevel, CpuUsage, Seconds, Source, ThreadUsage, Timeline};

/// Over less time the kernel's tick makes a rate too coarse.
const SHORTEST_SAMPLE: Seconds = Seconds(0.09);
const SHORTEST_PEAK: Seconds = Seconds(0.5);
pub const MAX_LEVEL: f64 = 4096.0;

pub struct CpuRecorder {
    last: (Seconds, Seconds),
    /// The time and CPU time gathered towards the next candidate for the peak.
    window: (Seconds, Seconds),
    peak_cores: f64,
    pub latest_cores: Option<f64>,
    levels: BTreeMap<u16, (Seconds, Seconds)>,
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

    pub fn usage(&self, source: Source, time: Seconds, threads: Option<ThreadUsage>) -> CpuUsage {
        CpuUsage {
            source,
            time,
            peak_cores: self.peak_cores as f32,
            levels: self
                .levels
                .iter()
                .map(|(&cores, &(during, cpu_time))| CoreLevel { cores, during, cpu_time })
                .collect(),
            threads,
            series: self.timeline.series(),
        }
    }
}
