//! The four sizes of a job.

use super::facts::Facts;
use crate::model::{Bytes, JobState, Resource, Seconds};

/// A size for each resource, in the units of [`Evidence`](super::evidence::Evidence).
///
/// In a plan, `None` leaves a resource as it is. In what a job has or would get, it means unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sizes {
    pub gpus: Option<u32>,
    pub cores: Option<u32>,
    pub memory: Option<Bytes>,
    pub time: Option<Seconds>,
}

impl Sizes {
    /// Returns what the job has now.
    pub fn of(facts: &Facts<'_>) -> Self {
        let job = facts.job;
        Self {
            gpus: facts.gpus_per_node(),
            cores: facts.layout.map(|layout| layout.cpus_per_task),
            memory: facts.memory_allocated(),
            time: job.time_limit().or(job.known_elapsed().filter(|_| job.state == JobState::Timeout)),
        }
    }

    /// Returns one of the sizes as a plain number, for comparing with another of its kind.
    pub fn number(self, resource: Resource) -> Option<f64> {
        match resource {
            Resource::Gpus => self.gpus.map(f64::from),
            Resource::Cores => self.cores.map(f64::from),
            Resource::Memory => self.memory.map(Bytes::as_f64),
            Resource::Time => self.time.map(|time| time.0),
        }
    }

    pub fn clear(&mut self, resource: Resource) {
        match resource {
            Resource::Gpus => self.gpus = None,
            Resource::Cores => self.cores = None,
            Resource::Memory => self.memory = None,
            Resource::Time => self.time = None,
        }
    }

    /// Whether both sizes of `resource` are known, and this one is the smaller.
    pub fn is_below(self, other: Self, resource: Resource) -> bool {
        self.number(resource).zip(other.number(resource)).is_some_and(|(ours, theirs)| ours < theirs)
    }
}
