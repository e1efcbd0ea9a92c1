//! The raw counters of a cgroup, and where a step's cgroups are.

use std::path::PathBuf;

use super::{Bytes, IoUsage, Seconds};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    pub uptime: Seconds,
    /// The cgroup's inode. Between steps Slurm may remove it and make it anew, with zeroed counters.
    pub incarnation: u64,
    pub cpu: Option<CpuReading>,
    pub memory: Option<MemoryReading>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CpuReading {
    pub time: Seconds,
    pub io: Option<IoUsage>,
    pub io_stalled: Option<Seconds>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct MemoryReading {
    pub usage: Bytes,
    /// File cache and its bookkeeping. On v1 it also holds `kernel`.
    pub cache: Bytes,
    /// On v1, all of the job's kernel memory, whether or not it can be reclaimed.
    pub kernel: Option<Bytes>,
    /// How much evicted file cache has been read again since the cgroup's birth.
    pub refaulted: Option<Bytes>,
    pub limit: Option<Bytes>,
    /// Anonymous, shared and swapped-out memory.
    pub private: Bytes,
    pub mapped_files: Bytes,
    pub active_cache: Bytes,
    /// The high-water mark of `usage`.
    pub mark: Option<Bytes>,
    /// Whether `mark` dates from the last tick, and not from the cgroup's birth.
    pub mark_is_recent: bool,
}

impl MemoryReading {
    /// The kernel counts in batches, so its figures can be this far apart with nothing amiss.
    pub const SLACK: Bytes = Bytes::mib(4);

    /// Returns the usage that is neither cache nor private. That is the kernel's own memory, and whatever the job
    /// has taken since the breakdown was last brought up to date.
    pub fn remainder(&self) -> Bytes {
        self.usage - self.cache - self.private
    }
}

/// A step's directories. Without cgroups it is `V1` with none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepCgroups {
    V1 { cpu: Option<PathBuf>, memory: Option<PathBuf>, freezer: Option<PathBuf> },
    V2(PathBuf),
}
