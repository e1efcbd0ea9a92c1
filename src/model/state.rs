//! Where a job stands, and how it ended.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum JobState {
    Pending,
    Running,
    Suspended,
    Completed,
    Failed,
    Cancelled,
    Timeout,
    OutOfMemory,
    Requeued,
    Preempted,
    NodeFail,
    BootFail,
    Deadline,
    /// It ended, but how is not known.
    #[serde(other)]
    Ended,
}

impl JobState {
    const NAMES: [(Self, &str); 14] = [
        (Self::Pending, "PENDING"),
        (Self::Running, "RUNNING"),
        (Self::Suspended, "SUSPENDED"),
        (Self::Completed, "COMPLETED"),
        (Self::Failed, "FAILED"),
        (Self::Cancelled, "CANCELLED"),
        (Self::Timeout, "TIMEOUT"),
        (Self::OutOfMemory, "OUT_OF_MEMORY"),
        (Self::Requeued, "REQUEUED"),
        (Self::Preempted, "PREEMPTED"),
        (Self::NodeFail, "NODE_FAIL"),
        (Self::BootFail, "BOOT_FAIL"),
        (Self::Deadline, "DEADLINE"),
        (Self::Ended, "ENDED"),
    ];

    /// Reads Slurm's name for a state, also as `CANCELLED by 4242` or cut short as `OUT_OF_ME+`.
    pub fn parse(text: &str) -> Option<Self> {
        let others = [
            (Self::Running, "COMPLETING"),
            (Self::Running, "CONFIGURING"),
            (Self::Requeued, "RESIZING"),
            (Self::Cancelled, "REVOKED"),
            (Self::Ended, "SPECIAL_EXIT"),
        ];
        let word = text.split_whitespace().next()?;
        let is_named = |name: &str| match word.strip_suffix('+').filter(|start| start.len() > 3) {
            Some(start) => name.get(..start.len()).is_some_and(|name| name.eq_ignore_ascii_case(start)),
            None => name.eq_ignore_ascii_case(word),
        };
        Self::NAMES.iter().chain(&others).find(|(_, name)| is_named(name)).map(|&(state, _)| state)
    }

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(state, _)| *state == self).map_or("", |(_, name)| name)
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running | Self::Suspended)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

impl Exit {
    pub fn from_wait_status(status: u32) -> Self {
        match (status & 0x7f) as u8 {
            0 => Self::Code((status >> 8) as u8),
            signal => Self::Signal(signal),
        }
    }
}
