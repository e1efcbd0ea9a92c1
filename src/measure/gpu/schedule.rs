//! Decides which calls one device's sample is worth. Those that can hold up the node's driver are kept rare.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::backend::Sensor;
use super::protocol::{Occasion, Process, Reading, Watched};
use crate::measure::host::processes;
use crate::model::Bytes;
use crate::sys::clock::Deadline;

pub const REVIEW_SPACING: Duration = Duration::from_secs(5);
const LIST_SPACING: Duration = Duration::from_secs(1);
/// No program gets by with less GPU memory than this.
const SMALLEST_PROGRAM: Bytes = Bytes::mib(32);
/// Memory that has grown by this factor since the last list may be another program's.
const GROWTH: f64 = 1.1;

/// Why a device's processes are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ListedFor {
    /// Its memory is known only as the sum of theirs.
    Memory,
    /// It may not be the job's, and another's process on it would show that.
    Strangers,
    /// It is only asked which programs hold it.
    Programs,
}

pub struct ScheduledSensor<'driver> {
    sensor: Box<dyn Sensor + 'driver>,
    listed_for: ListedFor,
    memory_when_empty: Bytes,
    is_new: bool,
    next_review: Deadline,
    next_list: Deadline,
    memory_at_list: Bytes,
    last_list: Option<Vec<Process>>,
    /// The largest of the listed processes, if it could be seen on this node.
    known_holder: Option<u32>,
}

impl<'driver> ScheduledSensor<'driver> {
    pub fn new(sensor: Box<dyn Sensor + 'driver>, watched: &Watched, first_review: Deadline) -> Self {
        Self {
            sensor,
            listed_for: match (watched.sums_memory, watched.guessed) {
                (true, _) => ListedFor::Memory,
                (false, true) => ListedFor::Strangers,
                (false, false) => ListedFor::Programs,
            },
            memory_when_empty: watched.identity.memory_when_empty.unwrap_or_default(),
            is_new: true,
            next_review: first_review,
            next_list: Deadline::after(Duration::ZERO),
            memory_at_list: Bytes::ZERO,
            last_list: None,
            known_holder: None,
        }
    }

    pub fn read(&mut self, occasion: Occasion) -> Reading {
        let glance = self.sensor.glance();
        let memory = glance.memory_bytes.as_ref().map(|&bytes| Bytes(bytes) - self.memory_when_empty);
        let processes = self.list_if_wanted(memory.unwrap_or_default());
        let is_reviewed = occasion == Occasion::End || self.next_review.has_passed();
        let review = is_reviewed.then(|| Box::new(self.sensor.review()));
        if is_reviewed {
            self.next_review = Deadline::after(REVIEW_SPACING);
        }
        let wants_energy = std::mem::take(&mut self.is_new) || is_reviewed || occasion == Occasion::Boundary;
        Reading { glance, energy_mj: wants_energy.then(|| self.sensor.energy()).flatten(), processes, review }
    }

    fn list_if_wanted(&mut self, memory: Bytes) -> Option<Vec<Process>> {
        let has_program = memory > SMALLEST_PROGRAM;
        // The next program may take less than the last did, or just as much.
        if !has_program || self.known_holder.take_if(|holder| !processes::exists(*holder)).is_some() {
            self.memory_at_list = Bytes::ZERO;
        }
        let (is_wanted, spacing) = match self.listed_for {
            ListedFor::Memory => (true, LIST_SPACING),
            ListedFor::Strangers => (has_program && memory != self.memory_at_list, REVIEW_SPACING),
            ListedFor::Programs => (has_program && memory > self.memory_at_list * GROWTH, LIST_SPACING),
        };
        if is_wanted && self.next_list.has_passed() {
            // Samples that are a second apart may come a little early.
            self.next_list = Deadline::after(spacing.mul_f64(0.95));
            self.memory_at_list = memory;
            self.last_list = self.sensor.processes();
            let largest = self.last_list.iter().flatten().max_by_key(|process| process.memory_bytes);
            self.known_holder = largest.map(|process| process.id).filter(|&id| processes::exists(id));
        } else if self.listed_for != ListedFor::Memory {
            return None;
        }
        self.last_list.clone()
    }
}
