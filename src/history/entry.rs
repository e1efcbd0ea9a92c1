//! One run in a catalog, whichever source it is from.

use std::borrow::Cow;

use super::store::{Index, Row};
use crate::advice::StandIn;
use crate::model::{
    Accounting, JobId, JobNode, JobState, Measured, NodeReport, RecordPart, Run, ScriptFacts, Seconds,
    Submission, UnixTime,
};
use crate::slurm::sacct::AccountedRun;

/// An earlier run with the same id that ended longer ago than this was another job.
const LONGEST_REQUEUE: Seconds = Seconds(60.0 * 86_400.0);

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    /// Its record is read each time that it is needed, so that a long history takes little memory.
    Stored(&'a Row, Option<&'a Supplement>, &'a Index),
    /// The figures so far of a run that goes on.
    Running(&'a Run),
    /// The staff's copy of another user's run.
    Copied(&'a RecordPart),
    Accounted(&'a AccountedRun),
}

/// What only accounting knows of a stored run.
pub struct Supplement {
    comment: Option<String>,
    command_line: Option<String>,
    accounting: Option<Accounting>,
}

impl Supplement {
    pub fn of(run: &AccountedRun) -> Self {
        let Submission { comment, command_line, .. } = run.submission();
        Self { comment, command_line, accounting: (!run.steps.is_empty()).then(|| run.accounting()) }
    }

    pub fn has_comment(&self) -> bool {
        self.comment.is_some()
    }

    pub(super) fn add_to(&self, job: &mut Run) {
        let submission = &mut job.submission;
        submission.comment = self.comment.clone().or(submission.comment.take());
        submission.command_line = self.command_line.clone().or(submission.command_line.take());
        job.accounting = self.accounting.clone().map(Measured::Value).or(job.accounting.take());
    }
}

/// Reads a stored run. One whose record has been pruned meanwhile is a run of which nothing was measured.
pub fn stored_run(row: &Row, supplement: Option<&Supplement>, index: &Index) -> Run {
    let mut job = index.load(row).unwrap_or_else(|error| {
        let reason = format!("its record cannot be read: {error}");
        let report = NodeReport::Missing(reason.clone().into());
        Run {
            id: row.id(),
            state: row.state(),
            started_at: row.started_at(),
            elapsed: row.ended_at().since(row.started_at()),
            request: Measured::missing(reason),
            nodes: vec![JobNode { name: JobNode::UNKNOWN_NAME.into(), cpus: None, report }],
            ..Run::blank()
        }
    });
    supplement.inspect(|supplement| supplement.add_to(&mut job));
    job.check_coverage();
    job
}

impl<'a> Entry<'a> {
    pub fn id(self) -> JobId {
        match self {
            Self::Stored(row, ..) => row.id(),
            Self::Running(run) | Self::Copied(RecordPart { run, .. }) => run.id,
            Self::Accounted(run) => run.id,
        }
    }

    pub fn state(self) -> JobState {
        match self {
            Self::Stored(row, ..) => row.state(),
            Self::Running(run) | Self::Copied(RecordPart { run, .. }) => run.state,
            Self::Accounted(run) => run.state.unwrap_or(JobState::Ended),
        }
    }

    pub fn started_at(self) -> UnixTime {
        match self {
            Self::Stored(row, ..) => row.started_at(),
            Self::Running(run) | Self::Copied(RecordPart { run, .. }) => run.started_at,
            Self::Accounted(run) => run.started_at.unwrap_or_default(),
        }
    }

    pub fn ended_at(self) -> UnixTime {
        match self {
            Self::Stored(row, ..) => row.ended_at(),
            Self::Running(run) | Self::Copied(RecordPart { run, .. }) => run.ended_at(),
            Self::Accounted(run) => run.ended_at.unwrap_or_default(),
        }
    }

    pub fn has_started(self) -> bool {
        !matches!(self, Self::Accounted(run) if !run.has_run())
    }

    /// Whether it ran, and has ended.
    pub fn is_finished(self) -> bool {
        self.has_started() && self.state().has_ended()
    }

    /// Whether this is an earlier run of the same job as `later`, which has the same id.
    pub(super) fn is_leg_before(self, later: Self) -> bool {
        self.is_finished() && self.started_at() < later.started_at() && !self.is_of_another_job_than(later)
    }

    /// Whether this only shares its id with `later`, because Slurm reuses ids.
    pub fn is_of_another_job_than(self, later: Self) -> bool {
        let is_stale = self.is_finished()
            && self.ended_at().0 > 0.0
            && later.started_at().since(self.ended_at()) > LONGEST_REQUEUE;
        // A store has one user's runs.
        if matches!((self, later), (Self::Stored(..), Self::Stored(..))) {
            return is_stale;
        }
        let (ours, theirs) = (self.submission(), later.submission());
        is_stale || ours.user.as_ref().zip(theirs.user.as_ref()).is_some_and(|(ours, theirs)| ours != theirs)
    }

    /// Whether it is known to have run another body than that of `script`.
    pub fn has_other_body_than(self, script: &ScriptFacts) -> bool {
        matches!(self, Self::Stored(row, ..) if row.sketch.work.has_other_body_than(script))
    }

    /// One row can stand for all of an array's tasks that have not started.
    pub fn tasks(self) -> u32 {
        if let Self::Accounted(run) = self { run.waiting_tasks.max(1) } else { 1 }
    }

    /// It stands for more than itself only where a history has been thinned out.
    pub fn stand_in(self) -> StandIn {
        if let Self::Stored(row, ..) = self { row.sketch.stand_in() } else { StandIn::ITSELF }
    }

    pub fn submission(self) -> Cow<'a, Submission> {
        match self {
            Self::Stored(row, supplement, index) => Cow::Owned(stored_run(row, supplement, index).submission),
            Self::Running(run) | Self::Copied(RecordPart { run, .. }) => Cow::Borrowed(&run.submission),
            Self::Accounted(run) => Cow::Owned(run.submission()),
        }
    }
}
