//! A job's cgroups, v1 and v2: finding them, reading them and leaving them.
#![forbid(unsafe_code)]

mod counters;
mod locate;

pub use counters::Counters;
pub use locate::{DeviceCgroup, Freezer, Membership};

use std::fs;
use std::path::{Path, PathBuf};

/// The number after `key` in a file of `key value` lines.
pub(super) fn keyed(text: &str, key: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.trim().parse().ok())
}

/// `top` and every cgroup below it.
fn subtree(top: &Path) -> Vec<PathBuf> {
    let mut found = vec![top.to_owned()];
    let mut next = 0;
    while let Some(directory) = found.get(next) {
        let children = fs::read_dir(directory).into_iter().flatten().flatten();
        found.extend(
            children
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
        next += 1;
    }
    found
}
