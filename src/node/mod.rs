//! What the plugin, the sampler and the epilogue share on a node: a root-only directory and their messages.
#![forbid(unsafe_code)]

mod devices;
mod directory;
mod epilogue;
pub mod frames;
mod installation;
mod messages;
pub mod output;
mod reports;
#[cfg(test)]
mod tests;
pub mod textfile;

pub use devices::gpu_access;
pub use directory::{JobDirectory, node_file};
pub use epilogue::{POSITION_VARIABLE, run_epilogue};
pub use installation::{EPILOG, SAMPLER, helper_beside};
pub use messages::{
    ChildUsage, FileMark, GpuAccess, Handover, Message, Origin, Placement, SamplerSetup, StepEnd, StepStart,
    TasksEnd, WatchEnd, WatchStart, decode, encode,
};
pub use reports::{IdleNotice, Report, Reports};

/// The exit status of `rightsize-epilog is-running` when the job no longer holds the node.
pub const JOB_IS_GONE: u8 = 3;
