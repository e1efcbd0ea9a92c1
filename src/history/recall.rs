//! What the store knows of one workload, for a job that has ended or is about to be submitted.

use std::io;

use super::store::{Index, Row};
use super::workload::Workload;
use crate::advice::{Listed, Member, Policy, Sketch, proof_of_harm, shortlist};
use crate::model::{Run, Seconds, UnixTime};
use crate::sys::clock;

/// A workload's history goes back this far.
pub const PERIOD: Seconds = Seconds(30.0 * 86_400.0);

/// Keeps those of `rows` that ended within the period `before`, and older ones that show a cut to have done harm.
pub fn keep_recent(rows: &mut Vec<Row>, before: UnixTime, policy: &Policy) {
    let is_recent = |row: &Row| before.since(row.ended_at()) <= PERIOD;
    if !rows.iter().all(is_recent) {
        let proof = proof_of_harm(rows, policy);
        let mut positions = 0..;
        rows.retain(|row| {
            positions.next().is_some_and(|position| proof.contains(&position)) || is_recent(row)
        });
    }
}

fn rows_like(job: &Run, before: UnixTime, index: &Index, policy: &Policy) -> io::Result<Vec<Row>> {
    if let Some(failure) = index.failure() {
        return Err(io::Error::other(failure));
    }
    let mut rows = index.digest(Workload::key(job))?;
    keep_recent(&mut rows, before, policy);
    rows.retain(|row| !(job.state.has_ended() && row.is_of(job)));
    Ok(rows)
}

/// Returns those of the workload's other runs that decide `job`'s request, in the order that they started. `job` may
/// have ended, or may stand for one that has yet to start.
pub fn others_like(job: &Run, index: &Index, policy: &Policy) -> io::Result<Vec<Member<Run>>> {
    let has_ended = job.state.has_ended();
    let rows = rows_like(job, if has_ended { job.ended_at() } else { clock::now() }, index, policy)?;
    let own =
        if has_ended { rows.partition_point(|row| row.started_at() <= job.started_at) } else { rows.len() };
    let mut sketches: Vec<Sketch> = rows.iter().map(|row| row.sketch).collect();
    sketches.insert(own, Sketch::of_run(job, &Policy::default()));

    let load = |Listed { position, stand_in }| {
        let mut run = index.load(&rows[position - usize::from(position > own)])?;
        run.check_coverage();
        Ok(Member { run, stands: true, stand_in })
    };
    shortlist(&sketches, own, policy).into_iter().filter(|kept| kept.position != own).map(load).collect()
}

/// Returns the workload's latest runs, the last first. It reads no more of them than are taken.
pub fn latest_like<'a>(
    job: &Run,
    index: &'a Index,
    policy: &Policy,
) -> io::Result<impl Iterator<Item = io::Result<Run>> + use<'a>> {
    Ok(rows_like(job, clock::now(), index, policy)?.into_iter().rev().map(|row| index.load(&row)))
}

/// Returns how many runs of `task`'s array are stored.
pub fn ended_tasks(task: &Run, index: &Index) -> io::Result<u32> {
    let rows = index.digest(Workload::key(task))?;
    Ok(rows.iter().filter(|row| row.id().submitted() == task.id.submitted()).map(|row| row.sketch.runs).sum())
}
