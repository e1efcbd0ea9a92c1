//! Where a job stands, and how it ended.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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

    pub fn all() -> impl Iterator<Item = Self> {
        Self::NAMES.iter().map(|&(state, _)| state)
    }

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(u8),
}

impl Exit {
    /// A shell reports a command that a signal ended as this plus the signal's number.
    const SHELL_SIGNAL: u8 = 128;
    const SIGKILL: u8 = 9;
    const SIGTERM: u8 = 15;

    fn signal(self) -> Option<u8> {
        match self {
            Self::Signal(signal) => Some(signal),
            Self::Code(code) => code.checked_sub(Self::SHELL_SIGNAL),
        }
    }

    /// Whether it ended as a process does that the kernel kills for memory.
    pub fn was_killed(self) -> bool {
        self.signal() == Some(Self::SIGKILL)
    }

    /// Whether it ended with an error or a crash, and not because something told it to stop.
    pub fn is_failure_of_its_own(self) -> bool {
        self != Self::Code(0) && !matches!(self.signal(), Some(Self::SIGKILL | Self::SIGTERM))
    }
    pub fn from_wait_status(status: u32) -> Self {
        match (status & 0x7f) as u8 {
            0 => Self::Code((status >> 8) as u8),
            signal => Self::Signal(signal),
        }
    }
}
