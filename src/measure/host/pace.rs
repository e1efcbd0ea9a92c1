//! Spaces the samples of memory out while it does not change, and those of CPU while neither does.
//!
//! Both are counters that miss nothing, so any change shows in the next sample, and brings the full pace back.
#![forbid(unsafe_code)]

use std::time::Duration;

use crate::model::counters::MemoryReading;
use crate::model::{Bytes, Seconds};

/// A burst that falls into one long gap is thus under 5% of the time since the last burst.
const STEADY_FOR: Seconds = Seconds(90.0);
const LONGEST_GAP: Duration = Duration::from_secs(4);
const MOST_INTERVALS: u32 = 4;
/// A wrapper has started its program this long after the command before it has ended.
const CHANGE_TIME: Seconds = Seconds(3.0);
/// A figure is steady within the larger of an amount and a share of itself.
const CORES_BAND: (f64, f64) = (0.25, 0.05);
const MEMORY_BAND: (f64, f64) = (Bytes::mib(32).0 as f64, 0.02);

#[derive(Default)]
pub struct Pace {
    cores: Option<Steady>,
    memory: Option<Steady>,
    full_until: Seconds,
}

/// A figure has stayed near this level since that time.
#[derive(Clone, Copy)]
struct Steady {
    since: Seconds,
    level: f64,
}

/// How many intervals may pass before each figure's next sample.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Strides {
    pub cpu: u32,
    pub memory: u32,
}

impl Steady {
    fn covers(self, value: f64, (amount, share): (f64, f64)) -> bool {
        (value - self.level).abs() <= amount.max(self.level * share)
    }
}

impl Pace {
    pub fn observe_cores(&mut self, now: Seconds, cores: Option<f64>) {
        self.cores = cores.map(|cores| {
            let lasting = self.cores.filter(|steady| steady.covers(cores, CORES_BAND));
            lasting.unwrap_or(Steady { since: now, level: cores })
        });
    }

    /// Without a high-water mark, only close samples can see a spike, so the pace then stays full.
    pub fn observe_memory(&mut self, now: Seconds, reading: Option<&MemoryReading>) {
        self.memory = reading.and_then(|reading| {
            let usage = reading.usage.as_f64();
            let mark = reading.mark?.as_f64();
            let highest = if reading.mark_is_recent { mark } else { usage };
            let lasting = self
                .memory
                .filter(|steady| steady.covers(usage, MEMORY_BAND) && steady.covers(highest, MEMORY_BAND));
            Some(lasting.unwrap_or(Steady { since: now, level: usage }))
        });
    }

    /// Keeps the full pace for a moment, so that a brief program cannot come and go within one gap.
    pub fn expect_change(&mut self, now: Seconds) {
        self.full_until = now + CHANGE_TIME;
    }

    pub fn strides(&self, now: Seconds, interval: Duration) -> Strides {
        let longest = (LONGEST_GAP.div_duration_f64(interval) as u32).clamp(1, MOST_INTERVALS);
        let stride = |steady: Option<Steady>| {
            let is_steady = steady.is_some_and(|steady| now - steady.since >= STEADY_FOR);
            if is_steady && now >= self.full_until { longest } else { 1 }
        };
        let memory = stride(self.memory);
        Strides { cpu: stride(self.cores).min(memory), memory }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn reading(usage_mib: u64, mark_mib: Option<u64>) -> MemoryReading {
        let mark = mark_mib.map(Bytes::mib);
        MemoryReading { usage: Bytes::mib(usage_mib), mark, mark_is_recent: true, ..MemoryReading::default() }
    }

    /// Returns the strides of CPU and memory after 100 steady seconds and one more sample.
    fn strides_after(cores: f64, last: MemoryReading, interval: Duration) -> (u32, u32) {
        let mut pace = Pace::default();
        for second in 0..100 {
            let now = Seconds(second.into());
            pace.observe_cores(now, Some(2.0));
            pace.observe_memory(now, Some(&reading(500, Some(500))));
            let stride = if second < 90 { 1 } else { 4 };
            assert_eq!(pace.strides(now, SECOND), Strides { cpu: stride, memory: stride });
        }
        pace.observe_cores(Seconds(100.0), Some(cores));
        pace.observe_memory(Seconds(100.0), Some(&last));
        let strides = pace.strides(Seconds(100.0), interval);
        (strides.cpu, strides.memory)
    }

    #[test]
    fn a_burst_a_spike_or_a_kernel_without_a_mark_gets_the_full_pace() {
        assert_eq!(strides_after(2.1, reading(510, Some(520)), SECOND), (4, 4));
        assert_eq!(strides_after(2.5, reading(500, Some(500)), SECOND), (1, 4));
        assert_eq!(strides_after(2.0, reading(500, Some(900)), SECOND), (1, 1));
        assert_eq!(strides_after(2.0, reading(500, None), SECOND), (1, 1));
        assert_eq!(strides_after(2.0, reading(500, Some(500)), SECOND * 10), (1, 1));
    }
}
