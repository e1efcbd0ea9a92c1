//! Reads the files that people save: `sacct`'s output in any of its forms, and GPU logs.
//!
//! These readers guess at delimiters and layouts, so nothing that runs as root uses them.
#![forbid(unsafe_code)]

mod dialect;
pub mod gpu_log;
pub mod sacct;
