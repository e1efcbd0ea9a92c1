//! The job's end, on each of its nodes: gather the figures, merge them, append the summary.
//!
//! Every node sends its figures to the job's first node, which asks the controller once. If the output file is
//! on another node, the first passes everything on to that one. The node that writes the summary is the lead.
//! A node that cannot tell where to send is given the controller's answer, and asks only if that does not come.
#![forbid(unsafe_code)]

mod accounting;
#[cfg(all(test, feature = "bench"))]
mod bench;
mod ending_job;
mod exchange;
mod for_sampler;
mod local;
mod merge;
mod outgoing;
mod publish;
mod schedule;
mod script;
mod work;

use std::env;
use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::node::{self, EPILOG, JobDirectory};
use crate::settings;
use ending_job::EndingJob;

pub use publish::Comment;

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
}

pub fn main(slurm: &'static dyn Libslurm) -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match arguments.split_first().map(|(role, rest)| (role.as_str(), rest)) {
        Some(("share", [job, node])) => for_sampler::share(slurm, job, node),
        Some(("is-running", [job, node])) => return for_sampler::is_running(slurm, job, node),
        Some(("publish", [])) => publish::run(slurm),
        Some(("work", plugstack)) => work::run(slurm, plugstack),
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
        bail!(
            "{EPILOG} runs at a job's end, from the SPANK plugin or as Slurm's Epilog; it is not run by hand"
        );
    }
    let job = EndingJob::from_environment()?.job;
    if JobDirectory::of(job).exists() {
        let plugstack = settings::plugin_arguments();
        for line in node::run_epilogue(&env::current_exe()?, job, &plugstack, env::vars_os().collect()) {
            eprintln!("rightsize: job {job}: {line}");
        }
    }
    Ok(())
}
