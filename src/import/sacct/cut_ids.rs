//! Restores the ids that fixed width cut short, such as `55500011_1.+` and `55500011_10+`.
//!
//! `sacct` prints a job's steps right below the job's own row, so the row above can complete a step's id. An id that
//! could be another job's is refused, since its figures would then count for the wrong job.

use crate::model::StepId;
use crate::slurm::sacct::columns::{COUNT, Column};
use crate::slurm::sacct::step_named;

const IDS: [Column; 2] = [Column::JobID, Column::JobIDRaw];
const NAMED_STEPS: [StepId; 3] = [StepId::BATCH, StepId::EXTERN, StepId::INTERACTIVE];
/// `sacct` fills these in only for a step.
const OF_STEPS: [Column; 4] = [Column::NTasks, Column::MaxRSS, Column::AveCPU, Column::TRESUsageInTot];
/// It leaves these blank for a step.
const OF_JOBS: [Column; 4] = [Column::Partition, Column::User, Column::Timelimit, Column::WorkDir];

type Row<'a> = [&'a str; COUNT];

/// What takes the place of a row's `JobID` and `JobIDRaw`. One that could not be restored is empty.
pub struct Restored {
    pub ids: [String; 2],
    pub caveat: Option<&'static str>,
}

/// Remembers the job that the rows above were about.
#[derive(Default)]
pub struct CutIds {
    /// Its `JobID` and `JobIDRaw`. One that is not known is empty.
    job: [String; 2],
    /// The columns of [`OF_JOBS`] that its own row had a value in.
    filled: Vec<Column>,
    /// Its own row was the last, so the next step is its first.
    awaits_first_step: bool,
    named_steps: Vec<StepId>,
    next_number: u32,
}

/// One of a row's ids, in its parts.
#[derive(Clone, Copy)]
struct Id<'a> {
    job: &'a str,
    step: Option<&'a str>,
    is_cut: bool,
}

impl<'a> Id<'a> {
    fn of(cell: &'a str) -> Self {
        // A range of waiting tasks is read as far as it goes.
        let start = cell.strip_suffix('+').filter(|_| !cell.contains('['));
        let text = start.unwrap_or(cell);
        let (job, step) = text.split_once('.').map_or((text, None), |(job, step)| (job, Some(step)));
        Self { job, step, is_cut: start.is_some() }
    }

    /// Returns the job's part if all of it is there, and else nothing.
    fn whole_job(self) -> &'a str {
        if self.is_cut && self.step.is_none() { "" } else { self.job }
    }

    fn could_be_of(self, job: &str) -> bool {
        if self.whole_job().is_empty() { job.starts_with(self.job) } else { job == self.job }
    }
}

impl CutIds {
    /// Takes each row in turn. It returns `None` for one whose ids are whole.
    pub fn restore(&mut self, row: &Row<'_>) -> Result<Option<Restored>, String> {
        let cells = IDS.map(|column| row[column as usize]);
        let ids = cells.map(Id::of);
        let cut = cells.iter().zip(ids).find_map(|(cell, id)| id.is_cut.then_some(cell));
        let refusal = || {
            format!(
                "sacct cut the JobID {:?} short, so its job is not known; use sacct -P",
                cut.unwrap_or(&"")
            )
        };
        let names_its_job = ids.iter().any(|id| !id.whole_job().is_empty());
        let is_step =
            ids.iter().any(|id| id.step.is_some()) || (!names_its_job && self.looks_like_a_step(row));

        if !(is_step && self.could_own(ids)) {
            if cut.is_some() && !names_its_job {
                return Err(refusal());
            }
            *self = Self {
                job: ids.map(|id| id.whole_job().into()),
                filled: OF_JOBS.into_iter().filter(|&column| !row[column as usize].is_empty()).collect(),
                awaits_first_step: !is_step,
                ..Self::default()
            };
        }
        if !is_step {
            let caveat = ids[0].is_cut.then_some(
                "sacct cut some JobIDs short, so those jobs go by JobIDRaw, apart from their arrays; use sacct -P",
            );
            return Ok(cut.map(|_| Restored { ids: self.job.clone(), caveat }));
        }

        let known_step = self.step_of(ids, row[Column::JobName as usize]);
        let step = known_step.unwrap_or(StepId(self.next_number));
        let is_repeated = self.named_steps.contains(&step);
        // A job has one batch step, so a second is another job's, and the rows are not in sacct's order.
        if is_repeated && !names_its_job {
            return Err(refusal());
        }
        self.awaits_first_step = false;
        if !NAMED_STEPS.contains(&step) {
            self.next_number = step.0.saturating_add(1);
        } else if !is_repeated {
            self.named_steps.push(step);
        }
        let with_step = |job: &String| if job.is_empty() { String::new() } else { format!("{job}.{step}") };
        let caveat = known_step
            .is_none()
            .then_some("sacct cut some steps' ids short, so they are numbered in their order; use sacct -P");
        Ok(cut.map(|_| Restored { ids: self.job.each_ref().map(with_step), caveat }))
    }

    fn looks_like_a_step(&self, row: &Row<'_>) -> bool {
        step_called(row[Column::JobName as usize]).is_some()
            || OF_STEPS.iter().any(|&column| !row[column as usize].is_empty())
            || self.filled.iter().any(|&column| row[column as usize].is_empty())
    }

    /// Whether a step with these ids can be one of this job's.
    fn could_own(&self, ids: [Id<'_>; 2]) -> bool {
        let mut known = ids.into_iter().zip(&self.job).filter(|(_, job)| !job.is_empty()).peekable();
        known.peek().is_some() && known.all(|(id, job)| id.could_be_of(job))
    }

    /// Returns which step a row is, if its ids, its name or its place tell.
    fn step_of(&self, ids: [Id<'_>; 2], name: &str) -> Option<StepId> {
        if let Some(whole) = ids.iter().filter(|id| !id.is_cut).find_map(|id| id.step) {
            return step_named(whole);
        }
        if let Some(start) = ids.iter().filter_map(|id| id.step).find(|start| !start.is_empty()) {
            return NAMED_STEPS.into_iter().find(|step| step.to_string().starts_with(start));
        }
        // Only sbatch makes arrays, and the batch step comes first.
        let is_first_of_a_task = name.is_empty() && self.awaits_first_step && self.job[0].contains('_');
        if is_first_of_a_task { Some(StepId::BATCH) } else { step_called(name) }
    }
}

/// Finds the step that Slurm itself gives this `JobName`, which may be cut short too.
fn step_called(name: &str) -> Option<StepId> {
    NAMED_STEPS.into_iter().find(|step| match name.strip_suffix('+') {
        Some(start) => start.len() > 3 && step.to_string().starts_with(start),
        None => step.to_string() == name,
    })
}
