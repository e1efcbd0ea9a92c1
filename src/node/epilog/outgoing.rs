//! One message for a job's socket on other nodes. A dead or frozen slurmd blocks its sending for many seconds,
//! so that is always done on a thread that can be left behind.

use std::thread;
use std::time::Duration;

use anyhow::{Result, anyhow};

use super::Libslurm;
use crate::format::encode;
use crate::model::messages::Reports;
use crate::node::JobDirectory;
use crate::sys::clock::{self, Deadline};

/// A node on which no step ran listens only once its own epilogue has begun.
const RETRY_AFTER: Duration = Duration::from_millis(40);

pub struct OutgoingMessage {
    slurm: &'static dyn Libslurm,
    nodes: String,
    socket: String,
    message: Vec<u8>,
}

impl OutgoingMessage {
    /// Stamps `reports` with the time.
    pub fn new(slurm: &'static dyn Libslurm, job: u32, nodes: String, reports: &mut Reports) -> Self {
        reports.sent_at = clock::now();
        let socket = JobDirectory::of(job).peers().to_string_lossy().into_owned();
        Self { slurm, nodes, socket, message: encode(reports) }
    }

    pub fn deliver(self, deadline: Deadline) -> Result<()> {
        let outcome = deadline.run(move || self.keep_trying(deadline));
        outcome.unwrap_or_else(|| Err("no answer in time".into())).map_err(|error| anyhow!(error))
    }

    /// Does not wait, for a message that its receivers can do without.
    pub fn post(self, retry_until: Deadline) {
        let _ = thread::Builder::new().spawn(move || self.keep_trying(retry_until));
    }

    fn keep_trying(&self, deadline: Deadline) -> Result<(), String> {
        let mut pause = RETRY_AFTER;
        loop {
            match self.slurm.forward(&self.nodes, &self.socket, &self.message) {
                Err(_) if deadline.left() > pause * 2 => thread::sleep(pause),
                outcome => return outcome,
            }
            pause *= 2;
        }
    }
}
