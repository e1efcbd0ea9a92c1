//! `rightsize compare`: two jobs side by side.

use anyhow::{Result, ensure};

use super::arguments::Compare;
use super::job_names::{self, WrongCall};
use super::output::Output;
use super::progress::{Terminal, saved_runs};
use crate::history::entry::Entry;
use crate::history::selection::{ensure_known, select};
use crate::history::sources;
use crate::render::side_by_side;
use crate::settings::Settings;

pub fn run(options: &Compare, settings: &Settings, out: &mut Output) -> Result<()> {
    let saved = options.sacct.as_deref().map(|path| saved_runs(options.columns.of(path))).transpose()?;
    let selectors =
        job_names::resolve_all(&options.job_option.after(&options.jobs), saved.as_ref(), settings)?;
    ensure!(
        selectors.len() == 2,
        WrongCall("compare takes two different jobs, as in: rightsize compare 123 124".into())
    );
    let catalog = saved.map_or_else(|| sources::named(&selectors, true, settings, &Terminal), Ok)?;
    let (chosen, unknown) = select(&catalog.entries(), &selectors);
    ensure_known(&unknown, options.sacct.as_deref())?;
    let [first, second] = [last_run(&chosen[0])?, last_run(&chosen[1])?].map(|entry| catalog.job(entry));
    Ok(out.styled(&side_by_side::text([&first, &second]))?)
}

/// A job that was requeued has several runs.
fn last_run<'a>(runs: &[Entry<'a>]) -> Result<Entry<'a>> {
    let (first, last) = (runs[0], runs[runs.len() - 1]);
    ensure!(
        runs.iter().all(|run| run.id() == last.id()),
        "job {} has several tasks or components: name one, such as {}",
        first.id().submitted(),
        first.id()
    );
    ensure!(last.has_started(), "job {} has not run", last.id());
    Ok(last)
}
