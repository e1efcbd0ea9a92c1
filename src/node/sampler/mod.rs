//! The per-job process. It runs as several roles of one program:
//!
//! - `job` reads the cgroup, keeps every total, and answers the plugin and the epilogue;
//! - `gpu` alone talks to the GPU driver, so that a hang or a crash there costs only the GPU figures;
//! - `log` writes `--gpu-sample-log` as the user;
//! - `warn` writes an `idle_warning` as the user;
//! - `rescue` requeues, as the user, a job that `--rightsize-auto` left too little memory.

mod affinity;
mod idle;
mod job;
mod metrics;
mod rescuer;
mod sample_log;
mod slurm_contact;
mod steps;
mod switch;
mod watchers;

use std::ffi::CStr;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};

use crate::format::decode;
use crate::measure::gpu::{access, fence, probe};
use crate::model::Failure;
use crate::model::messages::SamplerSetup;
use crate::node::rescue::{self, Rescue};
use crate::node::{NOT_BY_HAND, log};
use crate::sys::capabilities::{self, Capabilities};
use crate::sys::own_program::SAMPLER;

pub fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()).unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::FAILURE
    })
}

/// To read other users' processes in `/proc`, to start and end the writers that run as the job's user, and to write
/// in a `prometheus_dir` of the exporter's.
const FOR_JOB: Capabilities =
    AS_USER.union(Capabilities::SYS_PTRACE).union(Capabilities::KILL).union(Capabilities::DAC_OVERRIDE);
const AS_USER: Capabilities = Capabilities::SETUID.union(Capabilities::SETGID);

/// Gives the process its name in `ps`, and takes from it the power that its role does not need.
fn take_role(name: &CStr, needed: Capabilities) -> Result<()> {
    rustix::thread::set_name(name)?;
    capabilities::keep_only(needed).context("cannot give up capabilities")
}

fn run(arguments: &[&str]) -> Result<ExitCode> {
    match arguments {
        ["job", setup] => run_job(decode(setup.as_bytes())?),
        ["gpu"] => {
            take_role(c"rightsize-gpu", fence::NEEDED_CAPABILITIES)?;
            probe::serve()?;
        }
        ["log", setup] => {
            take_role(c"rightsize-log", AS_USER)?;
            sample_log::write(&serde_json::from_str(setup)?)?;
        }
        ["warn", warning] => {
            take_role(c"rightsize-warn", AS_USER)?;
            return idle::warning::write(&serde_json::from_str(warning)?);
        }
        [rescue::ROLE, job] => {
            take_role(c"rightsize-save", AS_USER)?;
            serde_json::from_str::<Rescue>(job)?.run()?;
            eprint!("{}", rescue::DONE);
        }
        _ => bail!("{SAMPLER}: the SPANK plugin starts this program; {NOT_BY_HAND}"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Nobody reads this role's standard error, so it logs its own end.
fn run_job(setup: SamplerSetup) {
    let job = setup.job;
    std::panic::set_hook(Box::new(move |panic| {
        log::failure(job, Failure::Sampler, &format!("the sampler {panic}"))
    }));
    // A probe can have only the power that the sampler has kept for it.
    let may_fence = setup.confine_probe && !access::vendors_present().is_empty();
    let needed = if may_fence { FOR_JOB | fence::NEEDED_CAPABILITIES } else { FOR_JOB };
    if let Err(error) = take_role(c"rightsize-sampler", needed).and_then(|()| job::run(setup)) {
        log::failure(job, Failure::Sampler, &format!("the sampler stopped: {error:#}"));
    }
}
