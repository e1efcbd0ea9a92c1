//! The node's cached copy of the cluster's inventory, which bounds every request.

use std::fs;
use std::time::Duration;

use crate::node::{decode, encode, node_file, replace_file};
use crate::slurm::inventory;
use crate::sys::clock::Deadline;
use crate::usage::Inventory;

const FRESH_FOR: Duration = Duration::from_secs(15 * 60);

/// An old copy is better than none.
pub fn load(partition: Option<&str>, deadline: Deadline) -> Inventory {
    let Ok(path) = node_file("inventory") else { return Inventory::default() };
    let cached: Inventory = fs::read(&path).and_then(|bytes| decode(&bytes)).unwrap_or_default();
    let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|time| time.elapsed().ok());
    if age.is_some_and(|age| age < FRESH_FOR) && partition.is_none_or(|name| cached.partition(name).is_some()) {
        return cached;
    }
    let with_qos = !super::accounting::is_resting();
    let Ok(mut fresh) = inventory::query(with_qos, deadline) else { return cached };
    if fresh.qos.is_empty() {
        fresh.qos = cached.qos;
    }
    let _ = replace_file(&path, &encode(&fresh));
    fresh
}
