//! A tally for each user's workloads, in memory that does not grow without end.

use std::collections::HashMap;

use super::tally::{Tally, Waste};
use super::uptake::NameTag;
use crate::advice::hash;
use crate::model::{JobId, RunRow};

/// With more workloads than this, the half that could free the least is forgotten.
const MAX_WORKLOADS: usize = 40_000;
const JOBS_KEPT: usize = 3;
/// GPUs come first, so for every this many workloads one is shown for its cores and memory alone.
const SHOWN_FOR_EACH_OTHER: usize = 3;

pub struct WorkloadTally {
    pub user: Box<str>,
    pub name: Box<str>,
    pub tally: Tally,
    pub worst_jobs: Worst<JobId>,
}

/// The few jobs that could free the most, the worst first.
pub struct Worst<T>(Vec<(Waste, T)>);

impl<T> Default for Worst<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Worst<T> {
    /// `job` is called only if the run is among the `kept` worst so far.
    pub fn offer(&mut self, waste: Waste, kept: usize, job: impl FnOnce() -> T) {
        let place = self.0.partition_point(|(other, _)| other.compare(waste).is_ge());
        if place < kept {
            self.0.truncate(kept - 1);
            self.0.reserve_exact(1);
            self.0.insert(place, (waste, job()));
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, job)| job)
    }

    pub fn wasteful(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter(|(waste, _)| waste.is_any()).map(|(_, job)| job)
    }
}

#[derive(Default)]
pub struct Workloads {
    by_name: HashMap<u64, Box<WorkloadTally>>,
    /// Some were forgotten, so one that came back has too little.
    pub is_thinned: bool,
}

pub fn key_of(row: &RunRow<'_>) -> u64 {
    hash((row.shown_user(), &row.workload))
}

impl Workloads {
    pub fn add(&mut self, key: u64, row: &RunRow<'_>, run: &Tally) {
        if self.by_name.len() >= MAX_WORKLOADS {
            self.forget_lesser_half();
        }
        let workload = self.by_name.entry(key).or_insert_with(|| {
            Box::new(WorkloadTally {
                user: row.shown_user().into(),
                name: row.workload.as_ref().into(),
                tally: Tally::default(),
                worst_jobs: Worst::default(),
            })
        });
        workload.tally.add(run);
        workload.worst_jobs.offer(run.waste(), JOBS_KEPT, || row.id);
    }

    /// What is kept is the worst for GPUs and the worst for the rest, in equal parts.
    fn forget_lesser_half(&mut self) {
        const KEPT_EACH: usize = MAX_WORKLOADS / 4;
        let mut all: Vec<(Waste, u64)> =
            self.by_name.iter().map(|(&key, workload)| (workload.tally.waste(), key)).collect();
        let (.., rest) = all.select_nth_unstable_by(KEPT_EACH, |a, b| b.0.compare(a.0));
        let (.., lesser) = rest.select_nth_unstable_by(KEPT_EACH, |a, b| {
            b.0.apart_from_gpus().total_cmp(&a.0.apart_from_gpus())
        });
        for (_, key) in lesser {
            self.by_name.remove(key);
        }
        self.is_thinned = true;
    }

    /// Returns the `count` that could free the most, and after those any of the worst few for cores and memory.
    pub fn most_wasteful(&self, count: usize) -> Vec<&WorkloadTally> {
        let mut all: Vec<&WorkloadTally> = self
            .by_name
            .values()
            .map(AsRef::as_ref)
            .filter(|workload| workload.tally.waste().is_any())
            .collect();
        all.sort_by(|a, b| {
            b.tally.compare(&a.tally).then_with(|| (&a.user, &a.name).cmp(&(&b.user, &b.name)))
        });
        let others = |&place: &usize| all[place].tally.waste().apart_from_gpus();
        let mut by_others: Vec<usize> = (0..all.len()).filter(|place| others(place) > 0.0).collect();
        by_others.sort_by(|a, b| others(b).total_cmp(&others(a)));
        let added = by_others.into_iter().take(count / SHOWN_FOR_EACH_OTHER).filter(|&place| place >= count);
        (0..count.min(all.len())).chain(added).map(|place| all[place]).collect()
    }

    pub fn tagged(&self, tag: NameTag) -> Option<&WorkloadTally> {
        self.by_name.iter().find(|&(&key, _)| key as NameTag == tag).map(|(_, workload)| workload.as_ref())
    }
}
