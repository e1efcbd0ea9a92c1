//! The product's behaviour on real Slurm. Tests named `core_*` also run on the other releases and on cgroup v2.

mod accuracy;
mod command;
mod endings;
mod faults;
mod gpu_kinds;
mod gpus;
#[path = "../harness/mod.rs"]
mod harness;
mod interactive;
mod job_kinds;
mod nodes;
mod options;
mod output;
mod security;
mod settings;
mod sites;
