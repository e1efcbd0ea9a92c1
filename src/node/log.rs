//! The node's log of failures. Each line names its job and its cause, and no cause can flood the log.
//!
//! Only the plugin can write to slurmd's log. A line from any other process goes to syslog at once, and is also
//! kept until the plugin next runs at a job's end.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{health, node_file};
use crate::model::{Event, Failure, Seconds};
use crate::sys::clock::{self, Deadline};
use crate::sys::files;

const COUNTS_FILE: &str = "log-counts";
const KEPT_FILE: &str = "log-kept";
const LOCK_FILE: &str = "log-lock";

/// Each kind of failure gets this many lines in a period.
const LINES_PER_PERIOD: u32 = 10;
const PERIOD: Seconds = Seconds(600.0);
/// A cause can hold a user's words, so any further kinds share one count.
const MAX_KINDS: usize = 32;
const MAX_CAUSE_CHARS: usize = 500;
const MAX_KEPT_BYTES: u64 = 256 << 10;
/// A process that was stopped with the lock must not hold up a launch.
const LOCK_TIME: Duration = Duration::from_millis(20);
/// This is syslog's priority for a daemon's warning.
const PRIORITY: u8 = 28;
/// This is syslog's priority for a daemon's information.
const RUN_PRIORITY: u8 = 30;
const RUN_TIME: Duration = Duration::from_secs(5);
const SYSLOG: &str = "/dev/log";

/// Returns the line to log for a failure, unless enough like it have been logged lately.
///
/// If the counts cannot be kept, as when `/run` is full, every line is logged.
pub fn admit(job: u32, cause: &str) -> Option<String> {
    let cause: String = cause.replace(char::is_control, " ").chars().take(MAX_CAUSE_CHARS).collect();
    let _lock = lock();
    let file = node_file(COUNTS_FILE).ok();
    let saved = file.as_ref().and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok());
    let mut counts: Counts = saved.unwrap_or_default();
    let remark = counts.count(&cause, clock::uptime());
    if let Some(file) = file {
        let _ = files::replace(&file, &crate::format::to_json(&counts));
    }
    Some(format!("job {job}: {cause}{}", remark?))
}

/// Counts and logs a failure, from a process that has no way to slurmd's log.
pub fn failure(job: u32, failure: Failure, cause: &str) {
    health::count(Event::Failed(failure));
    counted_failure(job, cause);
}

/// Does the same for a failure that another process has counted.
pub fn counted_failure(job: u32, cause: &str) {
    if let Some(line) = admit(job, cause) {
        write(&line);
    }
}

/// Logs what the site's settings have had us do to a job. No such line is left out.
pub fn action(job: u32, what: &str) {
    write(&format!("job {job}: {what}"));
}

fn write(line: &str) {
    to_syslog(line);
    let _lock = lock();
    let _ = node_file(KEPT_FILE).and_then(|path| {
        let mut file = File::options().append(true).create(true).open(path)?;
        if file.metadata()?.len() < MAX_KEPT_BYTES {
            file.write_all(format!("{line}\n").as_bytes())?;
        }
        Ok(())
    });
}

pub fn to_syslog(line: &str) {
    let _ = UnixDatagram::unbound().and_then(|socket| {
        socket.set_nonblocking(true)?;
        socket.send_to(format!("<{PRIORITY}>rightsize: {line}").as_bytes(), SYSLOG)
    });
}

/// Sends a run's flat row under a tag of its own. Unlike a failure's line, it waits a while for room.
pub fn run_to_syslog(row: &str) -> io::Result<()> {
    let socket = UnixDatagram::unbound()?;
    socket.set_write_timeout(Some(RUN_TIME))?;
    let sent = socket.send_to(format!("<{RUN_PRIORITY}>rightsize-run: {row}").as_bytes(), SYSLOG);
    sent.map(drop).map_err(|error| io::Error::other(format!("{SYSLOG}: {error}")))
}

/// Returns the lines that wait for slurmd's log, and forgets them.
pub fn take_kept() -> Vec<String> {
    let Some(path) = node_file(KEPT_FILE).ok().filter(|path| path.exists()) else { return Vec::new() };
    let _lock = lock();
    let kept = fs::read(&path).unwrap_or_default();
    let _ = fs::remove_file(path);
    String::from_utf8_lossy(&kept).lines().map(str::to_owned).collect()
}

fn lock() -> Option<File> {
    files::lock(&node_file(LOCK_FILE).ok()?, Deadline::after(LOCK_TIME))
}

/// Failures are counted by kind, which is their cause without its numbers.
#[derive(Default, Serialize, Deserialize)]
struct Counts(BTreeMap<String, Count>);

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Count {
    /// The node's uptime, in seconds, when this period began.
    since: f64,
    failures: u32,
}

impl Count {
    fn is_over(self, now: Seconds) -> bool {
        now - Seconds(self.since) >= PERIOD
    }
}

impl Counts {
    /// Returns what to add to the failure's line, or `None` if it is not to be logged.
    fn count(&mut self, cause: &str, now: Seconds) -> Option<String> {
        let mut kind = cause.replace(|c: char| c.is_ascii_digit(), "");
        if !self.0.contains_key(&kind) && self.0.len() >= MAX_KINDS {
            self.0.retain(|_, count| !count.is_over(now));
            if self.0.len() >= MAX_KINDS {
                kind.clear();
            }
        }
        let fresh = Count { since: now.0, failures: 0 };
        let count = self.0.entry(kind).or_insert(fresh);
        let mut left_out = 0;
        if count.is_over(now) {
            left_out = count.failures.saturating_sub(LINES_PER_PERIOD);
            *count = fresh;
        }
        count.failures = count.failures.saturating_add(1);
        match count.failures {
            _ if left_out > 0 => Some(format!(" ({left_out} more like this were not logged)")),
            ..LINES_PER_PERIOD => Some(String::new()),
            LINES_PER_PERIOD => Some(" (more like this are not logged for up to 10 minutes)".into()),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_cut_off_and_counted_and_hides_no_other_cause() {
        let mut counts = Counts::default();
        let flood = (0..25).filter_map(|node| counts.count(&format!("n{node} is silent"), Seconds(1.0)));
        let remarks: Vec<String> = flood.collect();
        assert!(remarks.len() == 10 && remarks[9].contains("not logged"), "{remarks:?}");
        assert_eq!(counts.count("the disk is full", Seconds(2.0)).unwrap(), "");
        assert_eq!(
            counts.count("n1 is silent", Seconds(601.0)).unwrap(),
            " (15 more like this were not logged)"
        );
    }

    #[test]
    fn causes_that_all_differ_are_limited_too() {
        let mut counts = Counts::default();
        let logged = (1..1000).filter_map(|length| counts.count(&"x".repeat(length), Seconds(1.0))).count();
        assert_eq!(logged, MAX_KINDS + LINES_PER_PERIOD as usize);
    }
}
