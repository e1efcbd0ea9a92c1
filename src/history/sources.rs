//! Fetches runs from the store, from accounting and from files.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::path::Path;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Observer;
use super::catalog::Catalog;
use super::script::OwnScripts;
use super::selection::Selector;
use crate::history::store::Store;
use crate::model::{Inventory, NodeUsage, RecordKey, Run, Seconds, UnixTime};
use crate::settings::{self, Settings};
use crate::slurm::inventory;
use crate::slurm::sacct::{self, Runs};
use crate::sys::clock::{self, Deadline};
use crate::sys::identity::{Account, host_name};

/// How long sacct may be silent: slurmdbd answers a long search only once it has finished it.
const JOB_WAIT: Duration = Duration::from_secs(20);
const SEARCH_WAIT: Duration = Duration::from_secs(300);
/// With the job's record at hand, accounting only adds its steps.
const STORED_WAIT: Duration = Duration::from_secs(3);
const INVENTORY_TIME: Duration = Duration::from_secs(5);
const LONGEST_SEARCH_DAYS: f64 = 180.0;
/// A record is stored within this time of its job's end, even if it waits for late nodes.
const STORING_DELAY: Seconds = Seconds(300.0);

/// A saved file may be from another cluster, so neither the store nor this cluster's limits apply to it.
pub fn saved(input: impl Read, path: &Path, observer: &'static dyn Observer) -> Result<Catalog> {
    let Runs { runs, warnings, .. } =
        crate::import::sacct::read(input).with_context(|| path.display().to_string())?;
    for warning in warnings {
        observer.warn(&format!("{}: {warning}", path.display()));
    }
    ensure!(!runs.is_empty(), "{}: there are no jobs in it", path.display());
    Ok(Catalog::new(Vec::new(), runs, observer))
}

/// With `is_for_groups`, all of accounting's columns are fetched even for a run that is stored whole.
pub fn named(
    selectors: &[Selector],
    is_for_groups: bool,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> Result<Catalog> {
    let ids: Vec<String> = selectors.iter().map(|selector| selector.0.to_string()).collect();
    let is_wanted = |key: &RecordKey| {
        selectors.iter().any(|selector| [key.job, key.submitted].contains(&selector.0.submitted()))
    };
    let (stored, inventory) = stored_here(is_wanted, UnixTime::default(), settings, observer);
    if let ([selector], [run], false) = (selectors, stored.as_slice(), is_for_groups)
        && run.id.array.is_none()
        && run.nodes.iter().all(|node| node.usage().is_some_and(NodeUsage::is_whole))
    {
        let rows = sacct::supplement(selector.0, Deadline::after(STORED_WAIT));
        let catalog = combine(stored.clone(), rows, inventory.clone(), observer)?;
        // Any other run with that id needs all of its columns.
        if catalog.entries().len() == 1 {
            return Ok(catalog);
        }
    }
    let rows = sacct::query(&["--jobs".into(), ids.join(",")], JOB_WAIT, observer.asking_accounting());
    combine(stored, rows, inventory, observer)
}

/// Returns the id that `sbatch` printed for the caller's job that ended last.
pub fn latest(settings: &Settings, observer: &'static dyn Observer) -> Result<u32> {
    let last_stored = own_store(settings).and_then(|store| store.last_written());
    let mut failure = None;
    for period in search_periods(last_stored.map(|time| clock::now().since(time))) {
        match recent(period, false, settings, observer) {
            Ok(catalog) => {
                let finished = catalog.entries().into_iter().filter(|entry| entry.is_finished());
                if let Some(entry) = finished.max_by_key(|entry| (entry.ended_at().0 as i64, entry.id().raw))
                {
                    return Ok(entry.id().submitted());
                }
            }
            Err(error) => failure = Some(error),
        }
    }
    Err(failure
        .unwrap_or_else(|| anyhow!("you have no finished job from the last {LONGEST_SEARCH_DAYS} days")))
}

/// Returns how far back the latest job is looked for, in turn. One period just takes in the store's last record,
/// so that the many runs before it need not be read.
fn search_periods(store_age: Option<Seconds>) -> Vec<Seconds> {
    let mut periods = [1.0, 14.0, LONGEST_SEARCH_DAYS].map(|days| Seconds(days * 86_400.0)).to_vec();
    if let Some(age) = store_age {
        let period = Seconds(age.0.max(0.0) + STORING_DELAY.0);
        if let Some(place) = periods.iter().position(|&longer| longer > period) {
            periods.insert(place, period);
        }
    }
    periods
}

/// The caller's own jobs. Without `steps` there are only ids and times, which is far quicker.
pub fn recent(
    since: Seconds,
    steps: bool,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> Result<Catalog> {
    let user = format!("--user={}", rustix::process::getuid().as_raw());
    of_period(user, since, steps, settings, observer)
}

/// All that slurmdbd lets the caller see.
pub fn everyones(since: Seconds, settings: &Settings, observer: &'static dyn Observer) -> Result<Catalog> {
    of_period("--allusers".into(), since, true, settings, observer)
}

fn of_period(
    users: String,
    since: Seconds,
    steps: bool,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> Result<Catalog> {
    let mut selection = vec![users, format!("--starttime=now-{:.0}minutes", (since.0 / 60.0).ceil())];
    selection.extend((!steps).then(|| "--allocations".into()));
    let from = UnixTime(clock::now().0 - since.0);
    let (stored, inventory) = stored_here(|key| key.ended_at >= from, from, settings, observer);
    combine(stored, sacct::query(&selection, SEARCH_WAIT, observer.asking_accounting()), inventory, observer)
}

fn combine(
    stored: Vec<Run>,
    rows: io::Result<Runs>,
    inventory: Inventory,
    observer: &'static dyn Observer,
) -> Result<Catalog> {
    let runs = match rows {
        Ok(Runs { runs, warnings, .. }) => {
            for warning in warnings {
                observer.warn(&format!("sacct: {warning}"));
            }
            runs
        }
        Err(error) if stored.is_empty() => {
            bail!("there is no stored record, and accounting cannot be read: {}", sacct::reason(&error))
        }
        Err(error) => {
            observer.warn(&format!(
                "only stored records are shown, since accounting cannot be read: {}",
                sacct::reason(&error)
            ));
            Vec::new()
        }
    };
    let mut catalog = Catalog::new(stored, runs, observer);
    catalog.inventory = inventory;
    catalog.own_scripts = Account::current().map(|account| OwnScripts::of(account.name));
    Ok(catalog)
}

fn own_store(settings: &Settings) -> Option<Store> {
    Store::of(&Account::current()?, &settings.store)
}

fn cached_inventory() -> Inventory {
    let account = Account::current();
    let cache = account.as_ref().map(|account| {
        std::env::var_os("XDG_CACHE_HOME").map_or_else(|| account.home.join(".cache"), Into::into)
    });
    // Homes are often shared between clusters. A login host seldom is, and then these variables choose among them.
    let choice = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS"].map(std::env::var_os);
    let mut hasher = DefaultHasher::new();
    choice.hash(&mut hasher);
    let name = format!("inventory-{}-{:x}", host_name(), hasher.finish());
    let directory = cache
        .map(|cache| cache.join("rightsize"))
        .filter(|directory| std::fs::create_dir_all(directory).is_ok());
    inventory::cached(
        directory.map(|directory| directory.join(name)).as_deref(),
        account.as_ref().map(|account| account.name.as_str()),
        Deadline::after(INVENTORY_TIME),
    )
}

/// Returns this cluster's stored runs, none of which ended before `from`, and its inventory. On a host that cannot
/// tell which cluster it is on, the runs are those of every cluster that shares the store.
fn stored_here(
    is_wanted: impl Fn(&RecordKey) -> bool,
    from: UnixTime,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> (Vec<Run>, Inventory) {
    let inventory = thread::spawn(cached_inventory);
    let mut runs = Vec::new();
    if let Some(store) = own_store(settings) {
        store.scan(
            from,
            is_wanted,
            |record| runs.extend(record.parts.into_iter().map(|part| part.run)),
            |warning| observer.warn(&warning),
        );
    }
    let inventory = inventory.join().unwrap_or_default();
    if let Some(here) = inventory.site.cluster.clone().or_else(settings::cluster_name) {
        runs.retain(|run| run.submission.cluster.as_ref().is_none_or(|its| its.eq_ignore_ascii_case(&here)));
    }
    (runs, inventory)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_search_for_the_latest_job_stops_at_the_stores_last_record_before_it_goes_further() {
        let minutes = |age: Option<f64>| -> Vec<f64> {
            search_periods(age.map(|age| Seconds(age * 60.0))).iter().map(|period| period.0 / 60.0).collect()
        };
        assert_eq!(minutes(None), [1440.0, 20_160.0, 259_200.0]);
        assert_eq!(minutes(Some(60.0)), [65.0, 1440.0, 20_160.0, 259_200.0]);
        assert_eq!(minutes(Some(3000.0)), [1440.0, 3005.0, 20_160.0, 259_200.0]);
        // The file server's clock may be ahead, and the store may be older than any search.
        assert_eq!(minutes(Some(-30.0)), [5.0, 1440.0, 20_160.0, 259_200.0]);
        assert_eq!(minutes(Some(300_000.0)), minutes(None));
    }
}
