//! Where a job's end leaves its results. Each place is a sink, and the failure of one does not stop the next.

mod as_user;
mod client;
mod comment;
mod history;
mod job_file;
mod staff;
mod store;

use std::os::fd::BorrowedFd;

use anyhow::Result;

use super::Libslurm;
use super::ending_job::EndingJob;
use super::hold::NodeHold;
use super::local::Local;
use super::schedule::Schedule;
use crate::advice::Assessment;
use crate::model::{Event, Failure, Inventory, Run};
use crate::node::health;
use crate::settings::Settings;
use crate::sys::clock::Deadline;

pub use comment::Comment;
use history::Recalled;

pub struct Context<'a> {
    pub slurm: &'static dyn Libslurm,
    pub ending: &'a EndingJob,
    pub settings: &'a Settings,
    pub schedule: Schedule,
    pub local: &'a Local,
    pub inventory: &'a Inventory,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// It is written before Slurm goes on, with whatever figures have come by then, and is tried only once.
    BeforeRelease,
    /// It waits for late figures, and is tried again if its writer is killed.
    WhenComplete,
}

#[derive(Clone, Copy)]
pub enum Writer {
    /// It runs after the node is released, and bounds its own waits.
    Root,
    /// A child that has become the job's user. The node is held for it until `hold`, and it is killed at `limit`.
    User { hold: Deadline, limit: Deadline },
}

/// The job's components with their advice, and the earlier runs that it rests on.
pub struct Results<'a> {
    pub parts: &'a [Assessment],
    pub history: &'a Recalled,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Written,
    /// There was nothing to write, or no place that wants it.
    Skipped,
    Failed,
}

pub trait Sink {
    /// What the log says if it fails.
    fn loss(&self) -> &'static str;

    /// What its failure is counted as.
    fn failure(&self) -> Failure;

    fn stage(&self) -> Stage;

    /// It is asked when the sink's turn comes.
    fn writer(&self, context: &Context<'_>) -> Writer;

    /// A descriptor that the user's process needs for it.
    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        None
    }

    fn write(&self, context: &Context<'_>, results: &Results<'_>) -> Result<Outcome>;

    /// Does the upkeep that nothing needs to wait for, after a `write` in the same process.
    fn tidy(&self) -> Result<()> {
        Ok(())
    }
}

/// Returns this job's sinks in the order of writing, except that root's are all written last.
pub fn for_job(context: &Context<'_>) -> Vec<Box<dyn Sink>> {
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if context.local.has_batch_step() {
        sinks.push(Box::new(job_file::JobFile));
    }
    // A home that hangs must not cost the staff their copy of the advice.
    sinks.extend(staff::sinks(context));
    if context.settings.store.directory.is_some() {
        sinks.push(Box::new(store::UserStore::default()));
        if !context.local.has_batch_step() {
            sinks.push(Box::new(client::Client));
        }
    }
    if context.settings.admin_comment {
        sinks.push(Box::new(comment::AdminComment));
    }
    sinks
}

pub fn write(sinks: &[Box<dyn Sink>], context: &Context<'_>, jobs: &mut Vec<Run>, hold: &mut NodeHold) {
    let (roots, users): (Vec<&dyn Sink>, Vec<&dyn Sink>) =
        sinks.iter().map(AsRef::as_ref).partition(|sink| matches!(sink.writer(context), Writer::Root));
    as_user::write(&users, context, jobs, hold);
    if !roots.is_empty() {
        hold.release();
        let history = Recalled::nothing();
        let parts = history.assess(jobs.clone(), context);
        for sink in roots {
            count(sink, write_one(sink, context, &Results { parts: &parts, history: &history }));
        }
    }
}

fn write_one(sink: &dyn Sink, context: &Context<'_>, results: &Results<'_>) -> Outcome {
    sink.write(context, results).unwrap_or_else(|error| {
        log_loss(sink, &error);
        Outcome::Failed
    })
}

fn count(sink: &dyn Sink, outcome: Outcome) {
    match outcome {
        Outcome::Written if sink.failure() == Failure::Summary => health::count(Event::SummaryWritten),
        Outcome::Failed => health::count(Event::Failed(sink.failure())),
        Outcome::Written | Outcome::Skipped => {}
    }
}

/// A cause can hold a user's words, which must stay on their line.
fn log_loss(sink: &dyn Sink, cause: &anyhow::Error) {
    eprintln!("{}", format!("{}: {cause:#}", sink.loss()).replace(char::is_control, " "));
}
