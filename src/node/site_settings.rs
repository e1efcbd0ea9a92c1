//! Reads the settings on a node without waiting on their file system, which may be remote and may hang.
//!
//! A child process reads the file and keeps a copy on the node. If it is not done in time, the last copy stands in.

use std::fs;
use std::io::Write;
use std::time::Duration;

use nix::unistd::{Uid, seteuid};

use super::node_file;
use crate::format::to_json;
use crate::measure::host::cgroup::Membership;
use crate::settings::{Settings, SettingsFile};
use crate::sys::clock::Deadline;
use crate::sys::files;
use crate::sys::fork::Forked;
use crate::sys::self_limits::KillTimer;

const COPY_FILE: &str = "settings";
/// This file exists from when a reader is late until one is done.
const SLOW_MARK: &str = "settings-were-slow";

const READ_TIME: Duration = Duration::from_millis(300);
/// Each of a job's steps reads the settings, and only the first should lose time to a file system that hangs.
const READ_TIME_WHILE_SLOW: Duration = Duration::from_millis(50);
/// A reader that is late goes on for this long, so that a slow file system still renews the copy.
const READER_LIFE: Duration = Duration::from_secs(10);
/// This holds the largest settings file, however it is escaped.
const MAX_BYTES: usize = 8 << 20;

/// Returns the settings and a line for each problem, as [`Settings::load`] does.
pub fn load(plugstack: &[String]) -> (Settings, Vec<String>) {
    let path = SettingsFile::path(plugstack);
    if let Some(file) = read_in_time(plugstack) {
        return Settings::of(&file, plugstack);
    }
    match last_copy().filter(|copy| copy.path == path) {
        Some(copy) => {
            let (settings, mut problems) = Settings::of(&copy, plugstack);
            problems.push(format!("{path} was not read in time, so the node's last copy of it is used"));
            (settings, problems)
        }
        None => Settings::of(&SettingsFile::unreadable(path, "it was not read in time"), plugstack),
    }
}

fn read_in_time(plugstack: &[String]) -> Option<SettingsFile> {
    let mark = node_file(SLOW_MARK).ok();
    let was_slow = mark.as_ref().is_some_and(|mark| mark.exists());
    let deadline = Deadline::after(if was_slow { READ_TIME_WHILE_SLOW } else { READ_TIME });
    let reader = Forked::start(c"rightsize-conf", &[], |output| {
        let _ = output.write_all(&read_and_copy(plugstack));
    });
    let reader = reader.ok()?;
    let Ok(read) = reader.result(MAX_BYTES, deadline) else {
        // Left in the job's cgroups, a process that cannot be killed would drain the node.
        for members in Membership::of("self").cgroups_outside_job() {
            let _ = fs::write(members, reader.id().to_string());
        }
        let _ = mark.map(|mark| fs::write(mark, ""));
        return None;
    };
    serde_json::from_slice(&read).ok()
}

fn read_and_copy(plugstack: &[String]) -> Vec<u8> {
    // Another of slurmstepd's threads may have lent the process to the user at the moment of the fork.
    let _ = seteuid(Uid::current());
    let _ = KillTimer::start(READER_LIFE);
    let file = SettingsFile::read(plugstack);
    let read = to_json(&file);
    if file.text.is_ok()
        && let Ok(copy) = node_file(COPY_FILE)
        && fs::read(&copy).ok().as_ref() != Some(&read)
        && files::replace(&copy, &read).is_err()
    {
        // An outdated copy could turn back on what the site has turned off.
        let _ = fs::remove_file(copy);
    }
    let _ = node_file(SLOW_MARK).and_then(fs::remove_file);
    read
}

fn last_copy() -> Option<SettingsFile> {
    serde_json::from_slice(&fs::read(node_file(COPY_FILE).ok()?).ok()?).ok()
}
