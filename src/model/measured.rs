//! How a figure says that it is unknown, where it came from and how far it can be trusted.

use super::Reason;

/// A figure, or the reason that there is none. Unknown is never zero.
#[derive(Clone, Debug, PartialEq)]
pub enum Measured<T> {
    Value(T),
    Missing(Reason),
}

impl<T> Measured<T> {
    pub fn missing(reason: impl Into<Reason>) -> Self {
        Self::Missing(reason.into())
    }

    pub fn from_option(value: Option<T>, reason: impl Into<Reason>) -> Self {
        value.map_or_else(|| Self::missing(reason), Self::Value)
    }

    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Missing(_) => None,
        }
    }

    pub fn reason(&self) -> Option<&Reason> {
        match self {
            Self::Value(_) => None,
            Self::Missing(reason) => Some(reason),
        }
    }
}

impl<T> From<Result<T, String>> for Measured<T> {
    fn from(result: Result<T, String>) -> Self {
        result.map_or_else(Self::missing, Self::Value)
    }
}

/// Where a figure comes from. The most trusted source is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    Cgroup,
    /// The process tree, which misses processes that detach themselves.
    Processes,
    /// Another tool's samples, of which only the totals are known.
    Imported,
    Accounting,
    /// A later release measured it in a way that this one does not know.
    Unknown,
}

/// How a memory peak relates to the true one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Certainty {
    Exact,
    /// The true peak may be higher.
    AtLeast,
    /// Polled by Slurm: it can miss spikes, and can include file cache.
    Rough,
}
