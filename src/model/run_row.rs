//! One run in a few flat figures, which is all that a report on many users' jobs needs.

use std::borrow::Cow;

use super::{JobId, JobState, Resource, Seconds, UnixTime};

/// Its text is borrowed where it can be, since a report reads millions.
#[derive(Clone, Debug, PartialEq)]
pub struct RunRow<'a> {
    pub id: JobId,
    pub cluster: Option<Cow<'a, str>>,
    pub user: Option<Cow<'a, str>>,
    pub account: Option<Cow<'a, str>>,
    pub partition: Option<Cow<'a, str>>,
    pub qos: Option<Cow<'a, str>>,
    /// The script's path, the workflow's rule, or the job's name.
    pub workload: Cow<'a, str>,
    /// It tells apart workloads of one name, and is the same in every release.
    pub workload_key: u64,
    pub state: JobState,
    pub started_at: UnixTime,
    pub ended_at: UnixTime,
    /// Suspended time is left out.
    pub elapsed: Seconds,
    pub time_limit: Option<Seconds>,
    pub nodes: u32,
    pub billing: Option<u32>,
    pub gpu_type: Option<Cow<'a, str>>,
    pub gpus: Holding,
    pub cores: Holding,
    /// In bytes. A job counts as using its peak throughout, since it could not have asked for less.
    pub memory: Holding,
    /// The names of the rules that fired, the costliest first, with spaces between them.
    pub findings: Cow<'a, str>,
    /// The options that change, with spaces between them. A task of an array has none.
    pub next_request: Cow<'a, str>,
    /// The request in the words of the workflow tool that submitted the job, on several lines. It is `None` if none did.
    pub tool_request: Option<Cow<'a, str>>,
    pub cuts: Cuts,
    /// The advice is what the user was given at the run's end, and was not worked out afterwards.
    pub was_given: bool,
}

/// How much of one resource a run had, on all its nodes together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Holding {
    pub held: Option<f64>,
    /// It is `None` if none of it was measured.
    pub measured: Option<Use>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Use {
    /// The part of what was held that the other two figures are about.
    pub of: f64,
    pub used: f64,
    pub freeable: f64,
}

/// What the next request leaves the whole job of each resource that it cuts.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cuts {
    pub gpus: Option<f64>,
    pub cores: Option<f64>,
    /// In bytes.
    pub memory: Option<f64>,
    /// In seconds.
    pub time: Option<f64>,
}

impl Cuts {
    pub fn of(self, resource: Resource) -> Option<f64> {
        match resource {
            Resource::Gpus => self.gpus,
            Resource::Cores => self.cores,
            Resource::Memory => self.memory,
            Resource::Time => self.time,
        }
    }
}

impl RunRow<'_> {
    /// Returns the run's size, in the units of [`Cuts`].
    pub fn had(&self, resource: Resource) -> Option<f64> {
        match resource {
            Resource::Gpus => self.gpus.held,
            Resource::Cores => self.cores.held,
            Resource::Memory => self.memory.held,
            Resource::Time => self.time_limit.map(|limit| limit.0),
        }
    }

    /// Whether there is a figure for all that the run held.
    pub fn is_measured(&self) -> bool {
        let measured_gpus = self.gpus.measured.map_or(0.0, |gpus| gpus.of);
        self.cores.measured.is_some()
            && self.memory.measured.is_some()
            && measured_gpus >= self.gpus.held.unwrap_or(0.0)
    }

    #[must_use]
    pub fn without_request(self) -> Self {
        Self { next_request: "".into(), tool_request: None, ..self }
    }

    pub fn shown_user(&self) -> &str {
        self.user.as_deref().unwrap_or("-")
    }
}
