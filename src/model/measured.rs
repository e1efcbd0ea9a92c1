//! How a figure says that it is unknown, where it came from and how far it can be trusted.

use serde::{Deserialize, Serialize};

/// A figure, or the reason that there is none. Unknown is never zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measured<T> {
    Value(T),
    /// A clause that reads well after "was not measured: ".
    Missing(String),
}

impl<T> Measured<T> {
    pub fn missing(reason: impl Into<String>) -> Self {
        Self::Missing(reason.into())
    }

    pub fn from_option(value: Option<T>, reason: &str) -> Self {
        value.map_or_else(|| Self::missing(reason), Self::Value)
    }

    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Value(value) => Some(value),
            Self::Missing(_) => None,
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Value(_) => None,
            Self::Missing(reason) => Some(reason),
        }
    }
}

impl<T> From<Result<T, String>> for Measured<T> {
    fn from(result: Result<T, String>) -> Self {
        result.map_or_else(Self::Missing, Self::Value)
    }
}

/// In order of falling trust.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Cgroup,
    /// The process tree, which misses processes that detach themselves.
    Processes,
    /// Another tool's samples, of which only the totals are known.
    Imported,
    Accounting,
}

/// How a memory peak relates to the true one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    Exact,
    /// The true peak may be higher.
    AtLeast,
    /// Polled by Slurm: it can miss spikes, and can include file cache.
    Rough,
}
