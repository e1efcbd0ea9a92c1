//! What a log needs to know of its job, and how its figures become the job's.

use anyhow::{Result, ensure};

use super::GpuLog;
use crate::model::{
    Allocation, GpuSharing, JobId, JobNode, JobState, Measured, NodeReport, NodeUsage, Reason, Run, Seconds,
    Submission, UnixTime,
};

/// Slurm gives a job's start and length in whole seconds, so a sample may be this far outside them.
const ROUNDING: Seconds = Seconds(1.0);

/// The facts of a job that decide how its log is read. None of them is known for a log that is read alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobFacts {
    pub start: Option<UnixTime>,
    pub elapsed: Option<Seconds>,
    pub gpus_per_node: Option<usize>,
}

impl JobFacts {
    pub fn of(job: &Run) -> Self {
        Self {
            start: Some(job.started_at).filter(|start| start.0 > 0.0),
            elapsed: job.known_elapsed(),
            gpus_per_node: job.allocation.gpus.map(|gpus| gpus.div_ceil(job.node_count()) as usize),
        }
    }

    /// Whether a sample taken at this time counts. All do if the job's start is unknown.
    pub fn includes(&self, time: UnixTime) -> bool {
        let (Some(start), Some(elapsed)) = (self.start, self.elapsed) else { return true };
        (-ROUNDING.0..=elapsed.0 + ROUNDING.0).contains(&(time.0 - start.0))
    }
}

impl GpuLog {
    /// Returns a job of which only the GPUs are known.
    pub fn alone(self, name: &str) -> Run {
        let usage = NodeUsage {
            gpus: Measured::Value(self.gpus),
            ..NodeUsage::unsampled(UnixTime::default(), self.length, Reason::NotInLog)
        };
        Run {
            id: JobId::NONE,
            submission: Submission { name: Some(name.into()), ..Submission::default() },
            state: JobState::Ended,
            exit: None,
            started_at: UnixTime::default(),
            elapsed: if self.is_timed { self.length } else { Seconds::ZERO },
            request: Measured::missing(Reason::OnlyGpuLog),
            allocation: Allocation::default(),
            nodes: vec![JobNode {
                name: String::new(),
                cpus: None,
                report: NodeReport::Sampled(Box::new(usage)),
            }],
            ..Run::blank()
        }
    }

    /// Gives the GPUs to the first node of the job that the log was read for.
    pub fn join(mut self, job: &mut Run) -> Result<()> {
        ensure!(job.has_run(), "job {} never ran, so the GPU log cannot be its own", job.id);
        ensure!(
            !self.gpus.is_empty(),
            "no sample of the GPU log falls within job {}'s run; if it was written in another time zone, set TZ",
            job.id
        );
        if JobFacts::of(job).gpus_per_node.is_some_and(|allocated| self.gpus.len() > allocated) {
            for gpu in &mut self.gpus {
                gpu.sharing = GpuSharing::Unconfirmed;
            }
        }
        let blank = NodeUsage::unsampled(job.started_at, job.elapsed, Reason::NotSampled);
        if let Some(node) = job.nodes.first_mut() {
            let others = node.usage().cloned().unwrap_or(blank);
            node.report =
                NodeReport::Sampled(Box::new(NodeUsage { gpus: Measured::Value(self.gpus), ..others }));
        }
        Ok(())
    }
}
