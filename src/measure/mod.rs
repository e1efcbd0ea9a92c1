//! Measures what a job or a command uses. The node's sampler and `rightsize run` both build on it.

pub mod clock;
pub mod command;
pub mod gpu;
pub mod host;
