//! Slurm's formats, and the commands that print them.
#![forbid(unsafe_code)]

pub mod command;
pub mod controller;
pub mod directives;
mod gres;
pub mod hostlist;
pub mod inventory;
pub mod limits;
pub mod queue;
pub mod sacct;
pub mod site;
mod tres;
mod values;

/// The name of the step that `rightsize watch` starts, which is no part of the job's work.
pub const WATCH_STEP: &str = "rightsize-watch";
