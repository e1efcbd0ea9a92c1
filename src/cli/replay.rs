//! `rightsize replay`: what the advice would have freed on past jobs, and how many it would have killed.

use anyhow::{Result, ensure};

use super::arguments::{self, TableFormat};
use super::output::{Output, warn};
use super::progress::{self, Terminal};
use crate::history::replay::{Past, Replay};
use crate::history::sources;
use crate::model::Inventory;
use crate::render::replay;
use crate::settings::Settings;
use crate::slurm::sacct::{AccountedRun, Runs};
use crate::words::count;

pub fn run(options: &arguments::Replay, settings: &Settings, out: &mut Output) -> Result<()> {
    let inventory =
        if options.past.sacct.is_some() { Inventory::default() } else { sources::own_inventory() };
    let past = read(options, &inventory)?;
    ensure!(
        !past.runs.is_empty() || past.untimed == 0,
        "no run has a start and a length: a replay needs sacct's columns Start and Elapsed, and should have Submit"
    );
    ensure!(
        !past.runs.is_empty(),
        "there is no run to replay{}",
        if options.past.sacct.is_some() { "" } else { "; try --since or --allusers" }
    );
    if past.untimed > 0 {
        warn(format_args!("{} without a start or a length left out", count(past.untimed, "run")));
    }
    if !past.has_submit_times {
        warn("there is no Submit column, so each run is sized at its start");
    }
    let result = Replay::of(past, &inventory, &settings.policy);
    match if options.json { TableFormat::Json } else { options.format } {
        TableFormat::Text => out.styled(&replay::text(&result)),
        TableFormat::Json => out.plain(format!("{}\n", replay::json(&result))),
        TableFormat::Csv => {
            out.plain(replay::CSV_HEADER)?;
            result
                .runs
                .iter()
                .zip(&result.sized)
                .try_for_each(|(run, &sizing)| out.plain(replay::csv_row(run, sizing)))
        }
    }?;
    Ok(())
}

/// Accounting's rows are boiled down as they come, so that they are never all held.
fn read(options: &arguments::Replay, inventory: &Inventory) -> Result<Past> {
    let mut past = Past::default();
    let add = |batch: Vec<AccountedRun>| batch.iter().for_each(|run| past.add(run, inventory));
    if let Some(path) = &options.past.sacct {
        let read_into = |runs: &dyn Fn() -> Runs| {
            sources::read_saved(progress::open(path)?, options.past.columns.of(path), runs(), &Terminal)
                .map(drop)
        };
        sources::in_batches(read_into, add)?;
    } else {
        let of_all = options.allusers || rustix::process::getuid().is_root();
        sources::accounted_in_batches(options.past.since.age(), of_all, &Terminal, add)?;
    }
    Ok(past)
}
