//! How the deadline is shared out.

use std::time::Duration;

use crate::sys::clock::Deadline;

/// With the default deadline this is 45 s, and so outlasts the 30 s that Slurm gives a cancelled job's processes.
const LATE_DEADLINES: u32 = 15;
const LATEST: Duration = Duration::from_secs(120);

/// When each wait must be over, so that however many fail, there is time left to write.
#[derive(Clone, Copy)]
pub struct Schedule {
    /// The site's `deadline`.
    pub length: Duration,
    /// When a node stops waiting for the controller's answer to be passed on: one that may not get it, one that should.
    pub possible_answer: Deadline,
    pub expected_answer: Deadline,
    pub sampler: Deadline,
    pub controller: Deadline,
    /// When a first node that is not the lead passes on what it has.
    pub relay: Deadline,
    pub gather: Deadline,
    pub clean_up: Deadline,
    /// When reading the files that the script names is given up.
    pub script: Deadline,
    /// When the node is released at the latest, early enough for the hook to hear of it.
    pub release: Deadline,
    pub end: Deadline,
    /// Until then, with the node long released, late figures are still passed on and complete the stored record.
    pub late: Deadline,
}

impl Schedule {
    pub fn within(length: Duration) -> Self {
        let at = |share| Deadline::after(length.mul_f64(share));
        Self {
            length,
            possible_answer: at(0.1),
            expected_answer: at(0.35),
            sampler: at(0.45),
            controller: at(0.55),
            relay: at(0.6),
            gather: at(0.7),
            clean_up: at(0.8),
            script: at(0.87),
            release: at(0.9),
            end: at(1.0),
            late: Deadline::after((length * LATE_DEADLINES).min(LATEST)),
        }
    }

    /// When a node that is `depth` steps below the first passes on what it has. Each level leaves the one above
    /// a tenth of the deadline.
    pub fn pass_up(&self, depth: usize) -> Deadline {
        self.relay.earlier_by(self.length.mul_f64(0.1 * depth as f64))
    }
}
