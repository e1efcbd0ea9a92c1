//! Slurm's formats, and the commands that print them.
#![forbid(unsafe_code)]

mod command;
pub mod controller;
pub mod directives;
mod gres;
pub mod hostlist;
pub mod inventory;
mod jobstats;
pub mod sacct;
mod tres;
mod values;
