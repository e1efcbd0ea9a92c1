//! Fetches runs from the store, from accounting and from files.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::catalog::{Catalog, Stored, is_same_run};
use super::entry::Entry;
use super::script::OwnScripts;
use super::selection::Selector;
use super::store::{Index, Row, Store};
use super::{Observer, staff_copies};
use crate::import::{self, sacct::NamedColumns};
use crate::model::{Inventory, JobId, NodeUsage, Seconds, UnixTime};
use crate::settings::{self, Settings};
use crate::slurm::inventory;
use crate::slurm::sacct::{self, AccountedRun, Runs};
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

/// A command may open the store twice, and tells of its bad lines once.
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// A file of saved accounting. Its columns are named only if it has no header.
#[derive(Clone, Copy)]
pub struct SavedFile<'a> {
    pub path: &'a Path,
    pub columns: Option<&'a NamedColumns>,
}

/// A saved file may be from another cluster, so neither the store nor this cluster's limits apply to it.
pub fn saved(input: impl Read, file: SavedFile<'_>, observer: &'static dyn Observer) -> Result<Catalog> {
    let runs = read_saved(input, file, Runs::default(), observer)?;
    ensure!(!runs.is_empty(), "{}: there are no jobs in it", file.path.display());
    Ok(Catalog::new(None, runs, observer))
}

/// Reads a saved file into `runs`, and returns what those keep.
pub fn read_saved(
    input: impl Read,
    SavedFile { path, columns }: SavedFile<'_>,
    runs: Runs,
    observer: &dyn Observer,
) -> Result<Vec<AccountedRun>> {
    let outcome = match columns {
        Some(columns) => import::sacct::read_without_header(input, columns, runs),
        None => import::sacct::read(input, runs),
    };
    let Runs { runs, warnings, .. } = outcome.with_context(|| path.display().to_string())?;
    for warning in warnings {
        observer.warn(&format!("{}: {warning}", path.display()));
    }
    Ok(runs)
}

/// With `is_for_groups`, all of accounting's columns are fetched even for a run that is stored whole.
pub fn named(
    selectors: &[Selector],
    is_for_groups: bool,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> Result<Catalog> {
    let ids: Vec<String> = selectors.iter().map(|selector| selector.0.to_string()).collect();
    let is_wanted = |row: &Row| {
        let id = row.id();
        selectors
            .iter()
            .map(|selector| selector.0.submitted())
            .any(|raw| [id.raw, id.submitted()].contains(&raw))
    };
    let (stored, inventory) =
        stored_here(|index, is_here| index.rows(|row| is_wanted(row) && is_here(row)), settings, observer);
    if let ([selector], Some(Stored { index, rows }), false) = (selectors, &stored, is_for_groups)
        && let [row] = rows.as_slice()
        && row.id().array.is_none()
        && index
            .load(row)
            .is_ok_and(|run| run.nodes.iter().all(|node| node.usage().is_some_and(NodeUsage::is_whole)))
    {
        let supplement = sacct::supplement(selector.0, Deadline::after(STORED_WAIT));
        // Any other run with that id needs all of its columns.
        if !supplement.as_ref().is_ok_and(|found| found.runs.iter().any(|run| !is_same_run(row, run))) {
            return combine(stored, supplement, inventory, observer);
        }
    }
    let rows = sacct::query(&["--jobs".into(), ids.join(",")], JOB_WAIT, observer.asking_accounting());
    let copies = staff_copies::of_named(
        selectors,
        stored.as_ref(),
        rows.as_ref().ok(),
        &inventory,
        settings,
        observer,
    );
    // The site's store can stand in for accounting, as the caller's own does.
    let rows = rows.or_else(|error| {
        if copies.is_empty() {
            return Err(error);
        }
        warn_of_unaccounted(&error, observer);
        Ok(Runs::default())
    });
    let mut catalog = combine(stored, rows, inventory, observer)?;
    catalog.add_copies(copies);
    Ok(catalog)
}

fn warn_of_unaccounted(error: &io::Error, observer: &dyn Observer) {
    observer.warn(&format!(
        "only stored records are shown, since accounting cannot be read: {}",
        sacct::reason(error)
    ));
}

/// Returns the id that `sbatch` printed for the caller's job that ended last.
pub fn latest(settings: &Settings, observer: &'static dyn Observer) -> Result<u32> {
    let order = |ended_at: UnixTime, id: JobId| (ended_at.0 as i64, id.raw, id.submitted());
    let find_last = |index: &Index, is_here: &dyn Fn(&Row) -> bool| {
        let mut last: Option<Row> = None;
        index.each(|row| {
            if is_here(row)
                && last.is_none_or(|last| order(row.ended_at(), row.id()) > order(last.ended_at(), last.id()))
            {
                last = Some(*row);
            }
        })?;
        Ok(last.into_iter().collect())
    };
    let (stored, _) = stored_here(find_last, settings, observer);
    let last_stored = stored.and_then(|stored| stored.rows.first().copied());
    let store_age = last_stored.map(|row| clock::now().since(row.ended_at()));

    let mut failure = None;
    for period in search_periods(store_age) {
        // Without the steps there are only ids and times, which is far quicker.
        let accounted = own_accounted_with(Some("--allocations"), period, observer);
        let runs = accounted.as_ref().map_or(&[][..], |found| &found.runs);
        let finished = runs.iter().map(Entry::Accounted).filter(|entry| entry.is_finished());
        let in_store =
            last_stored.filter(|_| store_age <= Some(period)).map(|row| order(row.ended_at(), row.id()));
        if let Some((.., submitted)) =
            finished.map(|entry| order(entry.ended_at(), entry.id())).chain(in_store).max()
        {
            return Ok(submitted);
        }
        failure = accounted.err().map(|error| unaccounted(&error));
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

/// Returns sacct's options for the jobs of `users` since then.
fn of_period(users: String, since: Seconds) -> Vec<String> {
    vec![users, format!("--starttime=now-{:.0}minutes", (since.0 / 60.0).ceil())]
}

/// Returns sacct's option for the caller's own jobs.
fn own_jobs() -> String {
    format!("--user={}", rustix::process::getuid().as_raw())
}

fn until_now(since: Seconds) -> Range<UnixTime> {
    let now = clock::now();
    UnixTime(now.0 - since.0)..now
}

/// The caller's own jobs.
pub fn recent(since: Seconds, settings: &Settings, observer: &'static dyn Observer) -> Result<Catalog> {
    let (stored, inventory) = stored_after(UnixTime(clock::now().0 - since.0), settings, observer);
    combine(stored, own_accounted(since, observer), inventory, observer)
}

/// The caller's stored runs that ended since then, and nothing from accounting.
pub(super) fn stored_since(since: UnixTime, settings: &Settings, observer: &'static dyn Observer) -> Catalog {
    let (stored, inventory) = stored_after(since, settings, observer);
    let mut catalog = Catalog::new(stored, Vec::new(), observer);
    catalog.inventory = inventory;
    catalog
}

fn stored_after(
    since: UnixTime,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> (Option<Stored>, Inventory) {
    stored_here(
        |index, is_here| index.rows(|row| row.ended_at() >= since && is_here(row)),
        settings,
        observer,
    )
}

/// Runs `read` on another thread, and gives `take` each batch that is put into the [`Runs`] which that has made.
pub fn in_batches(
    read: impl FnOnce(&dyn Fn() -> Runs) -> Result<()> + Send,
    take: impl FnMut(Vec<AccountedRun>),
) -> Result<()> {
    let (sender, batches) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let reading = scope.spawn(move || read(&|| Runs::passing_on_to(sender.clone())));
        batches.into_iter().for_each(take);
        reading.join().map_err(|_| anyhow!("the runs could not be read"))?
    })
}

/// Gives `take` batches of what accounting has of the caller's jobs, or with `of_all` of everyone's.
pub fn accounted_in_batches(
    since: Seconds,
    of_all: bool,
    observer: &dyn Observer,
    mut take: impl FnMut(Vec<AccountedRun>),
) -> Result<()> {
    let users = if of_all { "--allusers".into() } else { own_jobs() };
    let mut warnings = Ok(Vec::new());
    let ask_at_once = |runs: &dyn Fn() -> Runs| {
        let selection = of_period(users.clone(), since);
        let found = sacct::query_into(runs(), &selection, SEARCH_WAIT, observer.asking_accounting());
        warnings = found.map(|runs| runs.warnings);
        Ok(())
    };
    in_batches(ask_at_once, &mut take)?;
    if warnings.as_ref().is_err_and(sacct::is_too_wide) {
        warnings =
            sacct::distinct_in_slices(&users, until_now(since), &mut observer.asking_accounting(), &mut take);
    }
    for warning in
        warnings.map_err(|error| anyhow!("accounting cannot be read: {}", sacct::reason(&error)))?
    {
        observer.warn(&format!("sacct: {warning}"));
    }
    Ok(())
}

pub(super) fn own_accounted(since: Seconds, observer: &dyn Observer) -> io::Result<Runs> {
    own_accounted_with(None, since, observer)
}

/// One user's jobs are few enough for one query, unless the site limits how long a period may be asked for.
fn own_accounted_with(option: Option<&str>, since: Seconds, observer: &dyn Observer) -> io::Result<Runs> {
    let mut selection = of_period(own_jobs(), since);
    selection.extend(option.map(String::from));
    match sacct::query(&selection, SEARCH_WAIT, observer.asking_accounting()) {
        Err(error) if sacct::is_too_wide(&error) => {
            let mut found = Runs::default();
            let watch = &mut observer.asking_accounting();
            found.warnings = sacct::distinct_in_slices(&own_jobs(), until_now(since), watch, &mut |runs| {
                found.runs.extend(runs)
            })?;
            Ok(found)
        }
        found => found,
    }
}

fn unaccounted(error: &io::Error) -> anyhow::Error {
    anyhow!("there is no stored record, and accounting cannot be read: {}", sacct::reason(error))
}

pub(super) fn combine(
    stored: Option<Stored>,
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
        Err(error) if stored.as_ref().is_none_or(|stored| stored.rows.is_empty()) => {
            return Err(unaccounted(&error));
        }
        Err(error) => {
            warn_of_unaccounted(&error, observer);
            Vec::new()
        }
    };
    let mut catalog = Catalog::new(stored, runs, observer);
    catalog.inventory = inventory;
    catalog.own_scripts = Account::current().map(|account| OwnScripts::of(account.name));
    Ok(catalog)
}

pub fn own_store(settings: &Settings) -> Option<Store> {
    Store::of(&Account::current()?, &settings.store)
}

pub fn own_inventory() -> Inventory {
    cached_inventory(Deadline::after(INVENTORY_TIME))
}

/// Returns the cluster's inventory, from the caller's own copy while that is fresh.
pub fn cached_inventory(deadline: Deadline) -> Inventory {
    let account = Account::current();
    inventory::cached(
        inventory_file().as_deref(),
        account.as_ref().map(|account| account.name.as_str()),
        deadline,
    )
}

/// Returns the caller's copy of the inventory however old it is, and asks nobody.
pub fn kept_inventory() -> Option<Inventory> {
    inventory::kept(&inventory_file()?)
}

fn inventory_file() -> Option<PathBuf> {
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
    directory.map(|directory| directory.join(name))
}

/// Returns the stored runs that `find` picks, and the inventory. `find` is also given a test for this cluster's runs,
/// which on a host that cannot tell its cluster passes those of every cluster that shares the store.
pub(super) fn stored_here(
    find: impl Fn(&Index, &dyn Fn(&Row) -> bool) -> io::Result<Vec<Row>>,
    settings: &Settings,
    observer: &'static dyn Observer,
) -> (Option<Stored>, Inventory) {
    let inventory = own_inventory();
    let is_here =
        Row::is_of_cluster(inventory.site.cluster.clone().or_else(settings::cluster_name).as_deref());
    let read = |store: Store| {
        let found = store.with_index(u64::MAX, |index| find(index, &is_here));
        found.inspect_err(|error| observer.warn(&format!("{}: {error}", store.directory().display()))).ok()
    };
    let stored = own_store(settings).and_then(read).map(|(index, rows)| {
        if !HAS_WARNED.swap(true, Ordering::Relaxed) {
            index.warnings().iter().for_each(|warning| observer.warn(warning));
        }
        index.save_if_due();
        Stored { index, rows }
    });
    (stored, inventory)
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
