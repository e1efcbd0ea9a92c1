//! The runs that a command is about, each from the best source that has it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use super::Observer;
use crate::advice::{self, Advice, Assessment, Policy, advise_group};
use crate::history::{Group, GroupKind};
use crate::model::{Inventory, JobId, JobState, Measured, Run, Seconds, Submission, UnixTime};
use crate::slurm::sacct::AccountedRun;

/// A node's idea of when a run began is this close to the controller's, or else later, but within the run.
const CLOCK_SKEW: Seconds = Seconds(5.0);

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Stored(&'a Assessment),
    Accounted(&'a AccountedRun),
}

impl<'a> Entry<'a> {
    pub fn id(self) -> JobId {
        match self {
            Self::Stored(stored) => stored.job.id,
            Self::Accounted(run) => run.id,
        }
    }

    pub fn state(self) -> JobState {
        match self {
            Self::Stored(stored) => stored.job.state,
            Self::Accounted(run) => run.state.unwrap_or(JobState::Ended),
        }
    }

    pub fn started_at(self) -> UnixTime {
        match self {
            Self::Stored(stored) => stored.job.started_at,
            Self::Accounted(run) => run.started_at.unwrap_or_default(),
        }
    }

    pub fn ended_at(self) -> UnixTime {
        match self {
            Self::Stored(stored) => stored.job.ended_at(),
            Self::Accounted(run) => run.ended_at.unwrap_or_default(),
        }
    }

    /// Whether it ran, and has ended.
    pub fn is_finished(self) -> bool {
        self.state().has_ended() && !matches!(self, Self::Accounted(run) if !run.has_run())
    }

    /// One row can stand for all of an array's tasks that have not started.
    pub fn tasks(self) -> u32 {
        match self {
            Self::Stored(_) => 1,
            Self::Accounted(run) => run.waiting_tasks.max(1),
        }
    }

    pub fn submission(self) -> Cow<'a, Submission> {
        match self {
            Self::Stored(stored) => Cow::Borrowed(&stored.job.submission),
            Self::Accounted(run) => Cow::Owned(run.submission()),
        }
    }
}

pub struct Catalog {
    observer: &'static dyn Observer,
    stored: Vec<Assessment>,
    accounted: Vec<AccountedRun>,
    pub inventory: Inventory,
}

impl Catalog {
    /// A stored run replaces accounting's row for it, and borrows what only accounting knows.
    pub fn new(
        mut stored: Vec<Assessment>,
        mut accounted: Vec<AccountedRun>,
        observer: &'static dyn Observer,
    ) -> Self {
        stored.sort_by_key(|run| (run.job.id, run.job.started_at.0 as i64));
        stored.dedup_by_key(|run| (run.job.id, run.job.started_at.0 as i64));
        let mut by_raw_id = HashMap::<u32, Vec<&mut Run>>::new();
        for run in &mut stored {
            by_raw_id.entry(run.job.id.raw).or_default().push(&mut run.job);
        }
        accounted.retain(|run| {
            let is_same_run = |job: &Run| {
                let began_after =
                    run.started_at.is_some_and(|start| start.since(job.started_at) <= CLOCK_SKEW);
                began_after
                    && run.ended_at.map_or(
                        run.started_at.is_some_and(|start| job.started_at.since(start) <= CLOCK_SKEW),
                        |end| job.started_at <= end,
                    )
            };
            let Some(job) =
                by_raw_id.get_mut(&run.id.raw).and_then(|jobs| jobs.iter_mut().find(|job| is_same_run(job)))
            else {
                return true;
            };
            let known = run.submission();
            job.submission.comment = known.comment.or(job.submission.comment.take());
            job.submission.command_line = known.command_line;
            if !run.steps.is_empty() {
                job.accounting = Some(Measured::Value(run.accounting()));
            }
            false
        });
        Self { observer, stored, accounted, inventory: Inventory::default() }
    }

    /// Puts the figures so far in place of accounting's row for a run that goes on.
    pub fn add_running(&mut self, mut part: Assessment) {
        let is_same_run = |run: &mut AccountedRun| {
            run.id.raw == part.job.id.raw && run.state.is_some_and(|state| !state.has_ended())
        };
        let rows: Vec<AccountedRun> = self.accounted.extract_if(.., is_same_run).collect();
        part.job.accounting = rows.last().map(|run| Measured::Value(run.accounting()));
        self.stored.push(part);
    }

    /// By the id that `sbatch` printed, and within that in the order that they started.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries: Vec<_> = self
            .stored
            .iter()
            .map(Entry::Stored)
            .chain(self.accounted.iter().map(Entry::Accounted))
            .collect();
        entries.sort_by_key(|entry| {
            (
                entry.id().submitted(),
                !entry.is_finished(),
                entry.started_at().0 as i64,
                entry.id().het,
                entry.id().array,
            )
        });
        entries
    }

    pub fn job<'a>(&self, entry: Entry<'a>) -> Cow<'a, Run> {
        match entry {
            Entry::Stored(stored) => Cow::Borrowed(&stored.job),
            Entry::Accounted(run) => {
                let (job, problem) = run.job(&self.inventory);
                if let Some(problem) = problem {
                    self.observer.warn(&problem);
                }
                Cow::Owned(job)
            }
        }
    }

    /// A stored run keeps the advice that it was given.
    pub fn assess<'a>(&self, entry: Entry<'a>, policy: &Policy) -> (Cow<'a, Run>, Cow<'a, Advice>) {
        let job = self.job(entry);
        let advice = match entry {
            Entry::Stored(stored) => Cow::Borrowed(&stored.advice),
            Entry::Accounted(_) => Cow::Owned(advice::advise(&job, &self.inventory, policy)),
        };
        (job, advice)
    }

    /// `adjust` may fill in more of each run before it is judged.
    pub fn group(
        &self,
        kind: GroupKind,
        name: String,
        entries: &[Entry<'_>],
        policy: &Policy,
        adjust: impl Fn(&mut Cow<'_, Run>),
    ) -> Group {
        let mut states = BTreeMap::<JobState, u32>::new();
        for entry in entries {
            let runs = states.entry(entry.state()).or_default();
            *runs = runs.saturating_add(entry.tasks());
        }
        let mut finished: Vec<Entry<'_>> =
            entries.iter().copied().filter(|entry| entry.is_finished()).collect();
        finished.sort_by_key(|entry| entry.started_at().0 as i64);
        let jobs = finished.iter().map(|&entry| {
            let mut job = self.job(entry);
            adjust(&mut job);
            job
        });
        let latest = jobs.clone().next_back().map(Cow::into_owned);
        Group { kind, name, states, latest, advice: advise_group(jobs, &self.inventory, policy) }
    }
}
