//! What Slurm's accounting knows of a run.

use super::{Bytes, Exit, JobState, Seconds, StepId, UnixTime};

/// A job may have any number of steps; the longest are kept.
const STEPS_KEPT: usize = 32;
/// A step with less than this share of the CPU time is not where the work was done.
const MINOR_STEP: f64 = 0.05;
/// The processes that start a step, or keep the extern step open, hold less than this.
const LAUNCHER_MEMORY: Bytes = Bytes::mib(16);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accounting {
    /// Whether every step's figures had arrived.
    pub settled: bool,
    pub cpu_time: Option<Seconds>,
    /// The most that steps running at the same time held, each at its peak.
    pub memory: Option<Bytes>,
    /// The same for the fullest node, taking the largest task's peak for each task there.
    pub node_memory: Option<Bytes>,
    pub out_of_memory: bool,
    /// The first step that failed, even if it is not among those kept.
    pub failed_step: Option<StepId>,
    /// The job's own row has far more CPU time than its steps' rows add up to, so some are missing.
    pub lacks_steps: bool,
    pub step_count: u32,
    pub steps: Vec<StepRecord>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StepRecord {
    pub step: StepId,
    pub state: Option<JobState>,
    pub exit: Option<Exit>,
    pub started_at: Option<UnixTime>,
    pub elapsed: Option<Seconds>,
    pub nodes: Option<u32>,
    pub tasks: Option<u32>,
    pub cpu_time: Option<Seconds>,
    pub busiest_task_cpu: Option<Seconds>,
    /// `MaxRSS`: the largest single task's peak.
    pub largest_task: Option<Bytes>,
    /// The sum of the tasks' peaks.
    pub all_tasks: Option<Bytes>,
    /// `gres/gpuutil` and `gres/gpumem`: peaks, not means, and summed over the GPUs.
    pub gpu_percent: Option<u32>,
    pub gpu_memory: Option<Bytes>,
}

impl StepRecord {
    fn task_count(&self) -> Option<u32> {
        self.tasks.or_else(|| self.step.is_script().then_some(1))
    }

    /// Returns what the step's tasks held together. Slurm records zero when it never polled the step.
    pub fn memory(&self) -> Option<Bytes> {
        let estimate = || Some(self.largest_task?.times(self.task_count().unwrap_or(1)));
        self.all_tasks.or_else(estimate).filter(|&memory| memory > Bytes::ZERO)
    }

    fn node_memory(&self) -> Option<Bytes> {
        let all = self.memory()?;
        let nodes = self.nodes.unwrap_or(1).max(1);
        let crowded =
            self.largest_task.zip(self.task_count()).map(|(task, tasks)| task.times(tasks.div_ceil(nodes)));
        Some(crowded.map_or(all, |crowded| crowded.min(all)))
    }
}

impl Accounting {
    /// Returns a step that failed. Records from before `failed_step` was stored have only their kept steps.
    pub fn failure(&self) -> Option<StepId> {
        self.failed_step.or_else(|| first_failure(&self.steps))
    }

    pub fn from_steps(mut steps: Vec<StepRecord>) -> Self {
        let was_polled = was_polled(&steps);
        let mut accounting = Self {
            settled: !steps.is_empty()
                && steps
                    .iter()
                    .all(|step| step.step == StepId::EXTERN || step.state.is_none_or(JobState::has_ended)),
            cpu_time: steps.iter().filter_map(|step| step.cpu_time).reduce(|a, b| a + b),
            memory: simultaneous_peak(&steps, StepRecord::memory).filter(|_| was_polled),
            node_memory: simultaneous_peak(&steps, StepRecord::node_memory).filter(|_| was_polled),
            out_of_memory: steps.iter().any(|step| step.state == Some(JobState::OutOfMemory)),
            failed_step: first_failure(&steps),
            lacks_steps: false,
            step_count: steps.len() as u32,
            steps: Vec::new(),
        };
        if steps.len() > STEPS_KEPT {
            steps.sort_by(|a, b| b.elapsed.unwrap_or_default().0.total_cmp(&a.elapsed.unwrap_or_default().0));
            steps.truncate(STEPS_KEPT);
            steps.sort_by_key(|step| step.step);
            steps.shrink_to_fit();
        }
        accounting.steps = steps;
        accounting
    }
}

/// Slurm's first poll of a step finds nothing, or only what starts it. So small figures are the job's only if every
/// step that did its work has one.
fn was_polled(steps: &[StepRecord]) -> bool {
    let working = || steps.iter().filter(|step| step.step != StepId::EXTERN);
    let are_all_polled = working().next().is_some() && working().all(|step| step.memory().is_some());
    are_all_polled || steps.iter().any(|step| step.memory() >= Some(LAUNCHER_MEMORY))
}

/// Finds a step of `srun`'s that did not finish its work.
///
/// Slurm calls a step CANCELLED both when it crashed with a signal and when it was stopped. Stopping a step
/// is no failure if it did little of the work, as is true of a monitor that ran in the background.
fn first_failure(steps: &[StepRecord]) -> Option<StepId> {
    let all_work: Seconds = steps.iter().filter_map(|step| step.cpu_time).sum();
    let has_failed = |step: &&StepRecord| match step.state {
        Some(JobState::Cancelled) => {
            step.exit.is_some_and(Exit::is_failure_of_its_own)
                || step.cpu_time.is_none_or(|work| work > all_work * MINOR_STEP + Seconds(1.0))
        }
        Some(JobState::Failed | JobState::OutOfMemory | JobState::Timeout | JobState::NodeFail) => true,
        _ => false,
    };
    steps.iter().filter(|step| step.step < StepId::INTERACTIVE).find(has_failed).map(|step| step.step)
}

/// Adds up the steps that overlap in time. Steps without times are taken to run one after another.
fn simultaneous_peak(steps: &[StepRecord], memory: fn(&StepRecord) -> Option<Bytes>) -> Option<Bytes> {
    let mut peak = steps.iter().filter_map(memory).max()?;
    let mut changes = Vec::new();
    for step in steps {
        if let (Some(size), Some(start), Some(elapsed)) = (memory(step), step.started_at, step.elapsed)
            && elapsed > Seconds::ZERO
        {
            changes.extend([(start.0 as i64, true, size), ((start.0 + elapsed.0) as i64, false, size)]);
        }
    }
    changes.sort_unstable();
    let mut held = Bytes::ZERO;
    for (_, starts, size) in changes {
        held = if starts { held + size } else { held - size };
        peak = peak.max(held);
    }
    Some(peak)
}
