//! One row of accounting, typed.

use super::accounted_run::{AccountedRun, AskedMemory, LostFigures, Texts};
use super::cells::{Cells, Parser};
use super::columns::Column;
use super::ids::identify;
use crate::model::{Allocation, Bytes, Exit, JobState, Seconds, StepId, StepRecord};
use crate::slurm::tres::Tres;
use crate::slurm::{WATCH_STEP, values};

pub struct Row<'a> {
    /// A step's has no texts, and of its allocation only the cores.
    pub run: AccountedRun,
    /// For a job's own row, its `step` means nothing.
    pub figures: StepRecord,
    pub is_step: bool,
    pub is_watch: bool,
    pub held: Tres<'a>,
    pub unread: Vec<(Column, &'static str)>,
}

impl<'a> Row<'a> {
    pub fn parse(cells: &Cells<'a>) -> Result<Self, String> {
        let mut parser = Parser { cells, unread: Vec::new() };
        let (id, waiting_tasks, step) = identify(cells)?;
        let started_at = parser.moment(Column::Start);
        let ended_at = parser.moment(Column::End);
        let whole_seconds = parser
            .get(Column::ElapsedRaw, "a number of seconds", |text| values::decimal(text).map(Seconds))?;
        let elapsed = whole_seconds
            .or(parser.duration(Column::Elapsed)?)
            .or_else(|| Some(ended_at?.since(started_at?)));
        let held = parser.tres(Column::AllocTRES)?;
        let asked = parser.tres(Column::ReqTRES)?;
        let total = parser.tres(Column::TRESUsageInTot)?;
        let most = parser.tres(Column::TRESUsageInMax)?;
        let parts = parser
            .duration(Column::UserCPU)?
            .zip(parser.duration(Column::SystemCPU)?)
            .map(|(user, system)| user + system);
        let used = |tres: Tres<'_>, name| {
            tres.get(name).and_then(|size| values::size(size, Bytes(1))).filter(|&size| size > Bytes::ZERO)
        };
        let cpu_in = |tres: Tres<'_>| tres.get("cpu").and_then(values::duration);
        let tasks = parser.count(Column::NTasks)?;
        // Some releases leave TotalCPU at zero.
        let cpu_time = [parser.duration(Column::TotalCPU)?.or(parts), cpu_in(total)]
            .into_iter()
            .flatten()
            .reduce(Seconds::max);
        let figures = StepRecord {
            step: step.unwrap_or(StepId(0)),
            state: parser.state()?,
            exit: parser.cell(Column::ExitCode).and_then(exit),
            started_at,
            elapsed,
            nodes: parser
                .count(Column::NNodes)?
                .or_else(|| held.count("node"))
                .or(parser.count(Column::ReqNodes)?),
            tasks,
            cpu_time: cpu_time.or_else(|| Some(parser.mean_cpu_time()? * f64::from(tasks?))),
            busiest_task_cpu: cpu_in(most),
            largest_task: parser
                .get(Column::MaxRSS, "a size such as 4G", |text| values::size_or_marker(text, Bytes(1)))?
                .flatten()
                .or_else(|| used(most, "mem")),
            all_tasks: used(total, "mem"),
            gpu_percent: total.count("gres/gpuutil").filter(|&percent| percent > 0 && percent < 10_000_000),
            gpu_memory: used(total, "gres/gpumem"),
        };
        let mut allocation = if step.is_none() { held.allocation() } else { Allocation::default() };
        allocation.cpus = allocation.cpus.or(parser.count(Column::AllocCPUS)?);
        let is_step = step.is_some();
        let run = AccountedRun {
            id,
            waiting_tasks,
            uid: parser.cell(Column::UID).and_then(|uid| uid.parse().ok()),
            state: figures.state,
            submitted_at: if is_step { None } else { parser.moment(Column::Submit) },
            started_at,
            ended_at,
            allocation,
            steps: Vec::new(),
            largest_step: None,
            lost: if is_step { lost_figures(&figures, &parser.unread) } else { LostFigures::default() },
            elapsed,
            nodes: figures.nodes,
            cpu_time: figures.cpu_time,
            exit: if figures.state == Some(JobState::Failed) { figures.exit } else { None },
            resized: cells.text[Column::State as usize].eq_ignore_ascii_case("RESIZING"),
            limit: parser.limit()?,
            asked_cpus: asked.count("cpu").or(parser.count(Column::ReqCPUS)?),
            asked_memory: parser.asked_memory()?.or_else(|| asked.memory().map(AskedMemory::Total)),
            texts: if is_step { Texts::default() } else { Texts::of(&cells.text) },
        };
        let is_watch = is_step && cells.text[Column::JobName as usize] == WATCH_STEP;
        Ok(Self { run, figures, is_step, is_watch, held, unread: parser.unread })
    }
}

fn lost_figures(step: &StepRecord, unread: &[(Column, &str)]) -> LostFigures {
    let lacks_any = |columns: &[Column]| unread.iter().any(|(column, _)| columns.contains(column));
    LostFigures {
        cpu_time: step.cpu_time.is_none()
            && lacks_any(&[Column::TotalCPU, Column::UserCPU, Column::SystemCPU, Column::AveCPU]),
        memory: step.memory().is_none() && lacks_any(&[Column::MaxRSS]),
    }
}

/// `CODE:SIGNAL`.
fn exit(text: &str) -> Option<Exit> {
    match text.split(':').map(|part| part.parse::<u8>().ok()).collect::<Option<Vec<_>>>()?.as_slice() {
        [_, signal, ..] if *signal > 0 => Some(Exit::Signal(*signal)),
        parts => parts.first().copied().map(Exit::Code),
    }
}
