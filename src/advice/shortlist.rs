//! Picks, from any number of a workload's runs, the few that decide its request.
//!
//! A request goes by the largest runs, by how many there were, and by those that went wrong. The rest are only counted.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::harm;
use super::margin::LARGEST;
use super::policy::Policy;
use super::sketch::Sketch;
use super::witness::quit_early;
use crate::model::{Resource, Seconds};

/// Up to this many runs are all kept.
pub const ALL_UP_TO: usize = 24;
/// This many of the latest runs are kept, and as many of the latest that were troubled or harmed.
const LATEST: usize = 3;

/// A run that is kept.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    pub position: usize,
    /// How many runs it now stands for.
    pub runs: u32,
}

/// `runs` are in the order that they started, and the request is for a job like the one at `reference`.
pub fn shortlist<T: AsRef<Sketch>>(runs: &[T], reference: usize, policy: &Policy) -> Vec<Listed> {
    let all = || runs.iter().map(AsRef::as_ref).enumerate();
    if runs.len() <= ALL_UP_TO {
        return all().map(|(position, run)| Listed { position, runs: run.runs }).collect();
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
    for resource in Resource::ALL {
        let plain = all().filter(|(_, run)| !is_troubled(run));
        kept.extend(largest(plain, 1, |run| run.floor(resource)));
        kept.extend(largest(troubled(), 2, |run| run.floor(resource)));
    }
    let harms = harm::find(runs, policy);
    let of_reference = harms.iter().filter(|harm| harm.harmed == reference);
    kept.extend(
        harms.iter().rev().take(LATEST).chain(of_reference).flat_map(|harm| [harm.harmed, harm.worked]),
    );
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
        Listed { position, runs: if position == reference { 1 } else { 1 + std::mem::take(others) } }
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

/// Returns the positions of the troubled runs whose work has not completed since.
fn open_troubles<T: AsRef<Sketch>>(runs: &[T]) -> Vec<usize> {
    let mut by_input = HashMap::<u64, Vec<usize>>::new();
    for (position, run) in runs.iter().map(AsRef::as_ref).enumerate() {
        if run.has_no_doubt()
            && let Some(earlier) = by_input.get_mut(&run.work.input)
        {
            earlier.retain(|&earlier| !runs[earlier].as_ref().work.is_same_as(run.work));
        }
        if is_troubled(run) {
            by_input.entry(run.work.input).or_default().push(position);
        }
    }
    let mut open: Vec<usize> = by_input.into_values().flatten().collect();
    open.sort_unstable();
    open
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
