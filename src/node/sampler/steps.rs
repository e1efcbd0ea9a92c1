//! The job's running steps on this node, and what their options add up to.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::time::Duration;

use crate::measure::host::cgroup::Freezer;
use crate::measure::host::processes;
use crate::model::messages::StepStart;
use crate::model::{Seconds, StepId};

#[derive(Default)]
pub struct Steps {
    running: BTreeMap<StepId, StepStart>,
    /// Steps that have run, the extern step aside.
    pub count: u32,
    pub first_at: Option<Seconds>,
    /// What holds between steps: the interval of the last step that had none of its own.
    jobs_interval: Option<Duration>,
    /// The freezer of the step that was last asked about is kept open.
    freezer: Option<(StepId, Option<Freezer>)>,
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

    pub fn have_oom_kill(&self) -> bool {
        self.running.values().any(|start| start.cgroups.oom_kills() > 0)
    }

    /// Steps whose slurmstepd died without a word.
    pub fn lost(&self) -> Vec<StepId> {
        self.running
            .values()
            .filter(|start| !processes::exists(start.stepd))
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

    /// Has the GPUs sampled at the job's own interval, if they are to be and `begin` finds some.
    pub fn sample_without_a_step(&mut self, begin: impl FnOnce() -> bool) {
        let interval = self.running.get(&StepId::EXTERN).and_then(|start| start.gpu_interval);
        if self.jobs_interval.is_none() && interval.is_some() && begin() {
            self.jobs_interval = interval;
        }
    }

    pub fn wants_log(&self, name: &str) -> bool {
        self.running.values().any(|start| start.log.as_deref() == Some(name))
    }

    /// Slurm suspends all of a job's steps together, so one tells.
    pub fn is_suspended(&mut self) -> bool {
        let Some(start) = self.running.values().rfind(|start| start.step != StepId::EXTERN) else {
            return false;
        };
        self.freezer.take_if(|(step, _)| *step != start.step);
        match &self.freezer.get_or_insert_with(|| (start.step, start.cgroups.freezer())).1 {
            Some(freezer) => freezer.is_frozen(),
            None => start.first_task.and_then(processes::state) == Some('T'),
        }
    }
}
