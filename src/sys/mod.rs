//! The operating system's edge: processes, identities, descriptors and clocks.

pub mod child;
pub mod clock;
pub mod detach;
pub mod files;
pub mod identity;
pub mod lines;
pub mod own_program;
pub mod parallel;
pub mod self_limits;
pub mod socket;
