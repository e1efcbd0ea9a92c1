//! Turns usage and advice into text. Nothing here does I/O, and users' text always stays text.
#![forbid(unsafe_code)]

mod gaps;
mod gpu_rows;
mod page;
mod rules;
mod summary;
mod table;
#[cfg(test)]
mod tests;

pub use rules::{explain, rule_list, rules_page};
pub use summary::{report, summary};
