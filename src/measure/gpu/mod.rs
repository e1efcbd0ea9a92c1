//! Measures a job's GPUs, through a probe process that alone talks to the driver.
//!
//! | Where | Modules |
//! |---|---|
//! | In the plugin | `access` finds the devices that a step may open |
//! | In the sampler | `sampling` asks the probe over `link`; `ledger`, `recorder` and `load` add up its answers |
//! | In the probe | `probe` shuts itself in with `fence`, picks the job's devices with `select`, and reads them as `schedule` says |
//! | For each vendor | A folder with a [`backend::Backend`] |

pub mod access;
mod amd;
mod backend;
#[cfg(all(test, feature = "bench"))]
mod bench;
pub mod fence;
mod frameworks;
mod holders;
mod ledger;
mod link;
mod load;
mod nvidia;
pub mod probe;
mod protocol;
mod recorder;
mod sampling;
mod schedule;
mod select;
mod step_line;
pub mod survey;
mod timing;

pub use backend::Listing;
pub use ledger::SampleRow;
pub use sampling::Gpus;
