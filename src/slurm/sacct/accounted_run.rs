//! One run as accounting has it, held compactly: a history may have hundreds of thousands.

use super::columns::{COUNT, Column};
use crate::model::{Allocation, Bytes, Exit, JobId, JobState, Seconds, StepRecord, UnixTime};

const TEXTS: [Column; 12] = [
    Column::JobName,
    Column::User,
    Column::Account,
    Column::Partition,
    Column::QOS,
    Column::Cluster,
    Column::NodeList,
    Column::WorkDir,
    Column::SubmitLine,
    Column::Comment,
    Column::AdminComment,
    Column::Constraints,
];

/// A requeued job has several, and a recycled id brings strangers'.
#[derive(Clone, Debug)]
pub struct AccountedRun {
    pub id: JobId,
    /// The tasks of an array that have not been given rows of their own; else 0.
    pub waiting_tasks: u32,
    pub uid: Option<u32>,
    pub state: Option<JobState>,
    pub submitted_at: Option<UnixTime>,
    pub started_at: Option<UnixTime>,
    pub ended_at: Option<UnixTime>,
    pub allocation: Allocation,
    pub steps: Vec<StepRecord>,
    /// The most memory that one step held, from a source that does not list the steps.
    pub largest_step: Option<Bytes>,
    pub(super) lost: LostFigures,
    /// Slurm ends a job's row and begins another when the job changes its size. This is set on both.
    pub(super) resized: bool,
    pub(super) elapsed: Option<Seconds>,
    pub(super) nodes: Option<u32>,
    pub(super) cpu_time: Option<Seconds>,
    pub(super) exit: Option<Exit>,
    pub(super) limit: TimeLimit,
    pub(super) asked_cpus: Option<u32>,
    pub(super) asked_memory: Option<AskedMemory>,
    pub(super) texts: Texts,
}

/// The figures that one of a run's steps had, but that could not be read. The other steps' are then only a part.
#[derive(Clone, Copy, Debug, Default)]
pub struct LostFigures {
    pub cpu_time: bool,
    pub memory: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AskedMemory {
    Total(Bytes),
    PerCpu(Bytes),
    PerNode(Bytes),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TimeLimit {
    #[default]
    Unknown,
    Partitions,
    Unlimited,
    Of(Seconds),
}

/// The columns of [`TEXTS`], end to end.
#[derive(Clone, Debug, Default)]
pub struct Texts {
    joined: Box<str>,
    ends: [u32; TEXTS.len()],
}

impl Texts {
    pub fn of(cells: &[&str; COUNT]) -> Self {
        let parts = TEXTS.map(|column| cells[column as usize]);
        let mut length = 0;
        let ends = parts.map(|part| {
            length += part.len() as u32;
            length
        });
        Self { joined: parts.concat().into(), ends }
    }

    /// Returns a column's text, unless it is empty.
    pub fn get(&self, column: Column) -> Option<&str> {
        let index = TEXTS.iter().position(|&kept| kept == column)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.joined.get(start as usize..self.ends[index] as usize).filter(|text| !text.is_empty())
    }
}
