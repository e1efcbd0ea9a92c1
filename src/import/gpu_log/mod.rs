//! Reads the logs that `nvidia-smi --query-gpu=... --format=csv` and `--gpu-sample-log` write.
#![forbid(unsafe_code)]

mod bursts;
mod columns;
mod header;
mod read;
#[cfg(test)]
mod tests;
mod usage;

pub use read::read;

use crate::model::{GpuIdentity, UnixTime};

/// A cell that says `[N/A]` or the like is `None`, which is not idle.
#[derive(Clone, Copy, Debug)]
struct Sample {
    at: Option<UnixTime>,
    utilization: Option<f32>,
    memory_mib: Option<f32>,
    power_w: Option<f32>,
    celsius: Option<f32>,
}

#[derive(Debug, Default)]
pub struct GpuLog {
    gpus: Vec<(GpuIdentity, Vec<Sample>)>,
    pub warnings: Vec<String>,
}
