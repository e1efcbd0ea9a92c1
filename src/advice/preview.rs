//! What the history says of a job that is being submitted, where that is worth interrupting its owner for.

use super::decision::Decision;
use super::facts::Facts;
use super::group::{MANY, Member, facts_of};
use super::need::Needs;
use super::policy::Policy;
use super::sizes::Sizes;
use super::sketch::{Ending, Work};
use super::witness::{Company, Witness};
use crate::model::{Bytes, Inventory, JobId, Resource, RuleId, Run};

/// Waste is large if the job could do with this share of its memory or cores, and would then free this much.
const LARGE_CUT: f64 = 1.0 / 3.0;
const MUCH_MEMORY: Bytes = Bytes::gib(1);
const MANY_CORES: u32 = 2;
/// Where the same work has not run, a kill is likely if most of this many latest runs needed more.
const LATEST: usize = 3;

/// Each amount is in the unit that [`Sizes::number`] has for its resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Warning {
    /// The `job` used more than is asked for, or `was_killed` with as much.
    LikelyKill {
        resource: Resource,
        asked: f64,
        job: JobId,
        needed: f64,
        was_killed: bool,
    },
    LargeWaste {
        resource: Resource,
        asked: f64,
        enough: f64,
        runs: u32,
    },
}

/// `job` has only its request and its allocation, and `others` are in the order that they started.
pub fn preview(others: &[Member<Run>], job: &Run, inventory: &Inventory, policy: &Policy) -> Option<Warning> {
    let runs: u32 = others.iter().map(|other| other.stand_in.runs).sum();
    let witness = |other: &Member<Run>| {
        Witness::of(&facts_of(&other.run, runs >= MANY, inventory, policy)).standing_for(other.stand_in)
    };
    let witnesses: Vec<Witness> = others.iter().map(witness).collect();
    let facts = Facts::of(job, inventory, policy);
    let work = Work::of(job);
    let now = Sizes::of(&facts);

    let kills = [(Resource::Memory, RuleId::OutOfMemory), (Resource::Time, RuleId::Timeout)];
    let mut kills = kills.into_iter().filter(|&(_, rule)| policy.is_on(rule));
    kills.find_map(|(resource, _)| likely_kill(&witnesses, work, now, resource)).or_else(|| {
        let needs = Needs::of(&witnesses, &Company::of(&witnesses, work, policy));
        let next = Decision::of(&facts, &needs).passed.grant().sizes;
        Resource::ALL.into_iter().find_map(|resource| {
            let (asked, enough) = now.number(resource).zip(next.number(resource))?;
            is_large_cut(resource, asked, enough).then_some(Warning::LargeWaste {
                resource,
                asked,
                enough,
                runs,
            })
        })
    })
}

fn is_large_cut(resource: Resource, asked: f64, enough: f64) -> bool {
    match resource {
        Resource::Gpus => enough < asked,
        Resource::Cores => enough <= asked * LARGE_CUT && asked - enough >= f64::from(MANY_CORES),
        Resource::Memory => enough <= asked * LARGE_CUT && asked - enough >= MUCH_MEMORY.as_f64(),
        // Unused time is not charged.
        Resource::Time => false,
    }
}

fn likely_kill(witnesses: &[Witness], work: Work, now: Sizes, resource: Resource) -> Option<Warning> {
    let asked = now.number(resource)?;
    let kill = if resource == Resource::Memory { Ending::OutOfMemory } else { Ending::TimedOut };
    let lacks = |witness: &&Witness| {
        let was_killed = witness.sketch.ending() == kill;
        let needed = match resource {
            _ if was_killed => witness.evidence.had().number(resource)?,
            Resource::Memory => witness.evidence.memory.seen?.as_f64(),
            _ => witness.elapsed.0,
        };
        let is_short = if was_killed { needed >= asked } else { needed > asked };
        is_short.then_some(Warning::LikelyKill { resource, asked, job: witness.id, needed, was_killed })
    };
    // A run that ended in any other way does not show whether it would have fitted.
    let telling = || {
        let latest_first =
            witnesses.iter().rev().filter(|witness| witness.sketch.work.is_comparable_to(work));
        latest_first.filter(|witness| [Ending::Worked, kill].contains(&witness.sketch.ending()))
    };
    if let Some(same) = telling().find(|witness| witness.sketch.work.is_same_as(work)) {
        return lacks(&same);
    }
    let latest: Vec<&Witness> = telling().take(LATEST).collect();
    let short: Vec<Warning> = latest.iter().filter_map(lacks).collect();
    short.first().copied().filter(|_| short.len() * 2 > latest.len())
}
