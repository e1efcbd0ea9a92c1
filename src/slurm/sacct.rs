//! Reads one job's runs and steps from accounting.

use std::io;

use super::tres::Tres;
use super::{command, values};
use crate::sys::clock::Deadline;
use crate::usage::{Allocation, Bytes, JobId, JobState, Seconds, StepId, StepRecord, UnixTime};

/// No column holds a user's text, so nothing can forge a row.
const FORMAT: &str = "--format=JobIDRaw,UID,State,Start,ElapsedRaw,NNodes,NTasks,AllocTRES,TotalCPU,MaxRSS,TRESUsageInTot,TRESUsageInMax";

/// One run of a job: a requeued job has several, and a recycled id brings strangers'.
#[derive(Debug)]
pub struct Run {
    pub raw_id: u32,
    pub uid: Option<u32>,
    pub state: Option<JobState>,
    pub started_at: Option<UnixTime>,
    pub allocation: Allocation,
    pub steps: Vec<StepRecord>,
}

/// Every run of the job, and of its other components.
pub fn runs_of(job: JobId, deadline: Deadline) -> io::Result<Vec<Run>> {
    // The raw id that equals an array's id would select every task.
    let selector = if job.array.is_some() { job.to_string() } else { job.raw.to_string() };
    let arguments = ["--jobs", &selector, "--duplicates", "--noheader", "--parsable2", "--noconvert", "--local", FORMAT];
    Ok(parse(&command::run("sacct", &arguments, deadline)?))
}

fn parse(text: &str) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for line in text.lines() {
        let Ok([id, uid, state, start, elapsed, nodes, tasks, tres, cpu, largest, total, most]) =
            <[&str; 12]>::try_from(line.split('|').collect::<Vec<_>>())
        else {
            continue;
        };
        let (state, started_at) = (JobState::parse(state), start.parse().ok().map(UnixTime));
        let Some((_, step)) = id.split_once('.') else {
            let run = |raw_id| Run { raw_id, uid: uid.parse().ok(), state, started_at, allocation: Tres(tres).allocation(), steps: Vec::new() };
            runs.extend(id.parse().ok().map(run));
            continue;
        };
        // A step of a heterogeneous job may be written as `0+1`.
        let (Some(run), Some(step)) = (runs.last_mut(), step.split('+').next().and_then(StepId::parse)) else { continue };
        let cpu_in = |tres| Tres(tres).get("cpu").and_then(values::duration);
        run.steps.push(StepRecord {
            step,
            state,
            started_at,
            elapsed: elapsed.parse().ok().map(Seconds),
            nodes: nodes.parse().ok(),
            tasks: tasks.parse().ok(),
            // Some releases leave TotalCPU at zero.
            cpu_time: values::duration(cpu).into_iter().chain(cpu_in(total)).reduce(Seconds::max),
            busiest_task_cpu: cpu_in(most),
            largest_task: values::size(largest, Bytes(1)),
            all_tasks: Tres(total).get("mem").and_then(|memory| values::size(memory, Bytes(1))),
        });
    }
    runs
}
