//! How the deadline is shared out.

use std::time::Duration;

use crate::sys::clock::Deadline;

/// When each wait must be over, so that however many fail, there is time left to write.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub sampler: Deadline,
    /// When a node stops waiting for the controller's answer to be passed on: one that may not get it, one that should.
    pub possible_answer: Deadline,
    pub expected_answer: Deadline,
    pub controller: Deadline,
    /// When a first node that is not the lead passes on what it has.
    pub relay: Deadline,
    pub gather: Deadline,
    pub clean_up: Deadline,
    /// When reading the files that the script names is given up.
    pub script: Deadline,
}

impl Schedule {
    pub fn within(deadline: Duration) -> Self {
        let at = |share| Deadline::after(deadline.mul_f64(share));
        Self {
            sampler: at(0.35),
            possible_answer: at(0.1),
            expected_answer: at(0.35),
            controller: at(0.5),
            relay: at(0.55),
            gather: at(0.7),
            clean_up: at(0.8),
            script: at(0.87),
        }
    }
}
