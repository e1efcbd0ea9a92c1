//! A job on one node while it runs: its figures so far, and its latest sample.

use super::{Bytes, NodeUsage, Seconds};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveNode {
    pub usage: NodeUsage,
    pub cpus: Option<u32>,
    pub now: Moment,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Moment {
    pub cores: Option<f64>,
    /// File cache left out.
    pub memory: Option<Bytes>,
    /// They are in the order of the node's GPUs.
    pub gpus: Vec<GpuMoment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct GpuMoment {
    pub utilization: Option<f32>,
    pub memory: Option<Bytes>,
    pub power_w: Option<f32>,
    pub celsius: Option<u32>,
    /// How long it has been seen to do nothing, with no break. `None` if that cannot be told.
    pub idle_for: Option<Seconds>,
}
