//! The steps of `rightsize watch` on this node: what they are sent, and what they hold that is not the job's.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::time::Duration;

use crate::measure::host::cgroup::Counters;
use crate::measure::host::processes;
use crate::model::messages::WatchStart;
use crate::model::{Bytes, LiveNode, StepId};
use crate::node::frames;
use crate::sys::clock::Deadline;
use crate::sys::socket;

const MAX_WATCHERS: usize = 8;
const FRAME_EVERY: Duration = Duration::from_secs(2);

struct Watcher {
    stepd: u32,
    socket: OwnedFd,
    counters: Counters,
}

pub struct Watchers {
    node: String,
    steps: BTreeMap<StepId, Watcher>,
    due: Deadline,
}

impl Watchers {
    pub fn new(node: String) -> Self {
        Self { node, steps: BTreeMap::new(), due: Deadline::after(Duration::ZERO) }
    }

    pub fn add(&mut self, start: &WatchStart, socket: OwnedFd) {
        if self.steps.len() < MAX_WATCHERS {
            let counters = Counters::of_step(&start.cgroups);
            self.steps.insert(start.step, Watcher { stepd: start.stepd, socket, counters });
            self.due = Deadline::after(Duration::ZERO);
        } else {
            let _ = socket::send(socket, &frames::end(&self.node), &[]);
        }
    }

    pub fn remove(&mut self, step: StepId) {
        self.steps.remove(&step);
    }

    pub fn memory(&mut self) -> Bytes {
        let readings = self.steps.values_mut().filter_map(|watcher| watcher.counters.read().memory);
        readings.map(|memory| memory.private.max(memory.usage - memory.cache)).sum()
    }

    pub fn next_frame(&self) -> Option<Deadline> {
        (!self.steps.is_empty()).then_some(self.due)
    }

    /// One that has fallen behind misses the frame.
    pub fn send(&mut self, live: &LiveNode) {
        self.due = Deadline::after(FRAME_EVERY);
        self.steps.retain(|_, watcher| processes::exists(watcher.stepd));
        self.tell_all(&frames::frame(&self.node, live));
    }

    /// Lets the steps end before Slurm kills them, which would show in the job's derived exit code.
    pub fn dismiss(&self) {
        self.tell_all(&frames::end(&self.node));
    }

    fn tell_all(&self, message: &[u8]) {
        for watcher in self.steps.values() {
            let _ = socket::send(&watcher.socket, message, &[]);
        }
    }
}
