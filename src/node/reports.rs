//! What a job's nodes tell one another through slurmd. Merging is idempotent and takes any order.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use crate::format::{Unreadable, decode};
use crate::model::messages::Reports;
use crate::model::{Seconds, UnixTime};
use crate::sys::clock::Deadline;
use crate::sys::socket;

/// How far the nodes' clocks may differ.
const CLOCK_SKEW: Seconds = Seconds(2.0);
/// slurmd writes a message in one go; this only bounds a slurmd that freezes halfway.
const READ_TIME: Duration = Duration::from_secs(1);

/// Takes in a message as slurmd delivers it: the sender's uid and the length, both big-endian, then the data.
///
/// What was sent before `run_start` belongs to an earlier run, held up by a frozen slurmd.
pub fn merge(held: &mut Reports, delivery: &[u8], run_start: UnixTime) -> io::Result<()> {
    let (uid, rest) = delivery.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    let (length, data) = rest.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    if u32::from_be_bytes(*uid) != 0 {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    if u32::from_be_bytes(*length) as usize != data.len() {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let other: Reports = decode(data).inspect_err(|problem| {
        held.met_other_release |= matches!(problem, Unreadable::OtherVersion(_));
    })?;
    if run_start.since(other.sent_at) > CLOCK_SKEW {
        return Err(io::Error::other("sent before this run began"));
    }
    for (job, nodes) in other.jobs {
        for (node, report) in nodes {
            held.add(job, node, report);
        }
    }
    for (node, notice) in other.idle {
        if held.idle.get(&node).is_none_or(|held| held.as_of <= notice.as_of) {
            held.idle.insert(node, notice);
        }
    }
    held.met_other_release |= other.met_other_release;
    held.gathered.extend(other.gathered);
    held.gathered.sort_unstable();
    held.gathered.dedup();
    held.controller = held.controller.take().or(other.controller);
    Ok(())
}

/// Merges the deliveries waiting at `listener`. One that is refused leaves its node reported as missing.
pub fn receive(held: &mut Reports, listener: impl AsFd, run_start: UnixTime, deadline: Deadline) {
    let mut delivery = Vec::new();
    while !deadline.has_passed()
        && let Some(connection) = socket::accept(&listener)
    {
        delivery.clear();
        let read = Deadline::after(READ_TIME).min(deadline).read_to_end(
            connection,
            Reports::MAX_BYTES,
            &mut delivery,
        );
        let _ = read.and_then(|()| merge(held, &delivery, run_start));
    }
}
