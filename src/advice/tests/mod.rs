mod gpus;
mod groups;
mod guards;
mod measurement;
mod programs;
mod proof;
mod properties;
mod safety;
mod ties;
mod wording;

use super::{Advice, GroupAdvice, HeldBack, Hold, Member, Policy, Unstarted};
use crate::model::fixtures::{HOUR, Spec, inventory};
use crate::model::{Bytes, Inventory, JobId, Resource, Run};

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
    let numbered =
        |(raw, run): (u32, Run)| Member { run: Run { id: JobId::plain(raw), ..run }, stands: true };
    let members: Vec<_> = (1..).zip(runs).map(numbered).collect();
    super::advise_group(members.into_iter(), Unstarted::None, &inventory(), &Policy::default())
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
