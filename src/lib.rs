//! Tells every Slurm job what it used and what to request next time.
//!
//! This library is the SPANK plugin, and the body of the three programs. It has no stable Rust interface.
//! Each module imports only from those listed before it:
//!
//! | Module | Job |
//! |---|---|
//! | `usage` | The model of what a job asked for and used |
//! | `advice` | Findings and the next request; no I/O |
//! | `render` | Text from usage and advice; no I/O |
//! | `text` | Lines and cells of files as people save them |
//! | `gpu_log` | nvidia-smi's logs |
//! | `settings` | The site's settings and the users' options |
//! | `sys` | Processes, identities, sockets and clocks |
//! | `slurm` | Slurm's formats and commands |
//! | `store` | Each user's records |
//! | `cgroup` | A job's cgroups |
//! | `node` | What the parts on a node share |
//! | `sampler`, `epilog`, `spank`, `cli` | The programs and the plugin |
#![cfg_attr(
    not(feature = "plugin"),
    allow(dead_code, unused_imports, reason = "the command uses only a part")
)]

mod advice;
mod cgroup;
mod cli;
#[cfg(feature = "plugin")]
mod epilog;
mod gpu_log;
mod node;
mod render;
mod sampler;
mod settings;
mod slurm;
#[cfg(feature = "plugin")]
mod spank;
mod store;
mod sys;
#[cfg(test)]
mod testing;
mod text;
mod usage;

#[doc(hidden)]
pub use cli::main as cli_main;
#[cfg(feature = "plugin")]
#[doc(hidden)]
pub use epilog::{Comment, Libslurm, main as epilog_main};
#[doc(hidden)]
pub use sampler::main as sampler_main;
