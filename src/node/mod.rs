//! What the plugin, the sampler and the epilogue share on a node: a root-only directory and their messages.

mod directory;
#[cfg(feature = "plugin")]
pub mod epilog;
pub mod frames;
mod health;
mod idle_errand;
mod installation;
mod launch_epilog;
mod log;
pub mod output;
#[cfg(feature = "plugin")]
mod plugin;
mod reports;
mod rescue;
pub mod sampler;
mod site_settings;
#[cfg(test)]
mod tests;
pub mod textfile;
mod tree;

pub use directory::{JobDirectory, node_file};
pub use installation::{EPILOG, helper_beside};
pub use launch_epilog::{BEGAN_VARIABLE, POSITION_VARIABLE, RELEASE_LINE, run_epilogue};

/// Both helpers say this when they are started without a role, by which the doctor knows that they run.
pub const NOT_BY_HAND: &str = "it is not run by hand";
/// The exit status of `rightsize-epilog is-running` when the job no longer holds the node.
pub const JOB_IS_GONE: u8 = 3;
