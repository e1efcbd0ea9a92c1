//! What a job's nodes tell one another through slurmd. Merging is idempotent and takes any order.

use std::io::{self, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use crate::format::{Unreadable, decode};
use crate::model::Seconds;
use crate::model::messages::Reports;
use crate::sys::clock::{Deadline, Timed, WaitLimit};
use crate::sys::socket;

/// One node's part of a very short job can be over this long before another's has begun.
const LAUNCH_SPREAD: Seconds = Seconds(2.0);
/// A delivery is given up if slurmd stalls in it for this long. slurmd still tells the sender that all went well.
pub const LONGEST_STALL: Duration = Duration::from_secs(1);

/// Reads a message as slurmd delivers it: the sender's uid and the length, both big-endian, then the data.
///
/// It does not wait for the connection to close, which any process that slurmd forks meanwhile can put off.
fn read_delivery(mut connection: impl Read) -> io::Result<Vec<u8>> {
    let mut fill = |buffer: &mut [u8]| match connection.read_exact(buffer) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(io::Error::other("it is cut short"))
        }
        outcome => outcome,
    };
    let mut header = [[0; 4]; 2];
    fill(header.as_flattened_mut())?;
    let [uid, length] = header.map(u32::from_be_bytes);
    if uid != 0 {
        return Err(io::Error::other("it is not from root"));
    }
    if length as usize > Reports::MAX_BYTES {
        return Err(io::Error::other("it is too long"));
    }
    let mut data = vec![0; length as usize];
    fill(&mut data)?;
    Ok(data)
}

/// Takes in another node's message.
///
/// `run_age` is how long ago the run began on this node, if that is known. A message that has been waiting for
/// longer is from an earlier run of a requeued job. No two nodes' clocks are compared, since they may differ.
pub fn merge(held: &mut Reports, delivery: impl Read, run_age: Option<Seconds>) -> io::Result<()> {
    let other: Reports = decode(&read_delivery(delivery)?).inspect_err(|problem| {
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
    while let Some(connection) = socket::accept(&listener) {
        // A delivery that has begun is read to its end, since its sender takes it for delivered.
        let delivery = Timed(connection, WaitLimit::Between(LONGEST_STALL));
        if let Err(error) = merge(held, delivery, run_age) {
            refusals.push(format!("another node's message was refused: {error}"));
        }
        if deadline.has_passed() {
            break;
        }
    }
    refusals
}
