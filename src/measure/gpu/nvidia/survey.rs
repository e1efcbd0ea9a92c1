//! Lists the node's GPUs once, for `rightsize doctor`. As ever, NVML is loaded only in a process of its own.
#![forbid(unsafe_code)]

use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::Result;
use nvml_wrapper::Nvml;
use serde::{Deserialize, Serialize};

use super::device::describe;
use super::probe::list_all;
use super::select::Listed;
use crate::format::to_json;
use crate::sys::clock::{Deadline, WaitLimit};
use crate::sys::{child, self_limits};

const LONGEST_WAIT: Duration = Duration::from_secs(10);
const MAX_BYTES: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub driver: String,
    pub devices: Vec<Listed>,
}

pub fn survey() -> Result<Survey, String> {
    let mut printed = Vec::new();
    let wait_limit = WaitLimit::Until(Deadline::after(LONGEST_WAIT));
    child::stream(&mut crate::sys::own_program::in_role("survey"), wait_limit, |output| {
        output.take(MAX_BYTES).read_to_end(&mut printed)
    })
    .map_err(|error| match error.kind() {
        io::ErrorKind::TimedOut => format!("NVML did not answer in {} s", LONGEST_WAIT.as_secs()),
        _ => format!("NVML crashed ({error})"),
    })?;
    // Some drivers print warnings to standard output.
    serde_json::from_slice(printed.rsplit(|&byte| byte == b'\n').next().unwrap_or_default())
        .map_err(|error| error.to_string())?
}

/// The `survey` role.
pub fn print() -> Result<()> {
    self_limits::die_with_parent();
    let look = |nvml: Nvml| {
        Ok(Survey { driver: nvml.sys_driver_version().unwrap_or_default(), devices: list_all(&nvml)? })
    };
    let found: Result<Survey, String> = Nvml::init().map_err(|error| describe(&error)).and_then(look);
    Ok(io::stdout().write_all(&to_json(&found))?)
}
