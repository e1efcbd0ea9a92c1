//! Writes sinks from a child that has become the job's user for good. The worker stays root, and so outlives a file
//! system that hangs, and a site's Epilog that kills all of the user's processes.

use std::io::{self, PipeWriter, Read, Write};
use std::mem;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};

use super::history::Recalled;
use super::{Context, Outcome, Results, Sink, Stage, Writer, count, log_loss, write_one};
use crate::model::{Event, Failure, Identity, Run};
use crate::node::epilog::hold::NodeHold;
use crate::node::epilog::script;
use crate::node::health;
use crate::sys::clock::Deadline;
use crate::sys::fork::Forked;
use crate::sys::self_limits;

const MAX_TRIES: u32 = 3;
/// An Epilog that has just killed the user's processes may be about to do so again.
const PAUSE_AFTER_KILL: Duration = Duration::from_secs(1);
const TIDY_TIME: Duration = Duration::from_secs(90);

/// Why the child did not get past a sink.
enum Stop {
    TimedOut,
    Died(anyhow::Error),
}

pub fn write(mut sinks: &[&dyn Sink], context: &Context<'_>, jobs: &mut Vec<Run>, hold: &mut NodeHold) {
    let mut tries = 1;
    while !sinks.is_empty() {
        let Err(stop) = try_in_one_child(&mut sinks, context, jobs, hold) else { return };
        match stop {
            Stop::Died(_) if sinks[0].stage() == Stage::WhenComplete && tries < MAX_TRIES => {
                hold.release();
                std::thread::sleep(PAUSE_AFTER_KILL);
                tries += 1;
                continue;
            }
            Stop::Died(cause) => log_loss(sinks[0], &cause),
            Stop::TimedOut => log_loss(sinks[0], &anyhow!("its file system did not answer in time")),
        }
        count(sinks[0], Outcome::Failed);
        sinks = &sinks[1..];
    }
}

/// Takes each sink off `sinks` as the child gets past it.
fn try_in_one_child(
    sinks: &mut &[&dyn Sink],
    context: &Context<'_>,
    jobs: &mut Vec<Run>,
    hold: &mut NodeHold,
) -> Result<(), Stop> {
    let stderr = io::stderr();
    let sockets = [&context.local.output, &context.local.script].into_iter().flatten().map(AsFd::as_fd);
    let kept: Vec<_> =
        sockets.chain(sinks.iter().filter_map(|&sink| sink.descriptor())).chain([stderr.as_fd()]).collect();
    let child = Forked::start(c"rightsize-write", &kept, |progress| {
        // This is the child's own copy of the runs.
        if let Err(error) = in_child(sinks, context, mem::take(jobs), progress) {
            eprintln!("{error:#}");
            let _ = progress.write_all(&[Outcome::Failed as u8]);
        }
    });
    let mut child = child.map_err(|error| Stop::Died(error.into()))?;

    while let [sink, rest @ ..] = *sinks {
        if let Writer::User { hold: held_until, limit } = sink.writer(context) {
            if held_until.until_readable(&child.output).is_err() {
                hold.release();
            }
            if limit.until_readable(&child.output).is_err() {
                child.kill();
                return Err(Stop::TimedOut);
            }
        }
        let mut told = [0];
        if child.output.read_exact(&mut told).is_err() {
            let status = child.status().unwrap_or_default();
            return Err(Stop::Died(anyhow!("its writer ended with {status}")));
        }
        let outcome = [Outcome::Written, Outcome::Skipped].into_iter().find(|&known| known as u8 == told[0]);
        count(*sink, outcome.unwrap_or(Outcome::Failed));
        *sinks = rest;
    }
    hold.release();
    match child.result(1, Deadline::after(TIDY_TIME)) {
        Ok(failures) if failures.is_empty() => {}
        Ok(_) => health::count(Event::Failed(Failure::Upkeep)),
        Err(_) => {
            child.kill();
            health::report(Failure::Upkeep, "the store's upkeep was not done in time");
        }
    }
    Ok(())
}

/// Writes each sink's outcome to `progress`, as a byte.
fn in_child(
    sinks: &[&dyn Sink],
    context: &Context<'_>,
    mut jobs: Vec<Run>,
    progress: &mut PipeWriter,
) -> Result<()> {
    let ending = context.ending;
    let owner = context.local.origin.as_ref().map(|origin| origin.owner.clone());
    owner
        .filter(|owner| owner.uid == ending.uid)
        .unwrap_or_else(|| Identity::look_up(ending.uid, ending.gid))
        .become_irrevocably()
        .context("cannot become the job's user")?;
    self_limits::die_with_parent();

    if let Some(waiting) = &context.local.script {
        let deadline =
            if context.schedule.end.has_passed() { context.schedule.late } else { context.schedule.script };
        script::attach(waiting, &mut jobs, deadline.max(Deadline::after(script::LEAST_TIME)));
    }
    jobs.iter_mut().for_each(Run::check_coverage);
    let recalled = Recalled::of(&jobs, context);
    let parts = recalled.assess(jobs, context);
    for sink in sinks {
        let outcome = write_one(*sink, context, &Results { parts: &parts, history: &recalled });
        progress.write_all(&[outcome as u8])?;
    }
    let tidied = sinks.iter().try_for_each(|sink| sink.tidy());
    if sinks.iter().any(|sink| sink.stage() == Stage::WhenComplete) {
        recalled.tidy(&parts, context)?;
    }
    tidied
}
