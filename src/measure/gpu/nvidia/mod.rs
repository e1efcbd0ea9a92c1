//! NVIDIA's GPUs: which devices a step may open, and the probe process that reads them through NVML.

mod access;
mod device;
mod probe;
mod raw;
mod select;
pub mod survey;

pub use access::gpu_access;
pub use probe::serve;
