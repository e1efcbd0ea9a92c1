//! The per-job process. It runs as several roles of one program:
//!
//! - `job` reads the cgroup, keeps every total, and answers the plugin and the epilogue;
//! - `gpu` alone loads NVML, so that a hang or a crash there costs only the GPU figures;
//! - `log` writes `--gpu-sample-log` as the user;
//! - `warn` writes an `idle_warning` as the user;
//! - `survey` lists the GPUs for `rightsize doctor`.
//!
//! `rightsize run` does the same sampling for one command, without root.

mod clock;
mod command;
mod cpu;
mod gpu;
mod host;
mod idle;
mod job;
mod log;
mod memory;
mod metrics;
mod processes;
mod steps;
mod upkeep;
mod watchers;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};

pub use command::measure;
pub use gpu::survey::{Survey, survey};

use crate::node::{SAMPLER, decode};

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
        ["gpu"] => gpu::serve(),
        ["survey"] => gpu::survey::print(),
        ["log", setup] => log::write(&decode(setup.as_bytes())?),
        ["warn", warning] => idle::write(&decode(warning.as_bytes())?),
        _ => bail!("the SPANK plugin starts this program; it is not run by hand"),
    }
}

/// This very program in another role, even if an upgrade has replaced its file.
fn role(name: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(SAMPLER).arg(name);
    command
}
