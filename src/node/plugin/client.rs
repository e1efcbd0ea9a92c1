//! The plugin in `srun` and `salloc`. One that owns its allocation has no output file, so it prints the
//! summary as it exits. The epilogue is still running then; the summary reaches us through the store.
#![forbid(unsafe_code)]

use std::env;
use std::io::{self, Write};
use std::time::Duration;

use super::ffi::{self, Context, Spank};
use super::options::Options;
use crate::history::store::Store;
use crate::model::{Seconds, UnixTime};
use crate::render;
use crate::settings::{Destination, Settings};
use crate::sys::clock::{self, Deadline};
use crate::sys::identity::Account;

const WAIT: Duration = Duration::from_secs(1);

pub struct Client {
    /// The job that the command was started in.
    outer_job: Option<u32>,
    own_job: Option<u32>,
    /// The job began no earlier.
    since: UnixTime,
}

fn number<T: std::str::FromStr>(variable: &str) -> Option<T> {
    env::var(variable).ok()?.parse().ok()
}

impl Client {
    pub fn new() -> Self {
        Self {
            outer_job: number("SLURM_JOB_ID").or_else(|| number("SLURM_JOBID")),
            own_job: None,
            since: clock::now(),
        }
    }

    /// `srun` learns its job only here; for a heterogeneous job, once for each component.
    pub fn step_allocated(&mut self, spank: &Spank) {
        let own_words = env::args_os().len().saturating_sub(spank.command_length());
        let joins_a_job =
            env::args_os().take(own_words).any(|word| word.as_encoded_bytes().starts_with(b"--jobi"));
        if self.outer_job.is_none() && self.own_job.is_none() && !joins_a_job {
            self.own_job = spank.job_id();
            self.since = clock::now();
        }
    }

    pub fn exit(self, spank: &Spank, options: &Options) {
        // `salloc` puts its job into its own environment; `sbatch` does not.
        let allocated = || number("SLURM_JOB_ID").filter(|&job| Some(job) != self.outer_job);
        let Some(job) = (if ffi::context() == Context::Allocator { allocated() } else { self.own_job })
        else {
            return;
        };
        // The settings and the store are read on threads, since either can hang. The process is about to exit.
        let deadline = Deadline::after(WAIT);
        let arguments = spank.arguments.clone();
        let Some((settings, _)) = deadline.run(move || Settings::load(&arguments)) else { return };
        let destination = match (options.destination, settings.output) {
            (Some(Destination::Off), _) | (None, Destination::Off) => return,
            (chosen, _) => chosen.unwrap_or(Destination::Stderr),
        };
        let is_wanted = |elapsed: Seconds| options.any_given() || elapsed >= settings.policy.min_runtime;
        let started = number("SLURM_JOB_START_TIME").map(UnixTime).filter(|&start| start > self.since);
        if !is_wanted(clock::now().since(started.unwrap_or(self.since)))
            || !settings.covers(env::var("SLURM_JOB_PARTITION").ok().as_deref())
        {
            return;
        }

        let store = settings.store.clone();
        let record = deadline.run(move || {
            let store = Store::of(&Account::current()?, &store)?;
            let cluster = env::var("SLURM_CLUSTER_NAME").ok().or_else(ffi::cluster_name);
            store.collect(job, cluster.as_deref(), self.since, deadline).ok()?
        });
        let record =
            record.flatten().filter(|record| record.parts.iter().any(|part| is_wanted(part.run.elapsed)));
        if let Some(summary) = record.and_then(|record| record.summary) {
            let summary: String = summary.lines().map(|line| render::clean(line) + "\n").collect();
            let _ = if destination == Destination::Stdout {
                io::stdout().write_all(summary.as_bytes()).and_then(|()| io::stdout().flush())
            } else {
                io::stderr().write_all(summary.as_bytes())
            };
        }
    }
}
