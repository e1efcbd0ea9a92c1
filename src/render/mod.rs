//! Turns usage and advice into text. Nothing here does I/O, and users' text always stays text.
#![forbid(unsafe_code)]

mod config;
mod detail;
mod gaps;
mod gpu_rows;
mod group;
pub mod json;
mod page;
mod rules;
mod summary;
mod table;
#[cfg(test)]
mod tests;

pub use config::{csv, nextflow, sbatch, snakemake};
pub use group::{Group, GroupKind, group, job_line, job_lines_header};
pub use page::clean;
pub use rules::{explain, rule_list, rules_page};
pub use summary::{command_summary, report, summary};
