//! Slurm's formats, and the commands that print them.
#![forbid(unsafe_code)]

pub mod change;
pub mod command;
pub mod command_line;
pub mod controller;
pub mod directives;
pub mod gres;
pub mod hostlist;
pub mod inventory;
pub mod limits;
pub mod options;
pub mod queue;
pub mod sacct;
pub mod site;
pub mod survey;
mod tres;
pub mod values;
pub mod waiting;

/// The name of the step that `rightsize watch` starts, which is no part of the job's work.
pub const WATCH_STEP: &str = "rightsize-watch";
