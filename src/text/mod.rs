//! Reads text files as people really save them.
#![forbid(unsafe_code)]

mod cells;
mod lines;

pub use cells::{Dialect, decimal_point};
pub use lines::{Lines, Watched, read_small};
