//! `rightsize cluster --now`: looks into each running job that has GPUs, as `watch` does.

use anyhow::Result;

use crate::cli::arguments::{Choice, TableFormat};
use crate::cli::output::Output;
use crate::cli::{live, sighting};
use crate::history::fleet::Period;
use crate::model::QueuedJob;
use crate::render::fleet::idle_now;
use crate::settings::Settings;

pub fn run(choice: &Choice, format: TableFormat, settings: &Settings, out: &mut Output) -> Result<()> {
    let scope = choice.scope(Period::default());
    let is_root = rustix::process::geteuid().is_root();
    let mut jobs = if is_root { live::running_jobs() } else { live::own_jobs() }?;
    jobs.retain(|QueuedJob { job, .. }| {
        let names = &job.submission;
        scope.has(names.user.as_deref(), names.account.as_deref(), names.partition.as_deref())
    });
    let mut sightings = sighting::of_gpu_jobs(&jobs, usize::MAX, settings);
    sightings.sort_by(|a, b| b.idle_gpu_time().0.total_cmp(&a.idle_gpu_time().0));
    let whose = if is_root { "Running jobs" } else { "Only root sees other users' jobs here. Yours" };
    match format {
        TableFormat::Text => out.styled(&idle_now::text(&sightings, whose)),
        TableFormat::Csv => out.plain(idle_now::csv(&sightings)?),
        TableFormat::Json => out.plain(format!("{}\n", idle_now::json(&sightings))),
    }?;
    Ok(())
}
