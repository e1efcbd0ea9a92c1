//! The worker: it collects this node's figures, finds the node's role, and plays it.
//!
//! Each line that it writes to standard error is a failure, which its supervisor logs.

use std::time::Duration;

use super::Libslurm;
use super::controller::Query;
use super::ending_job::EndingJob;
use super::exchange::Exchange;
use super::hold::NodeHold;
use super::lead::Lead;
use super::local::Local;
use super::role::Role;
use super::schedule::Schedule;
use crate::model::{Failure, NodeReport};
use crate::node::{JobDirectory, health, textfile};
use crate::settings::Settings;
use crate::sys::clock::Deadline;

const SWEEP_TIME: Duration = Duration::from_secs(5);

pub fn run(
    slurm: &'static dyn Libslurm,
    ending: &EndingJob,
    settings: &Settings,
    schedule: Schedule,
    has_steps: bool,
) {
    let directory = JobDirectory::of(ending.job);
    let is_covered = settings.covers(ending.partition.as_deref());
    let saved = directory.origin();
    // Most jobs' lead knows that it is, and can ask the controller while the sampler hands over.
    let is_first = ending.nodes.as_ref().is_some_and(|nodes| nodes.first() == Some(&ending.node));
    let is_lead = is_covered && is_first && saved.as_ref().is_some_and(|origin| origin.batch);
    let query = is_lead.then(|| Query::start(slurm, ending.job, settings.deadline));
    let mut local = if has_steps {
        Local::collect(&directory, saved, schedule.sampler)
    } else {
        Local::without_sampler(NodeReport::NoStep, None)
    };
    let mut hold = NodeHold::new(local.sampler.take(), schedule.clean_up);

    if is_covered {
        let mut lead = Lead::prepare(slurm, ending, settings, schedule, &local);
        let mut exchange = Exchange::new(slurm, ending, schedule, &mut local, query);
        match exchange.find_role() {
            Role::Member => exchange.pass_up(&mut hold),
            Role::Relay { job, node } => exchange.relay_to(job, &node, &mut hold),
            Role::Lead => lead.run(exchange, &local, &mut hold),
        }
    }
    hold.release();

    if let Some(metrics) = settings.prometheus_dir.clone() {
        let shown = metrics.display().to_string();
        match Deadline::after(SWEEP_TIME).run(move || textfile::sweep(&metrics)) {
            Some(Ok(())) => {}
            Some(Err(error)) => {
                health::report(Failure::Metrics, format_args!("prometheus_dir: {shown}: {error}"))
            }
            None => {
                health::report(Failure::Metrics, format_args!("prometheus_dir: {shown}: it does not answer"))
            }
        }
    }
}
