//! `rightsize cluster`: what all the jobs that the caller may see held, used and could free.

mod now;
pub mod reading;

use std::borrow::Cow;
use std::io::{self, Write};

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;

use super::arguments::{Cluster, TableFormat};
use super::output::{Output, write_page};
use crate::format::row_v1::RowForm;
use crate::history::fleet::Fleet;
use crate::model::{RunRow, Seconds};
use crate::render::fleet::{self, FleetReport};
use crate::render::{html, text_cell};
use crate::settings::Settings;
use reading::Reading;

pub const WEEK: Seconds = Seconds(7.0 * 86_400.0);
/// Without `--jobs`, a line names this many of its jobs.
const JOBS_NAMED: usize = 3;

pub fn run(options: &Cluster, settings: &Settings, out: &mut Output) -> Result<()> {
    let format = if options.common.json { TableFormat::Json } else { options.format };
    if options.now {
        return now::run(&options.choice, format, settings, out);
    }
    let reading = Reading::of(&options.choice, WEEK, settings)?;
    if options.export {
        return export(&reading, format, out);
    }
    let jobs_kept = options.jobs.map_or(JOBS_NAMED, usize::from);
    let mut fleet = Fleet::new(options.by.into(), reading.scope.period, jobs_kept, TimeZone::system());
    reading.each_row(&mut |row| fleet.add(row))?;
    ensure!(
        fleet.total.jobs > 0 || format == TableFormat::Json,
        "no {}job that you may see ran in that time; --since looks further back",
        if reading.has_filter() { "such " } else { "" }
    );
    let report = FleetReport {
        advice: fleet.follow_advice(),
        fleet,
        source: reading.source(),
        period: reading.period_in_words,
        shows_jobs: options.jobs.is_some(),
    };
    if let Some(path) = &options.common.html {
        return write_page(path, &html::fleet(&report), out);
    }
    match format {
        TableFormat::Text => out.styled(&fleet::text(&report)),
        TableFormat::Csv => out.plain(fleet::csv(&report)?),
        TableFormat::Json => fleet::write_json(&report, out.stream()),
    }?;
    Ok(())
}

/// Prints each run's flat row as it is read, as JSON Lines or as CSV.
fn export(reading: &Reading<'_>, format: TableFormat, out: &mut Output) -> Result<()> {
    let mut outcome = Ok(());
    let mut for_each_row = |write: &mut dyn FnMut(&RunRow<'_>, f64) -> io::Result<()>| {
        reading.each_row(&mut |row| {
            if let Some(hours) = reading.scope.period.hours_of(row).filter(|_| outcome.is_ok()) {
                outcome = write(row, hours);
            }
        })
    };
    if format == TableFormat::Csv {
        let mut table = csv::Writer::from_writer(out.stream());
        let as_cell: fn(&str) -> Cow<'_, str> = |text| text_cell(text).into();
        for_each_row(&mut |row, hours| {
            table.serialize(RowForm::of(row, as_cell).with_hours(hours)).map_err(plain_error)
        })?;
        table.flush()?;
    } else {
        for_each_row(&mut |row, hours| {
            serde_json::to_writer(out.stream(), &RowForm::of(row, |text| text.into()).with_hours(hours))?;
            out.stream().write_all(b"\n")
        })?;
    }
    Ok(outcome?)
}

/// A pipe that has been closed must stay recognisable.
fn plain_error(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
