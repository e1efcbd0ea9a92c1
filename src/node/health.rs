//! The node's counts of summaries and failures since it booted. Only root's processes can add to them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use super::node_file;
use crate::format::to_json;
use crate::model::{Event, Failure};
use crate::render;
use crate::sys::clock::Deadline;
use crate::sys::files;

const COUNTS_FILE: &str = "health";
/// A process that was stopped with the lock must not hold up a launch.
const LOCK_TIME: Duration = Duration::from_millis(20);

/// The key is the event's name, so the counts of another release are kept too.
type Counts = BTreeMap<String, u64>;

pub fn count(event: Event) {
    let _ = open().and_then(|(file, mut counts)| {
        *counts.entry(event.name().into()).or_default() += 1;
        // The text only ever grows. Written in place, it needs no new room in a `/run` that is full.
        file.write_all_at(&to_json(&counts), 0)
    });
}

/// Counts a failure of the epilogue's worker, and tells its supervisor, which logs it.
pub fn report(failure: Failure, cause: impl Display) {
    count(Event::Failed(failure));
    eprintln!("{cause}");
}

/// Returns the counts in Prometheus's text format.
pub fn metrics(node: &str) -> io::Result<String> {
    let (_, counts) = open()?;
    Ok(render::node_metrics(node, |event| counts.get(event.name()).copied().unwrap_or(0)))
}

/// Returns the file, which is locked for as long as it is kept, and its counts.
fn open() -> io::Result<(File, Counts)> {
    let locked = files::lock(&node_file(COUNTS_FILE)?, Deadline::after(LOCK_TIME));
    let mut file = locked.ok_or(io::ErrorKind::WouldBlock)?;
    let mut text = Vec::new();
    file.read_to_end(&mut text)?;
    let Ok(counts) = serde_json::from_slice(&text) else {
        file.set_len(0)?;
        return Ok((file, Counts::new()));
    };
    Ok((file, counts))
}
