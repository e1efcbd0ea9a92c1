//! The per-job process. It runs as several roles of one program:
//!
//! - `job` reads the cgroup, keeps every total, and answers the plugin and the epilogue;
//! - `gpu` alone loads NVML, so that a hang or a crash there costs only the GPU figures;
//! - `log` writes `--gpu-sample-log` as the user;
//! - `warn` writes an `idle_warning` as the user;
//! - `survey` lists the GPUs for `rightsize doctor`.

mod idle;
mod job;
mod log;
mod metrics;
mod slurm_contact;
mod steps;
mod watchers;

use std::process::ExitCode;

use anyhow::{Result, bail};

use crate::format::decode;
use crate::measure::gpu::nvidia;
use crate::sys::own_program::SAMPLER;

pub fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments.iter().map(String::as_str).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{SAMPLER}: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &[&str]) -> Result<()> {
    match arguments {
        ["job", setup] => job::run(decode(setup.as_bytes())?),
        ["gpu"] => nvidia::serve(),
        ["survey"] => nvidia::survey::print(),
        ["log", setup] => log::write(&serde_json::from_str(setup)?),
        ["warn", warning] => idle::write(&serde_json::from_str(warning)?),
        _ => bail!("the SPANK plugin starts this program; it is not run by hand"),
    }
}
