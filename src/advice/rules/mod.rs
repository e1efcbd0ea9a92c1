//! The rules, a file each.

pub(super) mod excess_cpus;
pub(super) mod excess_memory;
pub(super) mod excess_time;
mod gpu_idle_phase;
mod gpu_memory_tight;
mod gpu_preallocated;
mod gpu_spinning;
mod gpu_starved;
mod gpu_unhealthy;
mod gpu_waiting;
mod imbalance;
mod io_bound;
mod memory_tight;
mod out_of_memory;
mod oversubscribed;
mod serial_code;
pub(super) mod short_tasks;
mod smaller_gpu;
mod timeout;
mod unused_gpu;
mod unused_nodes;

/// What every rule's file needs.
mod prelude {
    pub(super) use crate::advice::rule::Amount::{Count, Factor, Mib, Seconds as Time, Share};
    pub(super) use crate::advice::rule::{Rule, Threshold, Verdict};
    pub(super) use crate::advice::{Case, Plan, Severity};
    pub(super) use crate::model::{Bytes, Seconds};
    pub(super) use crate::words::{count, list, percent};
}

/// In the order that they run. Memory comes after GPUs and cores, since it may be asked for per GPU or per core.
pub static RULES: [&super::Rule; 21] = [
    &gpu_unhealthy::RULE,
    &unused_nodes::RULE,
    &unused_gpu::RULE,
    &gpu_spinning::RULE,
    &gpu_idle_phase::RULE,
    &io_bound::RULE,
    &gpu_starved::RULE,
    &gpu_waiting::RULE,
    &gpu_memory_tight::RULE,
    &gpu_preallocated::RULE,
    &smaller_gpu::RULE,
    &oversubscribed::RULE,
    &imbalance::RULE,
    &serial_code::RULE,
    &excess_cpus::RULE,
    &out_of_memory::RULE,
    &memory_tight::RULE,
    &excess_memory::RULE,
    &timeout::RULE,
    &excess_time::RULE,
    &short_tasks::RULE,
];
