//! The model: what a job asked for and what it used. It imports nothing of ours and does no I/O.
//!
//! These types may be renamed and reshaped freely. What is stored or sent is fixed by `format`.
#![forbid(unsafe_code)]

mod accounting;
pub mod counters;
mod files;
#[cfg(test)]
pub mod fixtures;
mod gpu;
mod health;
mod ids;
mod inventory;
mod job_programs;
mod live;
mod measured;
pub mod messages;
mod node;
mod portal;
mod program;
mod queue;
mod reason;
mod record;
mod request;
mod rule_id;
mod run;
mod run_row;
pub mod script;
mod series;
mod spread;
mod stages;
mod state;
mod totals;
mod units;
mod workflow;

pub use accounting::{Accounting, StepRecord};
pub use files::{FileUsage, StaleFile};
pub use gpu::{
    Framework, GpuHealth, GpuIdentity, GpuMemoryKind, GpuSharing, GpuUsage, GpuUse, GpuVendor, StepGpuUsage,
};
pub use health::{Event, Failure};
pub use ids::{Identity, JobId, StepId};
pub use inventory::{Association, Caps, Inventory, NodeShape, Partition, Qos, SiteRules};
pub use job_programs::{JobProgram, distinct_names};
pub use live::{GpuMoment, LiveNode, Moment};
pub use measured::{Certainty, Measured, Source};
pub use node::{CoreLevel, CpuUsage, FileNeed, IoUsage, MemoryUsage, NodeUsage, ThreadUsage};
pub use portal::PortalUrl;
pub use program::{Heap, Program, Programs, Role, Stint};
pub use queue::{GpuStock, NodeState, QueuedJob};
pub use reason::Reason;
pub use record::{Receipt, ReceiptFinding, Record, RecordKey, RecordPart};
pub use request::{AutoMemory, GpuRequest, GpuScope, MemoryRequest, Request, Resource};
pub use rule_id::RuleId;
pub use run::{Allocation, JobNode, NodeReport, Run, Submission};
pub use run_row::{Cuts, Holding, RunRow, Use};
pub use script::{ScriptFacts, Tie, TieKind, is_generated};
pub use series::{Series, Timeline};
pub use spread::Spread;
pub use stages::Stage;
pub use state::{Exit, JobState};
pub use totals::{CpuTotal, MemoryTotal};
pub use units::{Bytes, Seconds, UnixTime};
pub use workflow::{DaskWorkers, Tool};

/// Returns the one item of `items`, unless there are none or several.
pub fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    items.next().is_none().then_some(first)
}
