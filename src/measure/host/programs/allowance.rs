//! Keeps a kind of work to a small share of one core, whatever the job does.

use std::time::{Duration, Instant};

const SHARE_OF_A_CORE: f64 = 0.003;
/// This much can be saved up for a busy moment.
const MAX_SAVED_SECONDS: f64 = 0.05;

/// The CPU time that may still be spent.
pub struct Allowance {
    seconds: f64,
    counted_at: Instant,
}

impl Default for Allowance {
    fn default() -> Self {
        Self { seconds: MAX_SAVED_SECONDS, counted_at: Instant::now() }
    }
}

impl Allowance {
    /// Returns what is left, as a share of the most that can be saved. It is negative after overspending.
    pub fn left(&mut self) -> f64 {
        let passed = std::mem::replace(&mut self.counted_at, Instant::now()).elapsed();
        self.seconds = (self.seconds + passed.as_secs_f64() * SHARE_OF_A_CORE).min(MAX_SAVED_SECONDS);
        self.seconds / MAX_SAVED_SECONDS
    }

    pub fn spend(&mut self, cpu_time: Duration) {
        self.seconds -= cpu_time.as_secs_f64();
    }
}
