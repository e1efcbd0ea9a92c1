//! One message for a job's socket on other nodes. A dead or frozen slurmd blocks its sending for many seconds,
//! so that is always done on a thread that can be left behind.

use std::thread;
use std::time::{Duration, Instant};

use super::Libslurm;
use super::schedule::Schedule;
use crate::format::encode;
use crate::model::Seconds;
use crate::model::messages::Reports;
use crate::node::JobDirectory;
use crate::node::reports::LONGEST_STALL;
use crate::sys::clock::{self, Deadline, Started};

/// A node on which no step ran listens only once its own epilogue has begun. Every try costs its slurmd a process,
/// so the pauses grow quickly.
const FIRST_PAUSE: Duration = Duration::from_millis(60);
const PAUSE_GROWTH: u32 = 3;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A relay that refuses a message gets it again after this share of the deadline, before the node above it is tried.
const RELAY_PAUSE_SHARE: f64 = 0.05;

pub struct OutgoingMessage {
    slurm: &'static dyn Libslurm,
    socket: String,
    reports: Reports,
    made_at: Seconds,
}

impl OutgoingMessage {
    pub fn new(slurm: &'static dyn Libslurm, job: u32, reports: Reports) -> Self {
        let socket = JobDirectory::of(job).peers().to_string_lossy().into_owned();
        Self { slurm, socket, reports, made_at: clock::uptime() }
    }

    /// Starts delivering it to the first of `route` that takes it. The last is tried for as long as it may listen.
    ///
    /// A relay that is slow is waited for. To go round it would bring a crowded cluster's messages all to one node.
    pub fn deliver(self, route: Vec<String>, schedule: Schedule) -> Started<Result<(), String>> {
        Started::new(move || {
            let Some((last, relays)) = route.split_last() else { return Ok(()) };
            let pause = schedule.length.mul_f64(RELAY_PAUSE_SHARE);
            let by_relay = relays.iter().find_map(|relay| Some((relay, self.try_twice(relay, pause).ok()?)));
            let (taker, took) = match by_relay {
                Some(taken) => taken,
                None => (last, self.keep_trying(last, schedule.late)?),
            };
            // A receiver gives up a delivery that stalls, and only the time that it took shows this to the sender.
            // The second copy may fail, since a receiver that got the first may have stopped listening.
            if took >= LONGEST_STALL {
                let _ = self.send(taker);
            }
            Ok(())
        })
    }

    /// Does not wait, for a message that its receivers can do without. `nodes` is a list with commas.
    pub fn post(self, nodes: String, retry_until: Deadline) {
        Started::new(move || self.keep_trying(&nodes, retry_until));
    }

    /// A first try that has itself taken the length of the pause gets no second.
    fn try_twice(&self, node: &str, pause: Duration) -> Result<Duration, String> {
        let second_try = Deadline::after(pause);
        self.send(node).or_else(|error| {
            if second_try.has_passed() {
                return Err(error);
            }
            thread::sleep(second_try.left());
            self.send(node)
        })
    }

    fn keep_trying(&self, nodes: &str, deadline: Deadline) -> Result<Duration, String> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.send(nodes) {
                Err(_) if deadline.left() > pause * 2 => thread::sleep(pause),
                outcome => return outcome,
            }
            pause = (pause * PAUSE_GROWTH).min(LONGEST_PAUSE);
        }
    }

    /// Returns how long slurmd took over it.
    fn send(&self, nodes: &str) -> Result<Duration, String> {
        let waited = clock::uptime() - self.made_at;
        let data = encode(&Reports { sent_at: clock::now(), waited, ..self.reports.clone() });
        let began = Instant::now();
        self.slurm.forward(nodes, &self.socket, &data)?;
        Ok(began.elapsed())
    }
}
