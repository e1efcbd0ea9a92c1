//! Looks into running jobs, as `watch` does, to see which of their GPUs are idle.

use anyhow::Context;

use super::live::Feed;
use crate::model::{JobState, QueuedJob, Seconds};
use crate::render::Running;
use crate::render::fleet::idle_now::Sighting;
use crate::settings::Settings;
use crate::sys::parallel;

/// Each look starts a step, so the controller gets no more than this many at once.
const LOOKS_AT_ONCE: usize = 16;
/// A shorter pause is only part of a program's work.
const SHORTEST_IDLE: Seconds = Seconds(60.0);

/// Looks into those of `jobs` that are running and have GPUs, up to `most` of them.
pub fn of_gpu_jobs(jobs: &[QueuedJob], most: usize, settings: &Settings) -> Vec<Sighting> {
    let is_wanted = |queued: &&QueuedJob| queued.has_gpus && queued.job.state == JobState::Running;
    let wanted: Vec<&QueuedJob> = jobs.iter().filter(is_wanted).take(most).collect();
    parallel::waiting_on(LOOKS_AT_ONCE, &wanted, |queued| look_into(queued, settings))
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
