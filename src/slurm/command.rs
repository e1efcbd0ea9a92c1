//! Runs Slurm's commands so that their output has one form, whatever the caller's environment.

use std::hash::{BuildHasher, RandomState};
use std::io::Read;
use std::path::PathBuf;
use std::process::Command;
use std::{env, io};

use crate::sys::child;
use crate::sys::clock::{Deadline, WaitLimit};

const MAX_OUTPUT_BYTES: u64 = 64 << 20;

pub fn command(name: &str) -> io::Result<Command> {
    let built_against = option_env!("RIGHTSIZE_SLURM_PREFIX").map(|prefix| PathBuf::from(prefix).join("bin"));
    // An epilogue has no PATH.
    let directories: Vec<PathBuf> = match env::var_os("PATH") {
        Some(path) => env::split_paths(&path).collect(),
        None => built_against.into_iter().chain(["/usr/local/bin".into(), "/usr/bin".into()]).collect(),
    };
    let program = directories.iter().map(|directory| directory.join(name)).find(|program| program.is_file());
    let missing =
        || io::Error::new(io::ErrorKind::NotFound, format!("{name} is not installed, or not on the PATH"));
    let mut command = Command::new(program.ok_or_else(missing)?);
    for (variable, _) in env::vars_os() {
        if ["SACCT", "SCANCEL_", "SCONTROL_", "SQUEUE_", "SINFO_"]
            .iter()
            .any(|prefix| variable.as_encoded_bytes().starts_with(prefix.as_bytes()))
        {
            command.env_remove(variable);
        }
    }
    command.env("SLURM_TIME_FORMAT", "%s");
    Ok(command)
}

/// Returns an `srun` that knows nothing of the job that the caller may be in.
pub fn srun() -> io::Result<Command> {
    /// Of the variables that steer srun, these only say where the cluster is.
    const KEPT: [&str; 3] = ["SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT"];
    let mut srun = command("srun")?;
    for (name, _) in env::vars_os().filter(|(name, _)| !KEPT.iter().any(|kept| name == kept)) {
        if ["SLURM", "SRUN_"].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            srun.env_remove(name);
        }
    }
    Ok(srun)
}

/// A separator for a command's columns that nobody can guess, and so cannot put into a job's name.
pub fn separator(alphabet: &[u8; 16]) -> String {
    let random = RandomState::new().hash_one(0);
    ['\x1f']
        .into_iter()
        .chain((0..12).map(|digit| char::from(alphabet[(random >> (4 * digit)) as usize & 15])))
        .collect()
}

pub fn run(name: &str, arguments: &[&str], deadline: Deadline) -> io::Result<String> {
    let mut printed = Vec::new();
    child::stream(command(name)?.args(arguments), WaitLimit::Until(deadline), |output| {
        output.take(MAX_OUTPUT_BYTES).read_to_end(&mut printed)
    })?;
    Ok(String::from_utf8_lossy(&printed).into_owned())
}
