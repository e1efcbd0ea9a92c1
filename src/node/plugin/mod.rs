//! The plugin. In slurmstepd it has no threads and no GPU library, and it fails no remote hook.

mod auto;
mod client;
mod ffi;
mod helpers;
mod hooks;
mod options;
mod origin;
mod sbatch_options;
mod step;
mod submission;
mod submit;
mod task;
mod watch;
