mod gpus;
mod groups;
mod guards;
mod harm;
mod margins;
mod measurement;
mod programs;
mod proof;
mod properties;
mod safety;
mod ties;
mod wording;
mod workflows;

use super::{Advice, GroupAdvice, HeldBack, Hold, Member, Members, Policy, Unstarted};
use crate::model::fixtures::{HOUR, Spec, inventory};
use crate::model::{Bytes, Inventory, JobId, Resource, Run, UnixTime};

fn advise(job: &Run) -> Advice {
    advise_on(job, |_| ())
}

fn advise_on(job: &Run, change: impl FnOnce(&mut Inventory)) -> Advice {
    let mut inventory = inventory();
    change(&mut inventory);
    super::advise(job, &inventory, &Policy::default())
}

/// Advises on runs that were submitted one after another.
fn advise_all(runs: impl IntoIterator<Item = Run>) -> GroupAdvice {
    advise_group(&numbered(runs), Unstarted::None, &inventory())
}

/// Gives each run the next id, and a start after the last one's.
fn numbered(runs: impl IntoIterator<Item = Run>) -> Vec<Run> {
    let number = |(raw, run): (u32, Run)| Run {
        id: JobId::plain(raw),
        started_at: UnixTime(run.started_at.0 + f64::from(raw)),
        ..run
    };
    (1..).zip(runs).map(number).collect()
}

fn advise_group(runs: &[Run], unstarted: Unstarted, inventory: &Inventory) -> GroupAdvice {
    let members = Members { count: runs.len(), at: &|position| Member::of(&runs[position]) };
    super::advise_group(&members, unstarted, inventory, &Policy::default())
}

fn request(job: &Run) -> String {
    request_on(job, |_| ())
}

fn request_on(job: &Run, change: impl FnOnce(&mut Inventory)) -> String {
    advise_on(job, change).options().join(" ")
}

fn rules(advice: &Advice) -> Vec<&str> {
    advice.findings.iter().map(|finding| finding.rule.name()).collect()
}

fn hold(advice: &Advice, wanted: Resource) -> Option<Hold> {
    advice
        .held_back
        .iter()
        .find(|HeldBack { resource, .. }| *resource == wanted)
        .map(|held| held.reason.clone())
}

/// Returns a job with four times the cores, eight times the memory and 24 times the time that it uses.
fn wasteful() -> Spec {
    Spec { cpus_per_task: 16, peak: Bytes::gib(1), time_limit: HOUR * 24.0, ..Spec::new() }
}
