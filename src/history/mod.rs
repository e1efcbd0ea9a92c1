//! Where runs come from, and which of them belong together. The epilogue and the command both use it.
#![forbid(unsafe_code)]

pub mod catalog;
pub mod entry;
pub mod filter;
pub mod fleet;
mod group;
pub mod grouping;
pub mod recall;
pub mod replay;
mod row_lines;
pub mod script;
pub mod script_runs;
pub mod selection;
pub mod site_store;
pub mod sources;
pub mod staff_copies;
pub mod store;
pub mod upcoming;
pub mod workflow;
pub mod workload;

pub use group::{Group, GroupKind};

/// This module prints nothing. It tells whoever asked for the runs of what a person should know meanwhile.
pub trait Observer: Sync {
    /// Something was skipped or could not be read, and the work goes on without it.
    fn warn(&self, message: &str);

    /// A query to accounting begins. The function is told the size of each part of the answer.
    fn asking_accounting(&self) -> Box<dyn FnMut(usize)>;
}
