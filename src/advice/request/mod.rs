//! How a need is asked for on this cluster, by this script.
//!
//! [`Proposal`] chooses the sizes, and [`spell`] writes them as options. Neither is the last word: only the
//! gate makes a request that may be shown.

mod grant;
mod memory;
mod proposal;
mod spelling;
mod ties;

pub(super) use grant::{Grant, granted};
pub(super) use proposal::Proposal;
pub(super) use spelling::{is_layout_loose, soft_limit, spell};
pub(super) use ties::Bounds;
