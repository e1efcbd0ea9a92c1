//! The node's copy of the cluster's limits, which its jobs share for hours. All of it comes from the controller.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use super::backoff::Backoff;
use super::{Libslurm, controller};
use crate::format::{decode, encode};
use crate::model::{Association, Failure, Inventory, Submission};
use crate::node::{health, node_file};
use crate::slurm::{inventory, survey};
use crate::sys::clock::Deadline;
use crate::sys::files;

const INVENTORY_FILE: &str = "inventory";
const LOCK_FILE: &str = "inventory-lock";
const ASSOCIATIONS_FOLDER: &str = "associations";
const BACKOFF: Backoff =
    Backoff { file: "inventory-failed", first_rest: Duration::from_secs(60), tolerated: 0 };
const SHORTEST_LIFE: Duration = Duration::from_secs(2 * 3600);

/// Each node keeps its copy for its own time, up to twice the shortest, so that a cluster never renews all at once.
fn life_on(node: &str) -> Duration {
    let mut hasher = DefaultHasher::new();
    node.hash(&mut hasher);
    SHORTEST_LIFE + Duration::from_secs(hasher.finish() % SHORTEST_LIFE.as_secs())
}

struct Copy {
    inventory: Inventory,
    is_fresh: bool,
}

fn read_copy(file: &Path, node: &str) -> Option<Copy> {
    Some(Copy { inventory: decode(&fs::read(file).ok()?).ok()?, is_fresh: files::age(file)? < life_on(node) })
}

fn describes(inventory: &Inventory, job: &Submission) -> bool {
    let has_qos = |name: &String| {
        inventory.qos.as_ref().is_some_and(|all| all.is_empty() || all.iter().any(|qos| qos.name == *name))
    };
    job.partition.as_deref().is_none_or(|name| inventory.partition(name).is_some())
        && job.qos.as_ref().is_none_or(has_qos)
}

/// Returns the limits for `job`. If they cannot be renewed in time, an old copy is better than none.
pub fn for_job(slurm: &'static dyn Libslurm, node: &str, job: &Submission, deadline: Deadline) -> Inventory {
    let unreadable = || Inventory { is_unreadable: true, ..Inventory::default() };
    let (Ok(file), Ok(lock_file)) = (node_file(INVENTORY_FILE), node_file(LOCK_FILE)) else {
        return unreadable();
    };
    let usable = || read_copy(&file, node).filter(|copy| describes(&copy.inventory, job));
    let mut kept = usable();
    if kept.as_ref().is_none_or(|copy| !copy.is_fresh) {
        // One job renews the copy. The others wait for that only if they have nothing else.
        let wait = if kept.is_some() { Deadline::after(Duration::ZERO) } else { deadline };
        let lock = files::lock(&lock_file, wait);
        kept = usable();
        let is_due = kept.as_ref().is_none_or(|copy| !copy.is_fresh);
        if lock.is_some() && is_due && !BACKOFF.is_resting() && !controller::BACKOFF.is_resting() {
            match fetch(slurm, node, deadline) {
                Ok(fresh) => {
                    BACKOFF.note_timely();
                    let _ = files::replace(&file, &encode(&fresh));
                    return fresh;
                }
                Err(error) => {
                    BACKOFF.note_slow();
                    health::report(
                        Failure::Controller,
                        format_args!("the cluster's limits could not be read: {error}"),
                    );
                }
            }
        }
    }
    kept.map_or_else(unreadable, |copy| copy.inventory)
}

fn fetch(slurm: &'static dyn Libslurm, node: &str, deadline: Deadline) -> io::Result<Inventory> {
    let node = node.to_owned();
    let fetched = deadline.run(move || {
        let describe_node = |name: &str| slurm.describe_node(name).map_err(io::Error::other);
        survey::take(&node, describe_node, || slurm.describe_qos().map_err(io::Error::other), deadline)
    });
    fetched.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))
}

/// Returns a user's associations, which only a job that needs more than it had depends on.
pub fn associations(node: &str, uid: u32, user: &str, deadline: Deadline) -> Option<Vec<Association>> {
    let folder = node_file(ASSOCIATIONS_FOLDER).ok()?;
    let file = folder.join(uid.to_string());
    if let Some(copy) = read_copy(&file, node).filter(|copy| copy.is_fresh) {
        return copy.inventory.associations;
    }
    if controller::BACKOFF.is_resting() {
        return None;
    }
    let fetched = inventory::associations(user, deadline);
    let associations = fetched
        .inspect_err(|error| {
            health::report(Failure::Controller, format_args!("the user's limits could not be read: {error}"))
        })
        .ok()?;

    let _ = fs::create_dir(&folder);
    let others = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for outdated in others.filter(|other| files::age(other) > Some(life_on(node))) {
        let _ = fs::remove_file(outdated);
    }
    let copy = Inventory { associations: Some(associations), ..Inventory::default() };
    let _ = files::replace(&file, &encode(&copy));
    copy.associations
}
