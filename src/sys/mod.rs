//! The operating system's edge: processes, identities, descriptors and clocks.

pub mod capabilities;
pub mod child;
pub mod clock;
pub mod detach;
pub mod device_filter;
pub mod files;
pub mod fork;
pub mod identity;
pub mod lines;
pub mod own_program;
pub mod parallel;
pub mod self_limits;
pub mod socket;
pub mod tcp;
