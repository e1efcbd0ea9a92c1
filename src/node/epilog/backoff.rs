//! Leaves a daemon alone after it has been slow, for longer each time. The node's jobs share each rest.

use std::fs;
use std::time::Duration;

use crate::node::node_file;
use crate::sys::files;

const MAX_DOUBLINGS: u32 = 4;

pub struct Backoff {
    /// The file holds how often in a row the daemon has been slow, and the rest's length in seconds.
    pub file: &'static str,
    pub first_rest: Duration,
    /// This many slow answers in a row are put down to chance.
    pub tolerated: u32,
}

impl Backoff {
    fn state(&self) -> Option<(u32, bool)> {
        let path = node_file(self.file).ok()?;
        let text = fs::read_to_string(&path).ok()?;
        let (times, rest) = text.split_once(' ')?;
        Some((times.parse().ok()?, files::age(&path)? < Duration::from_secs(rest.parse().ok()?)))
    }

    pub fn is_resting(&self) -> bool {
        self.state().is_some_and(|(_, is_resting)| is_resting)
    }

    pub fn note_slow(&self) {
        let (times, is_resting) = self.state().unwrap_or_default();
        // Queries that were under way together count once.
        if !is_resting {
            let times = times.saturating_add(1);
            // Nodes that began to rest together must not all come back together.
            let rest = self.rest_after(times).mul_f64(1.0 + fastrand::f64() / 2.0);
            let state = format!("{times} {}", rest.as_secs());
            let _ = node_file(self.file).and_then(|path| files::replace(&path, state.as_bytes()));
        }
    }

    pub fn note_timely(&self) {
        let _ = node_file(self.file).and_then(fs::remove_file);
    }

    fn rest_after(&self, times_slow: u32) -> Duration {
        let doublings = times_slow.checked_sub(self.tolerated + 1);
        doublings.map_or(Duration::ZERO, |doublings| self.first_rest * (1 << doublings.min(MAX_DOUBLINGS)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_doubles_up_to_a_limit() {
        let backoff = Backoff { file: "", first_rest: Duration::from_secs(10), tolerated: 1 };
        assert_eq!(
            [1, 2, 3, 6, u32::MAX].map(|times| backoff.rest_after(times).as_secs()),
            [0, 10, 20, 160, 160]
        );
    }
}
