//! `rightsize cluster --now`: looks into each running job that has GPUs, as `watch` does.

use anyhow::{Context, Result};

use crate::cli::arguments::{Choice, TableFormat};
use crate::cli::live::{self, Feed};
use crate::cli::output::Output;
use crate::history::fleet::Period;
use crate::model::{JobState, QueuedJob, Seconds};
use crate::render::Running;
use crate::render::fleet::idle_now::{self, Sighting};
use crate::settings::Settings;
use crate::sys::parallel;

/// Each look starts a step, so the controller gets no more than this many at once.
const LOOKS_AT_ONCE: usize = 16;
/// A shorter pause is only part of a program's work.
const SHORTEST_IDLE: Seconds = Seconds(60.0);

pub fn run(choice: &Choice, format: TableFormat, settings: &Settings, out: &mut Output) -> Result<()> {
    let scope = choice.scope(Period::default());
    let is_root = rustix::process::geteuid().is_root();
    let mut jobs = if is_root { live::running_jobs() } else { live::own_jobs() }?;
    jobs.retain(|QueuedJob { job, has_gpus, .. }| {
        let names = &job.submission;
        *has_gpus
            && job.state == JobState::Running
            && scope.has(names.user.as_deref(), names.account.as_deref(), names.partition.as_deref())
    });
    let mut sightings = parallel::waiting_on(LOOKS_AT_ONCE, &jobs, |job| look_into(job, settings));
    sightings.sort_by(|a, b| b.idle_gpu_time().0.total_cmp(&a.idle_gpu_time().0));
    let whose = if is_root { "Running jobs" } else { "Only root sees other users' jobs here. Yours" };
    match format {
        TableFormat::Text => out.styled(&idle_now::text(&sightings, whose)),
        TableFormat::Csv => out.plain(idle_now::csv(&sightings)?),
        TableFormat::Json => out.plain(format!("{}\n", idle_now::json(&sightings))),
    }?;
    Ok(())
}

fn look_into(queued: &QueuedJob, settings: &Settings) -> Sighting {
    let seen = Feed::start(vec![queued.clone()])
        .and_then(|feed| feed.parts(&settings.policy).pop().context("no figures came"));
    let Running { so_far, moments } = match seen {
        Ok(running) => running,
        Err(error) => {
            let gpus = queued.job.allocation.gpus.unwrap_or(1);
            let failure = Some(format!("{error:#}"));
            return Sighting {
                job: queued.job.clone(),
                gpus,
                idle: Vec::new(),
                unmeasured: gpus,
                busy_cores: None,
                failure,
            };
        }
    };
    let job = so_far.job;
    // In a young job, a GPU is idle if it has been so for most of the run.
    let shortest = SHORTEST_IDLE
        .min(settings.idle_warning.unwrap_or(SHORTEST_IDLE))
        .min(job.elapsed / 2.0)
        .max(Seconds(1.0));
    let measured: Vec<Seconds> =
        moments.iter().flatten().flat_map(|now| &now.gpus).filter_map(|gpu| gpu.idle_for).collect();
    let gpus = job.allocation.gpus.unwrap_or(1).max(job.gpus().count() as u32);
    Sighting {
        gpus,
        unmeasured: gpus.saturating_sub(measured.len() as u32),
        idle: measured.into_iter().filter(|&idle| idle >= shortest).collect(),
        busy_cores: moments.iter().map(|now| now.as_ref()?.cores).sum(),
        failure: None,
        job,
    }
}
