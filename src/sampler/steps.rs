//! The job's running steps on this node, and what their options add up to.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::time::Duration;

use super::processes;
use crate::node::StepStart;
use crate::usage::{Seconds, StepId};

#[derive(Default)]
pub struct Steps {
    running: BTreeMap<StepId, StepStart>,
    /// Steps that have run, the extern step aside.
    pub count: u32,
    pub first_at: Option<Seconds>,
    /// What holds between steps: the interval of the last step that had none of its own.
    jobs_interval: Option<Duration>,
}

impl Steps {
    pub fn start(&mut self, start: StepStart, now: Seconds) {
        if start.step != StepId::EXTERN {
            self.first_at.get_or_insert(now);
            self.count = self.count.saturating_add(1);
            if !start.own_interval {
                self.jobs_interval = start.gpu_interval;
            }
        }
        self.running.insert(start.step, start);
    }

    pub fn get(&self, step: StepId) -> Option<&StepStart> {
        self.running.get(&step)
    }

    pub fn end(&mut self, step: StepId) -> Option<StepStart> {
        self.running.remove(&step)
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    /// Steps whose slurmstepd died without a word.
    pub fn lost(&self) -> Vec<StepId> {
        self.running
            .values()
            .filter(|start| processes::state(start.stepd).is_none())
            .map(|start| start.step)
            .collect()
    }

    /// The shortest interval that a running `srun` step wants; the job's own if none is running.
    pub fn gpu_interval(&self) -> Option<Duration> {
        let mut sruns = self.running.values().filter(|start| start.step < StepId::INTERACTIVE).peekable();
        if sruns.peek().is_none() {
            self.jobs_interval
        } else {
            sruns.filter_map(|start| start.gpu_interval).min()
        }
    }

    pub fn wants_log(&self, name: &str) -> bool {
        self.running.values().any(|start| start.log.as_deref() == Some(name))
    }

    /// Slurm suspends all of a job's steps together, so one tells.
    pub fn is_suspended(&self) -> bool {
        self.running.values().rfind(|start| start.step != StepId::EXTERN).is_some_and(|start| {
            start
                .cgroups
                .is_frozen()
                .unwrap_or_else(|| start.first_task.and_then(processes::state) == Some('T'))
        })
    }
}
