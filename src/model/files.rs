//! What a walk found under one path.

use super::{Bytes, UnixTime};

#[derive(Clone, Debug, Default)]
pub struct FileUsage {
    pub path: String,
    pub size: Bytes,
    pub files: u64,
    pub unreadable: u64,
    /// Why the figures are only lower bounds.
    pub stopped: Option<String>,
    /// Each job that wrote too many files, and how many.
    pub crowds: Vec<(u32, u64)>,
    /// All of the large, old files, and the largest few of them.
    pub stale_count: u64,
    pub stale_size: Bytes,
    pub stale: Vec<StaleFile>,
}

#[derive(Clone, Debug)]
pub struct StaleFile {
    pub path: String,
    pub size: Bytes,
    pub modified: UnixTime,
}

impl FileUsage {
    pub const CROWD: u64 = 10_000;
    pub const LARGE: Bytes = Bytes::gib(1);
    pub const OLD_DAYS: u32 = 30;
}
