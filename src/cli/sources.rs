//! Fetches runs from the store, from accounting and from files.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::catalog::Catalog;
use super::output::warn;
use super::progress::Progress;
use super::selector::Selector;
use crate::advice::Assessment;
use crate::settings::Settings;
use crate::slurm::inventory;
use crate::slurm::sacct::{self, Runs};
use crate::store::{Key, Store};
use crate::sys::clock::{self, Deadline};
use crate::sys::identity::{Account, host_name};
use crate::text::Watched;
use crate::usage::{Inventory, NodeUsage, Seconds};

/// How long sacct may be silent: slurmdbd answers a long search only once it has finished it.
const JOB_PATIENCE: Duration = Duration::from_secs(20);
const SEARCH_PATIENCE: Duration = Duration::from_secs(300);
/// With the job's record at hand, accounting only adds its steps.
const STORED_PATIENCE: Duration = Duration::from_secs(3);
const INVENTORY_TIME: Duration = Duration::from_secs(5);

/// Opens a file, or standard input for `-`, with a progress bar.
pub fn open(path: &Path) -> Result<impl Read> {
    let (input, size): (Box<dyn Read>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path).with_context(|| path.display().to_string())?;
        let size = file.metadata().ok().filter(std::fs::Metadata::is_file).map(|status| status.len());
        (Box::new(file), size)
    };
    let mut progress = Progress::new("Reading", size);
    Ok(Watched(input, move |bytes| progress.advance(bytes)))
}

/// A saved file may be from another cluster, so neither the store nor this cluster's limits apply to it.
pub fn saved(path: &Path) -> Result<Catalog> {
    let Runs { runs, warnings, .. } = sacct::read(open(path)?).with_context(|| path.display().to_string())?;
    for warning in warnings {
        warn(format_args!("{}: {warning}", path.display()));
    }
    ensure!(!runs.is_empty(), "{}: there are no jobs in it", path.display());
    Ok(Catalog::new(Vec::new(), runs))
}

/// With `is_for_groups`, the cluster's limits are fetched even if every run brings its own advice.
pub fn named(selectors: &[Selector], is_for_groups: bool, settings: &Settings) -> Result<Catalog> {
    let ids: Vec<String> = selectors.iter().map(|selector| selector.0.to_string()).collect();
    let is_wanted = |key: Key| {
        selectors.iter().any(|selector| [key.job, key.submitted].contains(&selector.0.submitted()))
    };
    let stored = stored(is_wanted, settings);
    if let ([selector], [run], false) = (selectors, stored.as_slice(), is_for_groups)
        && run.job.id.array.is_none()
        && run.job.nodes.iter().all(|node| node.usage().is_some_and(NodeUsage::is_whole))
    {
        let rows = sacct::supplement(selector.0, Deadline::after(STORED_PATIENCE));
        let catalog = combine(stored.clone(), rows)?;
        // Any other run with that id needs all of its columns.
        if catalog.entries().len() == 1 {
            return Ok(catalog);
        }
    }
    fetch(&["--jobs".into(), ids.join(",")], JOB_PATIENCE, stored, true)
}

/// The caller's own jobs. Without `steps` there are only ids and times, which is far quicker.
pub fn recent(since: Seconds, steps: bool, settings: &Settings) -> Result<Catalog> {
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    of_period(user, since, steps, settings)
}

/// All that slurmdbd lets the caller see.
pub fn everyones(since: Seconds, settings: &Settings) -> Result<Catalog> {
    of_period("--allusers".into(), since, true, settings)
}

fn of_period(users: String, since: Seconds, steps: bool, settings: &Settings) -> Result<Catalog> {
    let mut selection = vec![users, format!("--starttime=now-{:.0}minutes", (since.0 / 60.0).ceil())];
    selection.extend((!steps).then(|| "--allocations".into()));
    fetch(
        &selection,
        SEARCH_PATIENCE,
        stored(|key| clock::now().since(key.ended_at) <= since, settings),
        steps,
    )
}

fn fetch(
    selection: &[String],
    patience: Duration,
    stored: Vec<Assessment>,
    with_inventory: bool,
) -> Result<Catalog> {
    let inventory = with_inventory.then(|| thread::spawn(cached_inventory));
    let mut progress = Progress::new("Asking slurmdbd", None);
    let rows = sacct::query(selection, patience, |bytes| progress.advance(bytes));
    drop(progress);
    let mut catalog = combine(stored, rows)?;
    catalog.inventory = inventory.and_then(|thread| thread.join().ok()).unwrap_or_default();
    Ok(catalog)
}

fn combine(stored: Vec<Assessment>, rows: io::Result<Runs>) -> Result<Catalog> {
    let runs = match rows {
        Ok(Runs { runs, warnings, .. }) => {
            for warning in warnings {
                warn(format_args!("sacct: {warning}"));
            }
            runs
        }
        Err(error) if stored.is_empty() => {
            bail!("there is no stored record, and accounting cannot be read: {error}")
        }
        Err(error) => {
            warn(format_args!("only stored records are shown, since accounting cannot be read: {error}"));
            Vec::new()
        }
    };
    Ok(Catalog::new(stored, runs))
}

fn cached_inventory() -> Inventory {
    let cache = Account::current().map(|account| {
        std::env::var_os("XDG_CACHE_HOME").map_or_else(|| account.home.join(".cache"), Into::into)
    });
    // Homes are often shared between clusters, which login hosts are not.
    let host = host_name();
    let file = cache
        .map(|cache| cache.join("rightsize"))
        .filter(|directory| std::fs::create_dir_all(directory).is_ok());
    inventory::cached(
        file.map(|directory| directory.join(format!("inventory-{host}"))).as_deref(),
        None,
        true,
        Deadline::after(INVENTORY_TIME),
    )
}

fn stored(is_wanted: impl Fn(Key) -> bool, settings: &Settings) -> Vec<Assessment> {
    let mut parts = Vec::new();
    if let Some(store) = Account::current().and_then(|account| Store::of(&account, &settings.store)) {
        store.scan(is_wanted, |record| parts.extend(record.parts), warn);
    }
    parts
}
