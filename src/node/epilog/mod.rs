//! The job's end, on each of its nodes: gather the figures, merge them, append the summary.
//!
//! The nodes pass their figures up a tree to the job's first node, which asks the controller once. If the output file
//! is on another node, the first passes everything on to that one. The node that writes the summary is the lead.
//! A node that cannot tell where to send is given the controller's answer, and asks only if that does not come.
#![forbid(unsafe_code)]

mod accounting;
mod backoff;
#[cfg(all(test, feature = "bench"))]
mod bench;
mod controller;
mod ending_job;
mod exchange;
mod for_sampler;
mod hold;
mod idle;
mod inbox;
mod lead;
mod limits;
mod local;
mod merge;
mod outgoing;
mod resize;
mod role;
mod schedule;
mod script;
mod sinks;
mod supervisor;
mod work;

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};

use crate::node::{self, EPILOG, JobDirectory, NOT_BY_HAND, idle_errand, log};
use crate::settings;
use crate::sys::clock::Deadline;
use ending_job::EndingJob;

pub use sinks::Comment;

const PLUGSTACK_TIME: Duration = Duration::from_millis(300);

/// libslurm, which only the epilogue's binary links. Any call may block for a long time.
pub trait Libslurm: Sync {
    /// The fields of the job's record, then those of the jobs that come with it.
    ///
    /// # Errors
    /// Slurm's description of what failed.
    fn load_job(&self, job: u32) -> Result<Vec<(String, String)>, String>;

    /// Has the slurmd on each of `nodes`, a list with commas, write `data` to a socket there.
    ///
    /// # Errors
    /// Slurm's description of what failed.
    fn forward(&self, nodes: &str, socket: &str, data: &[u8]) -> Result<(), String>;

    /// Gives the run's row in slurmdbd this `AdminComment`, unless it has one.
    ///
    /// # Errors
    /// What failed, or that the run's end has not reached slurmdbd.
    fn comment(&self, comment: &Comment) -> Result<(), String>;

    /// One node's line, with the keys that `scontrol show node` has. It is empty for a node that is hidden.
    ///
    /// # Errors
    /// Slurm's description of what failed.
    fn describe_node(&self, node: &str) -> Result<String, String>;

    /// The controller's own copy of every QOS, a row for each.
    ///
    /// # Errors
    /// Slurm's description of what failed.
    fn describe_qos(&self) -> Result<String, String>;
}

pub fn main(slurm: &'static dyn Libslurm) -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match arguments.split_first().map(|(role, rest)| (role.as_str(), rest)) {
        Some(("share", [job, node])) => return for_sampler::share(slurm, job, node),
        Some(("is-running", [job, node])) => return for_sampler::is_running(slurm, job, node),
        Some((idle_errand::ROLE, [errand])) => return idle::main(slurm, errand),
        Some(("work", plugstack)) => supervisor::run(slurm, plugstack),
        _ => as_site_epilog(),
    };
    if let Err(error) = outcome {
        eprintln!("{error:#}");
    }
    // An Epilog that fails drains the node.
    ExitCode::SUCCESS
}

/// Runs as an `Epilog=` program. Usually the plugin's hook has run already and left nothing to do.
fn as_site_epilog() -> Result<()> {
    if env::var_os("SLURM_SCRIPT_CONTEXT").is_none() {
        bail!("{EPILOG} runs at a job's end, from the SPANK plugin or as Slurm's Epilog; {NOT_BY_HAND}");
    }
    let job = EndingJob::from_environment()?.job;
    if JobDirectory::of(job).is_in_use() {
        // This very process holds the node, and Slurm's own files may be on a file system that hangs.
        let plugstack = Deadline::after(PLUGSTACK_TIME).run(settings::plugin_arguments).unwrap_or_default();
        for line in node::run_epilogue(&env::current_exe()?, job, &plugstack, env::vars_os().collect()) {
            // slurmd shows what an Epilog prints only if that fails.
            eprintln!("rightsize: {line}");
            log::to_syslog(&line);
        }
    }
    Ok(())
}
