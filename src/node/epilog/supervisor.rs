//! The first process of a job's end on a node. It starts the worker, logs what that says, notices if it dies, and
//! clears away the job's directory. It calls nothing that can crash or hang, so those things are always done.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::ending_job::EndingJob;
use super::schedule::Schedule;
use super::{Libslurm, work};
use crate::model::{Event, Failure};
use crate::node::{EPILOG, JobDirectory, RELEASE_LINE, health, log, site_settings, textfile};
use crate::settings::Settings;
use crate::sys::capabilities::{self, Capabilities};
use crate::sys::clock::{Deadline, Timed, WaitLimit};
use crate::sys::fork::Forked;
use crate::sys::self_limits;

/// To become the job's user and end what runs as that user, and to write in a `prometheus_dir` of the exporter's.
const NEEDED: Capabilities = Capabilities::SETUID
    .union(Capabilities::SETGID)
    .union(Capabilities::KILL)
    .union(Capabilities::DAC_OVERRIDE);
/// After the last report, for the stores, their pruning and the comment together.
const OUTPUTS_TIME: Duration = Duration::from_secs(300);
const METRICS_TIME: Duration = Duration::from_secs(5);

/// The plugin's hook, which holds the node and copies our standard error to slurmd's log until it is let go.
struct Hook {
    job: u32,
    is_waiting: bool,
}

impl Hook {
    fn log(&mut self, cause: &str) {
        // The write fails once the hook has given up on us.
        self.is_waiting = self.is_waiting && io::stderr().write_all(format!("{cause}\n").as_bytes()).is_ok();
        if !self.is_waiting {
            log::counted_failure(self.job, cause);
        }
    }

    fn fail(&mut self, failure: Failure, cause: &str) {
        health::count(Event::Failed(failure));
        self.log(cause);
    }

    fn let_go(&mut self) {
        if std::mem::take(&mut self.is_waiting) {
            let _ = writeln!(io::stderr(), "{RELEASE_LINE}");
            let _ = File::open("/dev/null").map(rustix::stdio::dup2_stderr);
        }
    }
}

pub fn run(slurm: &'static dyn Libslurm, plugstack: &[String]) -> Result<()> {
    self_limits::drop_inherited_limits();
    capabilities::keep_only(NEEDED).context("cannot give up capabilities")?;
    let ending = EndingJob::from_environment()?;
    let mut hook = Hook { job: ending.job, is_waiting: true };
    let (settings, problems) = site_settings::load(plugstack);
    for problem in problems {
        hook.fail(Failure::Settings, &problem);
    }
    if let Err(error) = supervise(slurm, &ending, &settings, &mut hook) {
        hook.fail(Failure::Epilogue, &format!("{error:#}"));
    }
    hook.let_go();
    if let Some(directory) = settings.prometheus_dir {
        // The worker has already told of a folder that cannot be used.
        Deadline::after(METRICS_TIME).run(move || textfile::renew_counters(&directory, &ending.node));
    }
    Ok(())
}

fn supervise(
    slurm: &'static dyn Libslurm,
    ending: &EndingJob,
    settings: &Settings,
    hook: &mut Hook,
) -> Result<()> {
    let directory = JobDirectory::of(ending.job);
    let has_steps = directory.is_in_use();
    if !has_steps && !settings.covers(ending.partition.as_deref()) {
        return Ok(());
    }
    let schedule = Schedule::within(settings.deadline);
    if ending.delay > schedule.late.left() && directory.has_sampler() {
        bail!("{EPILOG} started so late that the job's sampler may be a later run's");
    }
    directory.create().context("cannot make the job's directory")?;
    // Where two epilogues come at once, the second leaves everything to the first.
    let Some(lock) = directory.lock_as_epilogue() else { return Ok(()) };

    let worker = Forked::start(c"rightsize-end", &[], |failures| {
        self_limits::die_with_parent();
        let _ = rustix::stdio::dup2_stderr(&*failures);
        work::run(slurm, ending, settings, schedule, has_steps);
    });
    let mut lock = Some(lock);
    let mut listener = None;
    let outcome = worker.map_err(Into::into).and_then(|worker| {
        follow(worker, schedule, |line| {
            if line != RELEASE_LINE {
                hook.log(line);
            } else if let Some(lock) = lock.take() {
                directory.kill_sampler();
                listener = directory.remove_all_but_listener();
                drop(lock);
                hook.let_go();
            }
        })
    });
    if lock.is_some() {
        directory.kill_sampler();
        directory.remove();
    } else if let Some(listener) = listener {
        directory.remove_listener(listener);
    }
    outcome.with_context(|| format!("{EPILOG} did not finish"))
}

/// Passes on each line that the worker writes until it ends, and fails unless it ends well.
fn follow(worker: Forked, schedule: Schedule, mut each: impl FnMut(&str)) -> Result<()> {
    let limit = WaitLimit::Until(schedule.late.later_by(OUTPUTS_TIME));
    let mut lines = BufReader::new(Timed(&worker.output, limit)).split(b'\n');
    let followed = lines.try_for_each(|line| line.map(|line| each(&String::from_utf8_lossy(&line))));
    if let Err(error) = followed {
        worker.kill();
        return Err(error.into());
    }
    match worker.status() {
        Some(status) if !status.success() => bail!("its worker died with {status}"),
        _ => Ok(()),
    }
}
