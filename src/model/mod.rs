//! The model: what a job asked for and what it used. It imports nothing of ours and does no I/O.
//!
//! These types are the stored format and cross between releases, so fields are only ever added, with defaults.
#![forbid(unsafe_code)]

mod accounting;
pub mod counters;
mod files;
#[cfg(test)]
pub mod fixtures;
mod gpu;
mod ids;
mod inventory;
mod live;
mod measured;
pub mod messages;
mod node;
mod portal;
mod queue;
mod request;
mod run;
mod series;
mod spread;
mod state;
mod totals;
mod units;

pub use accounting::{Accounting, StepRecord};
pub use files::{FileUsage, StaleFile};
pub use gpu::{GpuHealth, GpuIdentity, GpuSharing, GpuUsage, StepGpuUsage};
pub use ids::{Identity, JobId, StepId};
pub use inventory::{Inventory, NodeShape, Partition, Qos};
pub use live::{GpuMoment, LiveNode, Moment};
pub use measured::{Certainty, Measured, Source};
pub use node::{CoreLevel, CpuUsage, IoUsage, MemoryUsage, NodeUsage, ThreadUsage};
pub use portal::PortalUrl;
pub use queue::{GpuStock, NodeState, QueuedJob};
pub use request::{GpuRequest, GpuScope, MemoryRequest, Request};
pub use run::{Allocation, JobNode, NodeReport, Run, Submission};
pub use series::{Series, Timeline};
pub use spread::Spread;
pub use state::{Exit, JobState};
pub use totals::{CpuTotal, MemoryTotal};
pub use units::{Bytes, Seconds, UnixTime};
