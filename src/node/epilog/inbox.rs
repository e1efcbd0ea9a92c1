//! The reports that this node holds, and the socket at which more arrive.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use crate::model::messages::Reports;
use crate::model::{Failure, Seconds};
use crate::node::{health, reports};
use crate::sys::clock::{self, Deadline};
use crate::sys::socket;

pub struct Inbox {
    pub reports: Reports,
    path: PathBuf,
    listener: Option<OwnedFd>,
    /// The node's uptime when the run began, if a sampler saw that.
    run_began: Option<Seconds>,
}

impl Inbox {
    /// `listener` is the sampler's, if it has handed one over.
    pub fn new(reports: Reports, listener: Option<OwnedFd>, path: PathBuf, run_age: Option<Seconds>) -> Self {
        let listener = listener.or_else(|| {
            socket::listen_anew(&path)
                .inspect_err(|error| {
                    health::report(
                        Failure::OtherNodes,
                        format_args!("cannot listen for other nodes: {error}"),
                    )
                })
                .ok()
        });
        Self { reports, path, listener, run_began: run_age.map(|age| clock::uptime() - age) }
    }

    /// Takes in what has arrived, and then waits until `is_done`. Returns whether it is.
    pub fn wait(&mut self, deadline: Deadline, mut is_done: impl FnMut(&Reports) -> bool) -> bool {
        let Some(listener) = &self.listener else { return is_done(&self.reports) };
        loop {
            // What waits already is worth a moment more, even when the time is up.
            let grace = deadline.max(Deadline::after(std::time::Duration::from_millis(50)));
            let run_age = self.run_began.map(|began| clock::uptime() - began);
            for refusal in reports::receive(&mut self.reports, listener, run_age, grace) {
                health::report(Failure::OtherNodes, refusal);
            }
            if is_done(&self.reports) {
                return true;
            }
            if deadline.has_passed() || deadline.until_readable(listener).is_err() {
                return false;
            }
        }
    }

    /// Waits for the last report of each of `nodes`, and returns whether all have come.
    pub fn wait_for_nodes(&mut self, job: u32, nodes: &[String], deadline: Deadline) -> bool {
        let mut nodes = nodes.iter().peekable();
        self.wait(deadline, |reports| {
            while nodes.next_if(|node| reports.has_last(job, node)).is_some() {}
            nodes.peek().is_none()
        })
    }

    /// Call it only while the node is held. After that, the path may be a later run's.
    pub fn close(&mut self) {
        if self.listener.take().is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
