//! Fetches the recent runs of one script, reading few records however many there are.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::Path;

use anyhow::Result;

use super::catalog::{Catalog, Stored, is_same_run};
use super::sources::{combine, own_accounted, stored_here};
use super::store::{Index, Row, thinned};
use super::{Observer, recall};
use crate::advice::Work;
use crate::model::UnixTime;
use crate::settings::Settings;
use crate::slurm::sacct::Runs;
use crate::sys::clock;

/// Up to this many of a script's stored runs are all read.
const MANY_RUNS: usize = 100;

/// The caller's recent runs of one script. Of the stored ones, only those that decide its request are in the catalog.
pub struct ScriptRuns {
    pub catalog: Catalog,
    /// The others that were tasks of an array, each with its index.
    pub other_tasks: Vec<(u32, Work)>,
}

/// `is_script` says whether a path that was submitted leads to the script at `path`. Accounting's runs are not sifted.
pub fn of_script(
    path: &Path,
    is_script: impl Fn(&str) -> bool,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> Result<ScriptRuns> {
    let of_script = |index: &Index, is_here: &dyn Fn(&Row) -> bool| {
        let paths = paths_to(path, &is_script, index, is_here)?;
        let mut rows = index.rows(|row| is_here(row) && paths.contains(&row.script_path))?;
        recall::keep_recent(&mut rows, clock::now(), &settings.policy);
        Ok(rows)
    };
    let (mut stored, inventory) = stored_here(of_script, settings, observer);
    let mut accounted = own_accounted(recall::PERIOD, observer);
    let mut other_tasks = Vec::new();
    if let Some(Stored { rows, .. }) = stored.as_mut().filter(|stored| stored.rows.len() > MANY_RUNS) {
        // Each component of a heterogeneous job has a request of its own.
        let is_plain = rows.iter().all(|row| row.id().het.is_none());
        let kept = if is_plain { thinned(rows, &settings.policy) } else { rows.clone() };
        let mut others = std::mem::replace(rows, kept);
        let kept: HashSet<(u32, i64)> =
            rows.iter().map(|row| (row.id().raw, row.started_at().0 as i64)).collect();
        other_tasks.extend(others.iter().filter_map(|row| Some((row.id().array?.1, row.sketch.work))));
        if let Some(Runs { runs, .. }) = accounted.as_mut().ok().filter(|found| !found.runs.is_empty()) {
            others.retain(|row| !kept.contains(&(row.id().raw, row.started_at().0 as i64)));
            others.sort_unstable_by_key(|row| row.id().raw);
            runs.retain(|run| {
                let first = others.partition_point(|row| row.id().raw < run.id.raw);
                !others[first..]
                    .iter()
                    .take_while(|row| row.id().raw == run.id.raw)
                    .any(|row| is_same_run(row, run))
            });
        }
    }
    Ok(ScriptRuns { catalog: combine(stored, accounted, inventory, observer)?, other_tasks })
}

/// Returns the hashes of the paths by which the script at `path` was submitted. A link can give it any name, so one run
/// of each path is read: first those with its own name, and then the others for as long as that is quick.
fn paths_to(
    path: &Path,
    is_script: impl Fn(&str) -> bool,
    index: &Index,
    is_here: impl Fn(&Row) -> bool,
) -> io::Result<Vec<u32>> {
    const MAX_PATHS_READ: usize = 100;
    let from = UnixTime(clock::now().0 - recall::PERIOD.0);
    let (own_path, own_name) = Row::script_hashes(path.to_str());
    let mut by_name_or_not = [HashMap::<u32, Row>::new(), HashMap::new()];
    let mut last_path = own_path;
    index.each(|row| {
        let paths = &mut by_name_or_not[usize::from(row.script_name != own_name)];
        let is_new = ![0, own_path, last_path].contains(&row.script_path);
        if is_new && paths.len() < MAX_PATHS_READ && is_here(row) && row.ended_at() >= from {
            paths.insert(row.script_path, *row);
            last_path = row.script_path;
        }
    })?;
    let leads_there = |row: &&Row| {
        index.load(row).is_ok_and(|run| run.submission.script_path().is_some_and(|ran| is_script(&ran)))
    };
    let others = by_name_or_not.iter().flat_map(HashMap::values).filter(leads_there);
    Ok(others.map(|row| row.script_path).chain([own_path]).collect())
}
