//! The run's own time, which stands still while the job is suspended and after its script has ended.
#![forbid(unsafe_code)]

use crate::model::{Seconds, UnixTime};
use crate::sys::clock;

pub struct RunClock {
    pub started_at: UnixTime,
    origin: Seconds,
    last_tick: Seconds,
    pub suspended: Seconds,
    is_suspended: bool,
    stopped_at: Option<Seconds>,
}

impl RunClock {
    pub fn start() -> Self {
        let origin = clock::uptime();
        Self {
            started_at: clock::now(),
            origin,
            last_tick: origin,
            suspended: Seconds::ZERO,
            is_suspended: false,
            stopped_at: None,
        }
    }

    /// A tick that finds the job suspended counts the time since the last one as suspended.
    pub fn tick(&mut self, is_suspended: bool) {
        let uptime = clock::uptime();
        if is_suspended && self.stopped_at.is_none() {
            self.suspended += uptime - self.last_tick;
        }
        self.last_tick = uptime;
        self.is_suspended = is_suspended;
    }

    pub fn is_running(&self) -> bool {
        !self.is_suspended && self.stopped_at.is_none()
    }

    pub fn stop(&mut self) {
        self.stopped_at = Some(self.now());
    }

    pub fn has_stopped(&self) -> bool {
        self.stopped_at.is_some()
    }

    pub fn now(&self) -> Seconds {
        let uptime = if self.is_suspended { self.last_tick } else { clock::uptime() };
        self.stopped_at.unwrap_or(uptime - self.origin - self.suspended)
    }
}
