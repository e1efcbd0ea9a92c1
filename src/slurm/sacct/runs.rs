//! Gathers rows into runs, compactly: a history may hold hundreds of thousands.

use std::collections::HashMap;
use std::fmt::Display;

use super::columns::Column;
use super::row::{AskedMemory, Row, TimeLimit};
use crate::slurm::WATCH_STEP;
use crate::slurm::tres::Tres;
use crate::usage::{Allocation, Exit, JobId, JobState, Seconds, StepId, StepRecord, UnixTime};

const MAX_WARNINGS: usize = 20;
/// The columns that [`Run::text`] keeps, in its order.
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
/// The controller's clock and a node's may differ by this much, and a prolog may take this long.
const CLOCK_SKEW: Seconds = Seconds(2.0);
const LONGEST_PROLOG: Seconds = Seconds::minutes(60.0);

/// One run of a job: a requeued job has several, and a recycled id brings strangers'.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: JobId,
    pub waiting_tasks: u32,
    pub uid: Option<u32>,
    pub state: Option<JobState>,
    pub started_at: Option<UnixTime>,
    pub ended_at: Option<UnixTime>,
    pub allocation: Allocation,
    pub steps: Vec<StepRecord>,
    pub(super) elapsed: Option<Seconds>,
    pub(super) nodes: Option<u32>,
    pub(super) cpu_time: Option<Seconds>,
    pub(super) exit: Option<Exit>,
    pub(super) limit: TimeLimit,
    pub(super) asked_cpus: Option<u32>,
    pub(super) asked_memory: Option<AskedMemory>,
    /// Each ends in NUL.
    text: Box<str>,
}

impl Run {
    fn of(row: &Row<'_>) -> Self {
        let texts = TEXTS.iter().map(|&column| row.text[column as usize]).filter(|_| !row.is_step);
        let mut text = String::with_capacity(texts.clone().map(|part| part.len() + 1).sum());
        for part in texts {
            text.push_str(&part[..part.bytes().position(|byte| byte == 0).unwrap_or(part.len())]);
            text.push('\0');
        }
        Self {
            id: row.id,
            waiting_tasks: row.waiting_tasks,
            uid: row.uid,
            state: row.figures.state,
            started_at: row.figures.started_at,
            ended_at: row.ended_at,
            allocation: row.allocation.clone(),
            steps: Vec::new(),
            elapsed: row.figures.elapsed,
            nodes: row.figures.nodes,
            cpu_time: row.figures.cpu_time,
            exit: row.exit,
            limit: row.limit,
            asked_cpus: row.asked_cpus,
            asked_memory: row.asked_memory,
            text: text.into(),
        }
    }

    /// A function from a column of [`TEXTS`] to its text, if it has any.
    pub(super) fn text<'a>(&'a self) -> impl Fn(Column) -> Option<&'a str> {
        let (mut texts, mut start) = ([""; TEXTS.len()], 0);
        let ends = self.text.bytes().enumerate().filter(|&(_, byte)| byte == 0);
        for (text, (end, _)) in texts.iter_mut().zip(ends) {
            (*text, start) = (&self.text[start..end], end + 1);
        }
        move |wanted| {
            Some(texts[TEXTS.iter().position(|&column| column == wanted)?]).filter(|text| !text.is_empty())
        }
    }
}

#[derive(Debug, Default)]
#[allow(clippy::struct_field_names)]
pub struct Runs {
    pub runs: Vec<Run>,
    pub warnings: Vec<String>,
    /// Each job's latest run.
    latest: HashMap<JobId, usize>,
    /// Steps whose job's row has not come, with what a job can borrow from them if it never does.
    orphans: HashMap<JobId, Run>,
    warned: Vec<Column>,
}

impl Runs {
    pub(super) fn warn(&mut self, warning: String) {
        match self.warnings.len() {
            ..MAX_WARNINGS => self.warnings.push(warning),
            MAX_WARNINGS => self.warnings.push("further warnings are not shown".into()),
            _ => {}
        }
    }

    pub(super) fn warn_once(&mut self, about: Column, warning: impl Display) {
        if !self.warned.contains(&about) {
            self.warned.push(about);
            self.warn(warning.to_string());
        }
    }

    pub(super) fn add(&mut self, row: &Row<'_>) -> Result<(), String> {
        if row.is_step && row.text[Column::JobName as usize] == WATCH_STEP {
            return Ok(());
        }
        let last = self.runs.len().checked_sub(1).filter(|&last| self.runs[last].id == row.id);
        let known = last
            .or_else(|| self.latest.get(&row.id).copied())
            .filter(|&index| self.runs[index].waiting_tasks == 0);
        if row.is_step {
            let run = match known {
                Some(index) => &mut self.runs[index],
                None => self.orphans.entry(row.id).or_insert_with(|| {
                    let held = Tres(row.text[Column::AllocTRES as usize]).allocation();
                    Run {
                        cpu_time: None,
                        allocation: Allocation { cpus: row.allocation.cpus, ..held },
                        ..Run::of(row)
                    }
                }),
            };
            // The same row twice comes from joining files that overlap.
            if !run.steps.iter().rev().take(8).any(|step| *step == row.figures) {
                // Most jobs have two or three steps, and there may be very many jobs.
                run.steps.reserve_exact(match run.steps.len() {
                    0 => 2,
                    2 | 3 => 1,
                    _ => 0,
                });
                run.steps.push(row.figures.clone());
            }
            return Ok(());
        }
        if known.is_some() && row.figures.largest_task.is_some() {
            return Err(format!(
                "job {} comes again, with a step's figures: a spreadsheet may have turned \"{0}.0\" into \"{0}\"",
                row.id
            ));
        }
        let mut run = Run::of(row);
        run.steps = self.orphans.remove(&row.id).map(|orphan| orphan.steps).unwrap_or_default();
        match known.filter(|&index| run.started_at.is_some() && self.runs[index].started_at == run.started_at)
        {
            // A later look at the same run.
            Some(index) => self.runs[index] = run,
            None => {
                self.latest.insert(row.id, self.runs.len());
                self.runs.push(run);
            }
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) {
        let mut orphans: Vec<Run> = std::mem::take(&mut self.orphans).into_values().collect();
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
    }
}

/// The run that the user began at about `start`. Until it reaches the database, only older ones with its id are there.
pub fn this_run(runs: &[Run], raw_id: u32, uid: u32, start: Option<UnixTime>) -> Option<&Run> {
    let began_then = |began: UnixTime| {
        start.is_none_or(|start| began.since(start) <= CLOCK_SKEW && start.since(began) < LONGEST_PROLOG)
    };
    let candidates = runs
        .iter()
        .filter(|run| run.id.raw == raw_id && run.uid == Some(uid) && run.started_at.is_some_and(began_then));
    candidates.max_by_key(|run| run.started_at.map(|time| time.0 as i64))
}
