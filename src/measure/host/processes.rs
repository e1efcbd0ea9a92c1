//! What `/proc` says of a process, and the process tree where there are no cgroups.
#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::str::FromStr;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use nix::time::ClockId;
use once_cell::sync::Lazy;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use crate::model::messages::ChildUsage;
use crate::model::{Bytes, Seconds};

static TICKS_PER_SECOND: Lazy<f64> = Lazy::new(|| rustix::param::clock_ticks_per_second() as f64);
/// Among the fields that [`stat`] passes on, these are utime and stime, then cutime and cstime.
const OWN_AND_REAPED_TIME: Range<usize> = 11..15;
const REAPED_TIME: Range<usize> = 13..15;

/// Passes on a `stat` file's second field, the program's own name, and the fields from the third on.
///
/// The read waits for as long as the process is stuck in `exec`, as it can be on a file system that hangs.
pub fn read_stat<T>(file: &File, read: impl FnOnce(&[u8], &str) -> Option<T>) -> Option<T> {
    let mut buffer = [0; 1024];
    let length = file.read_at(&mut buffer, 0).ok()?;
    let text = &buffer[..length];
    // The name can hold anything, brackets included.
    let name_start = text.iter().position(|&byte| byte == b'(')? + 1;
    let name_end = text.iter().rposition(|&byte| byte == b')')?;
    read(text.get(name_start..name_end)?, str::from_utf8(text.get(name_end + 2..)?).ok()?)
}

pub fn stat<T>(process: u32, read: impl FnOnce(&[u8], &str) -> Option<T>) -> Option<T> {
    read_stat(&File::open(format!("/proc/{process}/stat")).ok()?, read)
}

pub fn from_ticks(ticks: u64) -> Seconds {
    Seconds(ticks as f64 / *TICKS_PER_SECOND)
}

/// Returns the first word of a line of the process's `status`, which never waits for the process.
fn status_word<T: FromStr>(process: u32, label: &str) -> Option<T> {
    labelled_word(&String::from_utf8_lossy(&fs::read(format!("/proc/{process}/status")).ok()?), label)?
        .parse()
        .ok()
}

/// Returns the first word after `label` in a file of `Label: value` lines.
pub fn labelled_word<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix(':')?.split_whitespace().next())
}

pub fn labelled(text: &str, label: &str) -> Option<u64> {
    labelled_word(text, label)?.parse().ok()
}

/// The state letter that `ps` shows. `None` if the process is gone.
pub fn state(process: u32) -> Option<char> {
    status_word(process, "State")
}

pub fn parent(process: u32) -> Option<u32> {
    status_word(process, "PPid")
}

/// Adds up the given fields of the process's `stat`.
fn cpu_time(process: u32, times: Range<usize>) -> Seconds {
    let sum = |_: &[u8], fields: &str| -> Option<u64> {
        Some(
            fields.split(' ').skip(times.start).take(times.len()).filter_map(|n| n.parse::<u64>().ok()).sum(),
        )
    };
    from_ticks(stat(process, sum).unwrap_or(0))
}

/// Returns the CPU time of all the threads that a process has had, or `None` once it has been reaped.
/// It costs a small part of what any file in `/proc` does, and never waits.
pub fn cpu_clock(process: u32) -> Option<Seconds> {
    // This is how Linux numbers a process's clock. Asking the C library for it would double the calls.
    let clock = ClockId::from_raw((!i32::try_from(process).ok()? << 3) | 2);
    Some(std::time::Duration::from(clock.now().ok()?).into())
}

pub fn exists(process: u32) -> bool {
    i32::try_from(process)
        .ok()
        .and_then(Pid::from_raw)
        .is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

/// Returns the inode that names the PID namespace of `process`, which is a pid or `self`.
pub fn pid_namespace(process: impl std::fmt::Display) -> Option<u64> {
    Some(fs::metadata(format!("/proc/{process}/ns/pid")).ok()?.ino())
}

/// Returns the id of every process that the caller can see.
pub fn all() -> impl Iterator<Item = u32> {
    fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
}

/// Returns the caller's number for the process that has the number `pid` in `namespace`.
pub fn translate(pid: u32, namespace: Option<u64>) -> Option<u32> {
    if namespace.is_none() || namespace == pid_namespace("self") {
        return Some(pid);
    }
    let innermost_id = |process: u32| -> Option<u32> {
        let status = fs::read(format!("/proc/{process}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("NSpid:"))?.split_whitespace().last()?.parse().ok()
    };
    all().find(|&process| pid_namespace(process) == namespace && innermost_id(process) == Some(pid))
}

/// Everything below a process.
#[derive(Default)]
pub struct Tree {
    pub processes: Vec<u32>,
    pub threads: Vec<u32>,
}

impl Tree {
    /// Leaves out `except`, our own helper.
    pub fn below(root: u32, except: Option<u32>) -> Self {
        let mut tree = Self::default();
        let mut parents = vec![root];
        while let Some(parent) = parents.pop() {
            let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
            for thread in threads {
                let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                parents.extend(
                    children
                        .split_whitespace()
                        .filter_map(|pid| pid.parse::<u32>().ok())
                        .filter(|&pid| Some(pid) != except),
                );
                if parent != root {
                    tree.threads.extend(thread.file_name().to_str().and_then(|id| id.parse::<u32>().ok()));
                }
            }
            if parent != root {
                tree.processes.push(parent);
            }
        }
        tree
    }

    /// Returns `top` and everything below it.
    pub fn starting_at(top: u32) -> Self {
        let mut tree = Self::below(top, None);
        tree.processes.insert(0, top);
        tree
    }

    /// The CPU time of these processes and of all that they or `root` have reaped.
    pub fn cpu_time(&self, root: u32) -> Seconds {
        cpu_time(root, REAPED_TIME) + self.own_cpu_time()
    }

    /// The CPU time of these processes and of all that they have reaped.
    pub fn own_cpu_time(&self) -> Seconds {
        // Parents come first, so a child reaped meanwhile is missed for one sample and never counted twice.
        self.processes.iter().map(|&pid| cpu_time(pid, OWN_AND_REAPED_TIME)).sum()
    }

    /// Memory that is not backed by files. Pages that processes share count once for each.
    pub fn memory(&self) -> Bytes {
        let private = |pid: &u32| -> Bytes {
            let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
            let size = |line: &str| {
                let value =
                    ["RssAnon:", "RssShmem:", "VmSwap:"].iter().find_map(|key| line.strip_prefix(key))?;
                value.trim().trim_end_matches(" kB").parse().ok().map(Bytes::kib)
            };
            String::from_utf8_lossy(&status).lines().filter_map(size).sum()
        };
        self.processes.iter().map(private).sum()
    }
}

/// Returns the kernel's totals for the children that the calling process has reaped so far.
pub fn reaped_children() -> ChildUsage {
    let Ok(usage) = getrusage(UsageWho::RUSAGE_CHILDREN) else { return ChildUsage::default() };
    // Reaping a child adds its counts to these. The caller's own reads and writes are few beside a job's.
    let counts = fs::read_to_string("/proc/self/io").unwrap_or_default();
    ChildUsage {
        read_calls: labelled(&counts, "rchar").map(Bytes),
        write_calls: labelled(&counts, "wchar").map(Bytes),
        cpu_time: Seconds((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6),
        largest_process: Bytes::kib(usage.max_rss() as u64),
        read: Bytes(usage.block_reads() as u64).times(512),
        written: Bytes(usage.block_writes() as u64).times(512),
    }
}
