//! Turns usage and advice into text. Nothing here does I/O, and users' text always stays text.
#![forbid(unsafe_code)]

mod checkup;
pub mod comparison;
mod config;
mod detail;
pub mod doctor;
pub mod fleet;
mod gaps;
mod gpu_rows;
mod grid;
mod group;
pub mod html;
pub mod idle;
mod job_list;
pub mod json;
mod live;
mod over_time;
mod page;
mod pending;
mod profile;
mod programs;
mod prometheus;
pub mod ranking;
mod reasons;
pub mod replay;
mod row;
mod rules;
pub mod runs;
pub mod side_by_side;
mod spreadsheet;
mod submission;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod trivial;
mod verdict;

pub use checkup::{Checkup, checkup};
pub use config::sbatch;
pub use doctor::Check;
pub use group::group;
pub use job_list::{job_line, job_lines_header};
pub use live::{Running, frame};
pub use page::{clean, show_unicode};
pub use profile::{nextflow, snakemake};
pub use prometheus::{metrics, node_metrics};
pub use rules::{explain, rule_list, rules_page};
pub use spreadsheet::{groups_csv, text_cell};
pub use submission::hint;
pub use summary::{command_summary, report, summary};
pub use verdict::{held_back, risk_words};
