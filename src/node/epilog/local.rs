//! Collects this node's own figures: from the sampler, else from its last checkpoint.

use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::OwnedFd;

use crate::format::{Unreadable, decode};
use crate::model::messages::{Handover, Message, Origin, Reports};
use crate::model::{Failure, NodeReport, Reason};
use crate::node::{JobDirectory, health};
use crate::sys::clock::{Deadline, Timed, WaitLimit};
use crate::sys::socket;

pub struct Local {
    pub report: NodeReport,
    pub origin: Option<Origin>,
    /// What other nodes have sent so far, and where the rest will arrive.
    pub reports: Reports,
    pub listener: Option<OwnedFd>,
    /// The socket in which the batch step's output waits.
    pub output: Option<OwnedFd>,
    /// The socket in which the batch step's script waits.
    pub script: Option<OwnedFd>,
    /// Closes when the sampler has ended.
    pub sampler: Option<OwnedFd>,
}

impl Local {
    pub fn without_sampler(report: NodeReport, origin: Option<Origin>) -> Self {
        Self {
            report,
            origin,
            reports: Reports::default(),
            listener: None,
            output: None,
            script: None,
            sampler: None,
        }
    }

    pub fn collect(directory: &JobDirectory, saved: Option<Origin>, deadline: Deadline) -> Self {
        match ask_sampler(directory, deadline) {
            // The saved origin also tells where the output is.
            Ok(local) => Self { origin: saved.or(local.origin), ..local },
            Err(error) => {
                directory.kill_sampler();
                let report = last_checkpoint(directory);
                let is_whole = matches!(&report, NodeReport::Sampled(usage) if usage.complete);
                if Unreadable::is_other_version(&error) {
                    health::report(
                        Failure::Sampler,
                        format_args!("the sampler's figures cannot be read: {error}"),
                    );
                } else if !is_whole && directory.failure().is_none() {
                    health::report(
                        Failure::Sampler,
                        format_args!("the sampler died or hung before the job's end: {error}"),
                    );
                }
                Self::without_sampler(report, saved)
            }
        }
    }

    pub fn has_batch_step(&self) -> bool {
        self.origin.as_ref().is_some_and(|origin| origin.batch)
    }
}

fn last_checkpoint(directory: &JobDirectory) -> NodeReport {
    let error = match directory.checkpoint() {
        Ok(usage) => return NodeReport::Sampled(Box::new(usage)),
        Err(error) => error,
    };
    NodeReport::Missing(match directory.failure() {
        Some(failure) => failure.into(),
        None if error.kind() == io::ErrorKind::NotFound => Reason::NoCheckpoint,
        None if Unreadable::is_other_version(&error) => Reason::OtherRelease,
        None => Reason::CorruptCheckpoint,
    })
}

fn ask_sampler(directory: &JobDirectory, deadline: Deadline) -> io::Result<Local> {
    let connection = directory.tell(&Message::Finish, &[])?;
    deadline.until_readable(&connection)?;
    let mut fds = socket::receive(&connection, 1)?.1.into_iter();
    let mut line = Vec::new();
    BufReader::new(Timed(&connection, WaitLimit::Until(deadline)).take(Reports::MAX_BYTES as u64))
        .read_until(b'\n', &mut line)?;
    let Handover { usage, origin, reports } = decode(&line)?;
    let report = NodeReport::Sampled(Box::new(usage));
    Ok(Local {
        report,
        origin,
        reports,
        listener: fds.next(),
        output: fds.next(),
        script: fds.next(),
        sampler: Some(connection),
    })
}
