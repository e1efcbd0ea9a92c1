//! The plugin. It has no threads and no NVML, waits for nothing without a bound, and fails no remote hook.

mod client;
mod ffi;
mod helpers;
mod hooks;
mod options;
mod step;
mod task;
mod watch;
