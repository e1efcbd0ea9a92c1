//! The rules, a file each. None imports another: what two of them share is in `symptoms`.

mod cut_did_harm;
mod excess_cpus;
mod excess_memory;
mod excess_time;
mod gpu_idle_phase;
mod gpu_memory_tight;
mod gpu_preallocated;
mod gpu_spinning;
mod gpu_starved;
mod gpu_unhealthy;
mod gpu_waiting;
mod idle_session;
mod imbalance;
mod io_bound;
mod memory_growing;
mod memory_thrashing;
mod memory_tight;
mod out_of_memory;
mod oversubscribed;
mod serial_code;
mod short_tasks;
mod smaller_gpu;
mod stranded_gpus;
mod timeout;
mod unused_gpu;
mod unused_nodes;

/// What every rule's file needs.
mod prelude {
    pub(super) use crate::advice::case::{Case, GroupCase};
    pub(super) use crate::advice::outcome::Severity;
    pub(super) use crate::advice::rule::{Check, Rule, Verdict};
    pub(super) use crate::advice::threshold::Amount::{Count, Factor, Mib, Seconds as Time, Share};
    pub(super) use crate::advice::threshold::Threshold;
    pub(super) use crate::advice::{culprits, symptoms};
    pub(super) use crate::model::{Bytes, Resource, RuleId, Seconds};
    pub(super) use crate::words::{count, list, percent};
}

/// The rules run in this order, so a rule can yield only to one before it.
pub static RULES: [&prelude::Rule; 26] = [
    &cut_did_harm::RULE,
    &gpu_unhealthy::RULE,
    &idle_session::RULE,
    &unused_nodes::RULE,
    &unused_gpu::RULE,
    &gpu_spinning::RULE,
    &gpu_idle_phase::RULE,
    &io_bound::RULE,
    &gpu_starved::RULE,
    &gpu_waiting::RULE,
    &gpu_preallocated::RULE,
    &gpu_memory_tight::RULE,
    &smaller_gpu::RULE,
    &oversubscribed::RULE,
    &imbalance::RULE,
    &serial_code::RULE,
    &excess_cpus::RULE,
    &out_of_memory::RULE,
    &memory_thrashing::RULE,
    &memory_growing::RULE,
    &memory_tight::RULE,
    &excess_memory::RULE,
    &stranded_gpus::RULE,
    &timeout::RULE,
    &excess_time::RULE,
    &short_tasks::RULE,
];
