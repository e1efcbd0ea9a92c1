//! Picks, from any number of a workload's runs, the few that decide its request.
//!
//! A request goes by the largest runs, by how many there were, and by those that went wrong. The rest are only counted.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::harm;
use super::margin::LARGEST;
use super::policy::Policy;
use super::sketch::{Ending, Sketch, StandIn};
use super::witness::{USUAL_STOPS, USUAL_TIMEOUTS, quit_early};
use crate::model::{Resource, Seconds};

/// Up to this many runs are all kept.
pub const ALL_UP_TO: usize = 24;
/// This many of the latest runs are kept, and as many of the latest that were troubled.
const LATEST: usize = 3;
const LATEST_HARMS: usize = 8;
/// Each of these kinds of troubled run can rule out a cut below what it had, or call for more.
const HOLD_ON_TO_THEIR_SIZE: [fn(&Sketch) -> bool; 4] = [
    Sketch::keeps_all,
    Sketch::was_stopped_steady,
    |run| run.ending() == Ending::OutOfMemory,
    |run| run.ending() == Ending::TimedOut,
];

/// A run that is kept.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub position: usize,
    pub stand_in: StandIn,
}

/// `runs` are in the order that they started, and the request is for a job like the one at `reference`.
pub fn shortlist<T: AsRef<Sketch>>(runs: &[T], reference: usize, policy: &Policy) -> Vec<Listed> {
    let all = || runs.iter().map(AsRef::as_ref).enumerate();
    if runs.len() <= ALL_UP_TO {
        return all().map(|(position, run)| Listed { position, stand_in: run.stand_in() }).collect();
    }
    let longest = Seconds(all().map(|(_, run)| run.elapsed).fold(0.0, f32::max).into());
    let work = runs[reference].as_ref().work;
    let is_in_sample = |run: &Sketch| {
        run.has_no_doubt()
            && !run.is_restart()
            && run.work.is_comparable_to(work)
            && !quit_early(Seconds(run.elapsed.into()), longest, policy)
    };
    let sample = || all().filter(|(_, run)| is_in_sample(run));

    let mut kept: BTreeSet<usize> = (runs.len() - LATEST..runs.len()).chain([reference]).collect();
    kept.extend(sample().rev().take(LATEST).map(|(position, _)| position));
    let outside_sample = all().rev().filter(|&(position, run)| position != reference && !is_in_sample(run));
    kept.extend(outside_sample.take(1).map(|(position, _)| position));
    kept.extend(largest(sample(), LARGEST, |run| run.peak));
    kept.extend(largest(sample(), LARGEST, |run| run.elapsed));
    kept.extend(largest(all(), 1, |run| run.peak));
    kept.extend(largest(all(), 1, |run| run.elapsed));
    let open = open_troubles(runs);
    let troubled = || open.iter().map(|&position| (position, runs[position].as_ref()));
    kept.extend(open.iter().rev().take(LATEST));
    // A few stops, even settled ones, show that being stopped is the workload's usual end.
    let stopped = || all().rev().filter(|(_, run)| run.was_stopped_steady());
    let timed_out = stopped().filter(|(_, run)| run.ending() == Ending::TimedOut);
    kept.extend(
        stopped().take(USUAL_STOPS).chain(timed_out.take(USUAL_TIMEOUTS)).map(|(position, _)| position),
    );
    for resource in Resource::ALL {
        kept.extend(largest(all(), 2, |run| run.floor(resource)));
        kept.extend(largest(all().filter(|(_, run)| !is_troubled(run)), 1, |run| run.floor(resource)));
        for holds_on in HOLD_ON_TO_THEIR_SIZE {
            kept.extend(largest(troubled().filter(|(_, run)| holds_on(run)), 1, |run| {
                run.had(resource).max(0.0)
            }));
        }
    }
    let harms = harm::find(runs, policy);
    let of_reference = harms.iter().filter(|harm| harm.harmed == reference);
    kept.extend(
        harms.iter().rev().take(LATEST_HARMS).chain(of_reference).flat_map(|harm| [harm.harmed, harm.worked]),
    );
    // The reference is judged anew, by the last run of the same work that went well and by the longest.
    let went_well = || {
        all().take(reference).filter(|(_, run)| run.ending() == Ending::Worked && run.work.is_same_as(work))
    };
    kept.extend(went_well().next_back().map(|(position, _)| position));
    kept.extend(largest(went_well(), 1, |run| run.elapsed));
    add_partners(runs, &mut kept);

    // The runs that are left out are counted with one that is kept, in the sample if they are and outside it if not.
    let mut left_out = [0_u32; 2];
    for (_, run) in all() {
        left_out[usize::from(is_in_sample(run))] += run.runs;
    }
    for run in kept.iter().map(|&position| runs[position].as_ref()) {
        left_out[usize::from(is_in_sample(run))] -= 1;
    }
    let listed = |position: usize| {
        let others = &mut left_out[usize::from(is_in_sample(runs[position].as_ref()))];
        let runs = if position == reference { 1 } else { 1 + std::mem::take(others) };
        let is_unharmed = harms.binary_search_by_key(&position, |harm| harm.harmed).is_err();
        Listed { position, stand_in: StandIn { runs, is_unharmed } }
    };
    kept.into_iter().map(listed).collect()
}

fn is_troubled(run: &Sketch) -> bool {
    !run.has_no_doubt() || run.is_restart()
}

/// Returns the positions of the `count` runs with the largest `figure`. Of equal ones, the latest are taken.
fn largest<'a>(
    runs: impl DoubleEndedIterator<Item = (usize, &'a Sketch)>,
    count: usize,
    figure: impl Fn(&Sketch) -> f32,
) -> impl Iterator<Item = usize> {
    let mut top: Vec<(f32, usize)> = Vec::with_capacity(count + 1);
    for (position, run) in runs.rev() {
        let figure = figure(run);
        if top.get(count - 1).is_none_or(|&(least, _)| figure > least) {
            top.insert(top.partition_point(|&(other, _)| other >= figure), (figure, position));
            top.truncate(count);
        }
    }
    top.into_iter().map(|(_, position)| position)
}

/// Returns the positions of the troubled runs that the last completion of the same work has not settled.
fn open_troubles<T: AsRef<Sketch>>(runs: &[T]) -> Vec<usize> {
    let all = || runs.iter().map(AsRef::as_ref).enumerate();
    let mut completions: HashMap<u64, Option<usize>> =
        all().filter(|(_, run)| is_troubled(run)).map(|(_, run)| (run.work.input, None)).collect();
    for (position, run) in all().filter(|(_, run)| run.has_no_doubt()) {
        if let Some(last) = completions.get_mut(&run.work.input) {
            *last = Some(position);
        }
    }
    let is_settled = |position: usize, run: &Sketch| {
        completions[&run.work.input].filter(|&last| last > position).is_some_and(|last| {
            let completed = runs[last].as_ref();
            let may_have_resumed = run.ending() == Ending::TimedOut && completed.elapsed < run.elapsed;
            run.was_cut_short() && completed.work.is_same_as(run.work) && !may_have_resumed
        })
    };
    all()
        .filter(|&(position, run)| is_troubled(run) && !is_settled(position, run))
        .map(|(position, _)| position)
        .collect()
}

/// A troubled run is judged by the later run that settled it, and a restart by the leg before it.
fn add_partners<T: AsRef<Sketch>>(runs: &[T], kept: &mut BTreeSet<usize>) {
    let troubled = kept.iter().map(|&position| runs[position].as_ref()).filter(|run| is_troubled(run));
    let mut wanted: HashSet<(u64, bool)> =
        troubled.flat_map(|run| [(run.work.input, true), (run.work.input, false)]).collect();
    for (position, run) in runs.iter().map(AsRef::as_ref).enumerate().rev() {
        if !wanted.is_empty() && wanted.remove(&(run.work.input, run.has_no_doubt())) {
            kept.insert(position);
        }
    }
}
