//! Finds other users' runs in the site's store, for a caller who is staff.

use super::Observer;
use super::catalog::{Stored, is_same_run};
use super::selection::Selector;
use super::site_store::{Access, SiteStore};
use super::store::Row;
use crate::model::{Inventory, RecordPart, UnixTime};
use crate::settings::{self, Settings};
use crate::slurm::sacct::Runs;

pub fn site_store(settings: &Settings, inventory: &Inventory) -> Option<SiteStore> {
    SiteStore::of(&settings.site_store, inventory.site.cluster.clone().or_else(settings::cluster_name))
}

/// Returns what the site's store has of the named jobs, if the caller is staff and may lack records of them.
pub(super) fn of_named(
    selectors: &[Selector],
    stored: Option<&Stored>,
    accounted: Option<&Runs>,
    inventory: &Inventory,
    settings: &Settings,
    observer: &dyn Observer,
) -> Vec<RecordPart> {
    let Some(store) = site_store(settings, inventory) else { return Vec::new() };
    let own = stored.map_or(&[][..], |stored| &stored.rows);
    let runs = accounted.map_or(&[][..], |found| &found.runs);
    let unstored = runs.iter().filter(|run| run.has_run() && !own.iter().any(|row| is_same_run(row, run)));
    let ends: Vec<UnixTime> = unstored.filter_map(|run| run.ended_at).collect();
    let is_known = |selector: &Selector| {
        own.iter().map(Row::id).chain(runs.iter().map(|run| run.id)).any(|id| selector.matches(id))
    };
    let are_all_known = selectors.iter().all(is_known);
    if are_all_known && ends.is_empty() {
        return Vec::new();
    }
    let ids: Vec<u32> = selectors.iter().map(|selector| selector.0.submitted()).collect();
    let read = match store.access() {
        Access::Open => store.runs_of(&ids, if are_all_known { &ends } else { &[] }),
        Access::Denied(_) | Access::Absent(_) => return Vec::new(),
        Access::Broken(cause) => {
            observer.warn(&cause);
            return Vec::new();
        }
    };
    read.inspect_err(|error| observer.warn(&format!("{}: {error}", store.directory().display())))
        .unwrap_or_default()
}
