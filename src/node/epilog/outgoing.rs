//! One message for a job's socket on other nodes. A dead or frozen slurmd blocks its sending for many seconds,
//! so that is always done on a thread that can be left behind.

use std::sync::Arc;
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
/// A relay gets this share of the deadline to take a message, before the node above it is tried.
const RELAY_SHARE: f64 = 0.1;

#[derive(Clone)]
pub struct OutgoingMessage {
    slurm: &'static dyn Libslurm,
    socket: String,
    reports: Arc<Reports>,
    made_at: Seconds,
}

impl OutgoingMessage {
    pub fn new(slurm: &'static dyn Libslurm, job: u32, reports: Reports) -> Self {
        let socket = JobDirectory::of(job).peers().to_string_lossy().into_owned();
        Self { slurm, socket, reports: Arc::new(reports), made_at: clock::uptime() }
    }

    /// Starts delivering it to the first of `route` that takes it. The last is tried for as long as it may listen.
    pub fn deliver(self, route: Vec<String>, schedule: Schedule) -> Started<Result<(), String>> {
        Started::new(move || {
            let Some((last, relays)) = route.split_last() else { return Ok(()) };
            let is_taken_by = |relay: &String| {
                let (message, relay) = (self.clone(), relay.clone());
                let patience = Deadline::after(schedule.length.mul_f64(RELAY_SHARE));
                let try_twice = move || {
                    message.send(&relay).or_else(|_| {
                        thread::sleep(patience.left() / 2);
                        message.send(&relay)
                    })
                };
                // A relay that is merely busy answers late, and then a second copy does no harm.
                patience
                    .later_by(patience.left())
                    .run(try_twice)
                    .is_some_and(|outcome| outcome.is_ok_and(|took| took < LONGEST_STALL))
            };
            if relays.iter().any(is_taken_by) { Ok(()) } else { self.make_sure_of(last, schedule.late) }
        })
    }

    /// Does not wait, for a message that its receivers can do without. `nodes` is a list with commas.
    pub fn post(self, nodes: String, retry_until: Deadline) {
        Started::new(move || self.keep_trying(&nodes, retry_until));
    }

    /// A receiver gives up a delivery that stalls, and only the time that it took shows this to the sender.
    fn make_sure_of(&self, node: &str, deadline: Deadline) -> Result<(), String> {
        if self.keep_trying(node, deadline)? >= LONGEST_STALL {
            // A receiver that got the first copy may have stopped listening.
            let _ = self.send(node);
        }
        Ok(())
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
        let data = encode(&Reports { sent_at: clock::now(), waited, ..Reports::clone(&self.reports) });
        let began = Instant::now();
        self.slurm.forward(nodes, &self.socket, &data)?;
        Ok(began.elapsed())
    }
}
