//! What a job's nodes tell one another through slurmd. Merging is idempotent and takes any order.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use crate::format::{Unreadable, decode};
use crate::model::Seconds;
use crate::model::messages::Reports;
use crate::sys::clock::Deadline;
use crate::sys::socket;

/// One node's part of a very short job can be over this long before another's has begun.
const LAUNCH_SPREAD: Seconds = Seconds(2.0);
/// slurmd writes a message in one go; this only bounds a slurmd that freezes halfway.
const READ_TIME: Duration = Duration::from_secs(1);

/// Takes in a message as slurmd delivers it: the sender's uid and the length, both big-endian, then the data.
///
/// `run_age` is how long ago the run began on this node, if that is known. A message that has been waiting for
/// longer is from an earlier run of a requeued job. No two nodes' clocks are compared, since they may differ.
pub fn merge(held: &mut Reports, delivery: &[u8], run_age: Option<Seconds>) -> io::Result<()> {
    let cut_short = || io::Error::other("it is cut short");
    let (uid, rest) = delivery.split_first_chunk().ok_or_else(cut_short)?;
    let (length, data) = rest.split_first_chunk().ok_or_else(cut_short)?;
    if u32::from_be_bytes(*uid) != 0 {
        return Err(io::Error::other("it is not from root"));
    }
    if u32::from_be_bytes(*length) as usize != data.len() {
        return Err(cut_short());
    }
    let other: Reports = decode(data).inspect_err(|problem| {
        held.met_other_release |= matches!(problem, Unreadable::OtherVersion(_));
    })?;
    if run_age.is_some_and(|age| other.waited > age + LAUNCH_SPREAD) {
        return Err(io::Error::other("it is from an earlier run"));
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
    if held.nodes.is_empty() {
        held.nodes = other.nodes;
    }
    Ok(())
}

/// Merges the deliveries waiting at `listener`, and returns a line to log for each one that is refused.
pub fn receive(
    held: &mut Reports,
    listener: impl AsFd,
    run_age: Option<Seconds>,
    deadline: Deadline,
) -> Vec<String> {
    let mut refusals = Vec::new();
    let mut delivery = Vec::new();
    while let Some(connection) = socket::accept(&listener) {
        delivery.clear();
        // A delivery that has begun is read to its end, since its sender takes it for delivered.
        let read = Deadline::after(READ_TIME).read_to_end(connection, Reports::MAX_BYTES, &mut delivery);
        if let Err(error) = read.and_then(|()| merge(held, &delivery, run_age)) {
            refusals.push(format!("another node's message was refused: {error}"));
        }
        if deadline.has_passed() {
            break;
        }
    }
    refusals
}
