//! Gathers rows into runs.

use std::collections::HashMap;
use std::sync::mpsc::SyncSender;

use super::accounted_run::AccountedRun;
use super::columns::Column;
use super::row::Row;
use crate::model::{Allocation, JobId, Seconds, StepId, UnixTime};

const MAX_WARNINGS: usize = 20;
/// Where runs are passed on, each is kept for at least this many later ones, in case more of its rows follow.
const BATCH: usize = 8192;
/// The controller's clock and a node's may differ by this much, and a prolog may take this long.
const CLOCK_SKEW: Seconds = Seconds(2.0);
const LONGEST_PROLOG: Seconds = Seconds::minutes(60.0);

#[derive(Debug, Default)]
#[allow(clippy::struct_field_names)]
pub struct Runs {
    pub runs: Vec<AccountedRun>,
    pub warnings: Vec<String>,
    /// Each job's latest among the first `indexed` runs. Ids mostly rise, and then none need be looked up.
    latest: HashMap<JobId, usize>,
    indexed: usize,
    highest: JobId,
    /// Steps whose job's row has not come, with what a job can borrow from them if it never does.
    orphans: HashMap<JobId, AccountedRun>,
    warned: Vec<Column>,
    receiver: Option<SyncSender<Vec<AccountedRun>>>,
    has_passed_on: bool,
    /// How many of the runs that have come began after `counted_from`, those that were passed on included.
    pub(super) count: usize,
    counted_from: UnixTime,
}

impl Runs {
    /// Returns runs that are not kept, but sent to `receiver` in batches.
    pub fn passing_on_to(receiver: SyncSender<Vec<AccountedRun>>) -> Self {
        Self { receiver: Some(receiver), ..Self::default() }
    }

    pub(super) fn counting_from(self, counted_from: UnixTime) -> Self {
        Self { counted_from, ..self }
    }

    fn pass_on_oldest(&mut self) {
        if let Some(receiver) = self.receiver.as_ref().filter(|_| self.runs.len() >= 2 * BATCH) {
            let _ = receiver.send(self.runs.drain(..BATCH).collect());
            self.latest.clear();
            self.indexed = 0;
            self.has_passed_on = true;
        }
    }

    pub fn warn(&mut self, warning: String) {
        match self.warnings.len() {
            _ if self.warnings.contains(&warning) => {}
            ..MAX_WARNINGS => self.warnings.push(warning),
            MAX_WARNINGS => self.warnings.push("further warnings are not shown".into()),
            _ => {}
        }
    }

    /// It is true once for each column.
    pub fn is_first_warning_about(&mut self, column: Column) -> bool {
        let is_first = !self.warned.contains(&column);
        self.warned.extend(is_first.then_some(column));
        is_first
    }

    fn latest_of(&mut self, id: JobId) -> Option<usize> {
        if id > self.highest {
            return None;
        }
        let last = self.runs.len().checked_sub(1)?;
        if self.runs[last].id == id {
            return Some(last);
        }
        self.latest.extend((self.indexed..=last).map(|index| (self.runs[index].id, index)));
        self.indexed = self.runs.len();
        self.latest.get(&id).copied()
    }

    pub fn add(&mut self, row: Row<'_>) -> Result<(), String> {
        let Row { mut run, figures, is_step, is_watch, held, .. } = row;
        if is_watch {
            return Ok(());
        }
        let known = self.latest_of(run.id).filter(|&index| self.runs[index].waiting_tasks == 0);
        if is_step {
            let lost = run.lost;
            let run = match known {
                Some(index) => &mut self.runs[index],
                None => self.orphans.entry(run.id).or_insert_with(|| AccountedRun {
                    cpu_time: None,
                    allocation: Allocation { cpus: run.allocation.cpus, ..held.allocation() },
                    ..run
                }),
            };
            run.lost.cpu_time |= lost.cpu_time;
            run.lost.memory |= lost.memory;
            // The same row twice comes from joining files that overlap.
            if !run.steps.iter().rev().take(8).any(|step| *step == figures) {
                // Most jobs have two or three steps, and there may be very many jobs.
                run.steps.reserve_exact(match run.steps.len() {
                    0 => 2,
                    2 | 3 => 1,
                    _ => 0,
                });
                run.steps.push(figures);
            }
            return Ok(());
        }
        if known.is_some() && figures.largest_task.is_some() {
            return Err(format!(
                "job {} comes again, with a step's figures: a spreadsheet may have turned \"{0}.0\" into \"{0}\"",
                run.id
            ));
        }
        if !self.orphans.is_empty()
            && let Some(orphan) = self.orphans.remove(&run.id)
        {
            run.steps = orphan.steps;
            run.lost = orphan.lost;
        }
        run.resized |= known.is_some_and(|index| self.runs[index].resized);
        match known.filter(|&index| run.started_at.is_some() && self.runs[index].started_at == run.started_at)
        {
            // A later look at the same run.
            Some(index) => self.runs[index] = run,
            None => {
                self.highest = self.highest.max(run.id);
                self.count += usize::from(run.started_at >= Some(self.counted_from));
                self.runs.push(run);
                self.pass_on_oldest();
            }
        }
        Ok(())
    }

    pub fn finish(&mut self) {
        if self.has_passed_on && !self.orphans.is_empty() {
            self.orphans.clear();
            self.warn(
                "some steps are far from their job's row, and were left out; keep sacct's own order".into(),
            );
        }
        let mut orphans: Vec<AccountedRun> = std::mem::take(&mut self.orphans).into_values().collect();
        orphans.sort_by_key(|run| run.id);
        for mut run in orphans {
            // Only the batch step spans the job, and even its state is not the job's.
            run.elapsed = run
                .steps
                .iter()
                .find(|step| step.step == StepId::BATCH)
                .map_or(run.elapsed, |batch| batch.elapsed);
            run.state = None;
            self.runs.push(run);
        }
        self.latest = HashMap::new();
        if let Some(receiver) = self.receiver.take() {
            let _ = receiver.send(std::mem::take(&mut self.runs));
        }
    }
}

/// The run that the user began at about `start`. Until it reaches the database, only older ones with its id are there.
pub fn this_run(
    runs: &[AccountedRun],
    raw_id: u32,
    uid: u32,
    start: Option<UnixTime>,
) -> Option<&AccountedRun> {
    let began_then = |began: UnixTime| {
        start.is_none_or(|start| began.since(start) <= CLOCK_SKEW && start.since(began) < LONGEST_PROLOG)
    };
    let candidates = runs
        .iter()
        .filter(|run| run.id.raw == raw_id && run.uid == Some(uid) && run.started_at.is_some_and(began_then));
    candidates.max_by_key(|run| run.started_at.map(|time| time.0 as i64))
}
