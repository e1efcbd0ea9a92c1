//! Starts this very program again in one of the sampler's roles.

use std::os::unix::process::CommandExt;
use std::process::Command;

/// A program that is started under this name acts as the sampler.
pub const SAMPLER: &str = "rightsize-sampler";

/// Returns a command that runs this program in the role `name`, even if an upgrade has replaced its file.
pub fn in_role(name: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(SAMPLER).arg(name);
    command
}
