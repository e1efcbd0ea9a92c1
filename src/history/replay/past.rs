//! The runs that are to be replayed, each in a few numbers, so that a site's year fits in memory.

use std::collections::HashMap;

use crate::advice::{Work, hash};
use crate::history::workload::Workload;
use crate::model::{
    Accounting, Allocation, Bytes, Inventory, JobId, JobNode, JobState, Measured, NodeReport, Request, Run,
    Seconds, StepId, Submission, UnixTime,
};
use crate::slurm::sacct::AccountedRun;

/// A time in whole seconds since 1970.
pub type Second = u32;

#[derive(Clone, Copy)]
pub struct PastRun {
    pub id: JobId,
    pub workload: u32,
    /// When it is sized: at its submission, or for a task of an array, which is resized while it waits, at its start.
    pub sized_at: Second,
    pub started_at: Second,
    /// It is the latest time there is for a run that has not ended.
    pub ended_at: Second,
    pub state: JobState,
    elapsed: u32,
    /// These are zero where they are not known. Memory is that of one node.
    memory_mib: u32,
    limit_seconds: u32,
    peak: u64,
    pub cpus: u32,
    pub nodes: u32,
    gpus: u16,
    /// The place in [`Past::settings`] of its partition and the like.
    setting: u32,
    input: u32,
    has_whole_peak: bool,
    has_failed_step: bool,
    was_out_of_memory: bool,
    was_resized: bool,
}

#[derive(Default)]
pub struct Past {
    pub runs: Vec<PastRun>,
    /// The runs that accounting gives no start or no length for.
    pub untimed: u32,
    pub has_submit_times: bool,
    workloads: HashMap<u64, u32>,
    /// These are the parts of a submission that the cluster's limits go by.
    settings: Vec<Submission>,
    setting_places: HashMap<u64, u32>,
}

impl Past {
    pub fn workloads(&self) -> usize {
        self.workloads.len()
    }

    pub fn add(&mut self, accounted: &AccountedRun, inventory: &Inventory) {
        if !accounted.has_run() {
            return;
        }
        let Some(started_at) = accounted.started_at.filter(|_| accounted.has_length()) else {
            self.untimed += 1;
            return;
        };
        let (run, _) = accounted.job(inventory);
        let memory = run.memory().value().copied();
        let second = |time: UnixTime| time.0 as Second;
        let submitted_at =
            accounted.submitted_at.filter(|&time| time <= started_at && run.id.array.is_none());
        let ended_at = second(accounted.ended_at.unwrap_or_else(|| run.ended_at()));
        let count = self.workloads.len() as u32;
        let workload = hash((Workload::of(&run.submission, None), run.id.het.map(|(_, offset)| offset)));
        let past = PastRun {
            id: run.id,
            workload: *self.workloads.entry(workload).or_insert(count),
            sized_at: second(submitted_at.unwrap_or(started_at)),
            started_at: second(started_at),
            ended_at: if run.state.has_ended() { ended_at } else { Second::MAX },
            state: run.state,
            elapsed: run.elapsed.0 as u32,
            memory_mib: run.allocation.memory.map_or(0, |all| all.split(run.node_count()).whole_mib() as u32),
            limit_seconds: run.time_limit().map_or(0, |limit| limit.0 as u32),
            peak: memory.map_or(0, |memory| memory.peak.0),
            cpus: run.allocation.cpus.unwrap_or(0),
            nodes: run.node_count(),
            gpus: run.allocation.gpus.unwrap_or(0) as u16,
            setting: self.setting_of(&run.submission),
            input: Work::of(&run).input() as u32,
            has_whole_peak: memory.is_some_and(|memory| memory.complete),
            has_failed_step: run.accounting().is_some_and(|rows| rows.failure().is_some()),
            was_out_of_memory: run.ran_out_of_memory(),
            was_resized: run.resized,
        };
        self.has_submit_times |= accounted.submitted_at.is_some();
        self.runs.push(past);
    }

    fn setting_of(&mut self, submission: &Submission) -> u32 {
        let Submission { cluster, account, partition, qos, .. } = submission;
        let has_terminal = submission.is_session();
        *self.setting_places.entry(hash((cluster, account, partition, qos, has_terminal))).or_insert_with(
            || {
                let [cluster, account, partition, qos] =
                    [cluster, account, partition, qos].map(Option::clone);
                self.settings.push(Submission {
                    cluster,
                    account,
                    partition,
                    qos,
                    has_terminal,
                    ..Submission::default()
                });
                self.settings.len() as u32 - 1
            },
        )
    }

    /// Returns the run as it was submitted, with nothing that it went on to do.
    pub fn as_submitted(&self, past: &PastRun) -> Run {
        let node = JobNode { name: String::new(), cpus: None, report: NodeReport::Unsampled };
        let cpus = Some(past.cpus).filter(|&cpus| cpus > 0);
        Run {
            // The input has a task's index already.
            id: JobId::plain(past.id.raw),
            submission: Submission {
                arguments: Some(past.input.to_string()),
                ..self.settings[past.setting as usize].clone()
            },
            state: JobState::Pending,
            request: Measured::Value(Request { time_limit: past.time_limit(), cpus, ..Request::default() }),
            allocation: Allocation {
                cpus,
                memory: past.memory().map(|memory| memory.times(past.nodes)),
                gpus: Some(past.gpus.into()),
                ..Allocation::default()
            },
            nodes: vec![node; past.nodes as usize],
            ..Run::blank()
        }
    }

    pub fn as_ended(&self, past: &PastRun) -> Run {
        let accounting = Accounting {
            settled: past.has_whole_peak,
            node_memory: past.peak(),
            memory: past.peak().map(|peak| peak.times(past.nodes)),
            out_of_memory: past.was_out_of_memory,
            failed_step: past.has_failed_step.then_some(StepId(0)),
            ..Accounting::default()
        };
        Run {
            state: past.state,
            elapsed: past.elapsed(),
            resized: past.was_resized,
            accounting: Some(Measured::Value(accounting)),
            ..self.as_submitted(past)
        }
    }
}

impl PastRun {
    pub fn memory(&self) -> Option<Bytes> {
        (self.memory_mib > 0).then(|| Bytes::mib(self.memory_mib.into()))
    }

    pub fn time_limit(&self) -> Option<Seconds> {
        (self.limit_seconds > 0).then(|| Seconds(self.limit_seconds.into()))
    }

    pub fn peak(&self) -> Option<Bytes> {
        (self.peak > 0).then_some(Bytes(self.peak))
    }

    pub fn elapsed(&self) -> Seconds {
        Seconds(self.elapsed.into())
    }
}
