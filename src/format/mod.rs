//! The forms in which records are stored and messages are sent.
//!
//! An old command often reads a new store, and an upgrade puts different releases on the two ends of a
//! message. These forms therefore keep the following promises:
//!
//! - A key or a code, once released, keeps its spelling and its meaning. The forms are types of their own,
//!   so renaming a field of the model changes no byte.
//! - An added field is optional, and its absence means unknown. Readers pass over keys that they do not know.
//! - A value that cannot be read costs that value alone. A node and a GPU each decode on their own.
//! - Every record and message carries a version, which rises only for a change that is not an addition.
//!
//! The files in `golden` hold every variant of every form, and `tests.rs` fails on any change but an addition.
#![forbid(unsafe_code)]

mod frozen;
mod inventory_v1;
pub mod jobstats;
mod programs_v1;
mod reasons_v1;
pub mod record_v1;
pub mod row_v1;
#[cfg(test)]
mod tests;
mod usage_v1;
mod values_v1;
mod wire_v1;

pub use frozen::as_frozen;
pub use wire_v1::{Unreadable, decode, decode_message, encode, encode_message};

/// Writes a message to another process of this very program, which needs no frozen form.
pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}
