//! Slurm's formats, and the commands that print them.
#![forbid(unsafe_code)]

mod command;
pub mod controller;
mod gres;
pub mod hostlist;
pub mod inventory;
pub mod sacct;
mod tres;
mod values;
