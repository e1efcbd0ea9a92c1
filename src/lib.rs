//! Tells every Slurm job what it used and what to request next time.
//!
//! This library is the SPANK plugin, and the body of the three programs. It has no stable Rust interface.
//! Each module imports only from those listed before it:
//!
//! | Module | Job |
//! |---|---|
//! | `model` | Plain types: what a job asked for and what it used |
//! | `words` | Counts, lists and percentages in a sentence |
//! | `sys` | Processes, identities, sockets, clocks and lines of text |
//! | `format` | The frozen forms of records and messages |
//! | `slurm` | Slurm's commands, options and limits |
//! | `measure` | CPU, memory and GPUs, as they are used |
//! | `import` | Files that people have saved; never on root's path |
//! | `advice` | From runs to findings and one safe request; no I/O |
//! | `settings` | The site's settings and the users' options |
//! | `history` | Where runs come from, and which belong together |
//! | `render` | Text, pages, JSON and CSV; no I/O |
//! | `node` | The plugin, the sampler and the epilogue |
//! | `cli` | The `rightsize` command |
#![cfg_attr(
    not(feature = "plugin"),
    allow(dead_code, unused_imports, reason = "the command uses only a part")
)]

mod advice;
mod cli;
mod format;
#[cfg(feature = "fuzz")]
#[doc(hidden)]
#[path = "../tests/fuzz/targets.rs"]
pub mod fuzz;
mod history;
mod import;
mod measure;
mod model;
mod node;
mod render;
mod settings;
mod slurm;
mod sys;
#[cfg(test)]
mod testing;
mod words;

#[doc(hidden)]
pub use cli::main as cli_main;
#[cfg(feature = "plugin")]
#[doc(hidden)]
pub use node::epilog::{Comment, Libslurm, main as epilog_main};
#[doc(hidden)]
pub use node::sampler::main as sampler_main;
