//! Sizes past runs one after another, each from what was known at its submission, and scores the result.

mod past;

pub use past::{Past, PastRun};

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::convert::Infallible;

use super::recall::PERIOD;
use crate::advice::{InProgress, Policy, StandIn, Track};
use crate::model::{Bytes, Inventory, JobState, Seconds};
use crate::sys::parallel;
use past::Second;

/// The workloads are shared among threads in this many parts.
const PARTS: usize = 256;

/// What a run would have been given. A size that would have been left alone is zero.
#[derive(Clone, Copy, Default)]
pub struct Sizing {
    memory_mib: u32,
    limit_seconds: u32,
    /// The stated chance that it needs more, or zero.
    pub memory_risk: f32,
    pub time_risk: f32,
}

/// How one resource would have fared, over the runs that completed and have figures for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub runs: u32,
    pub cut: u32,
    pub failed: u32,
    /// How many failures the stated risks add up to.
    pub expected_failures: f64,
    /// What was held and not needed, in GiB-hours or core-hours: as it was, and with the advice. A run that would have
    /// failed pays for that try in full, and for a second with its own request.
    pub unused: f64,
    pub unused_with_advice: f64,
}

pub struct Replay {
    /// They are in the order that they were sized.
    pub runs: Vec<PastRun>,
    pub sized: Vec<Sizing>,
    pub workloads: usize,
    pub memory: Score,
    pub time: Score,
}

impl Sizing {
    pub fn memory(self) -> Option<Bytes> {
        (self.memory_mib > 0).then(|| Bytes::mib(self.memory_mib.into()))
    }

    pub fn time_limit(self) -> Option<Seconds> {
        (self.limit_seconds > 0).then(|| Seconds(self.limit_seconds.into()))
    }
}

impl Score {
    /// `weight` turns an amount of the resource into what it costs to hold.
    fn add(&mut self, used: f64, asked: f64, cut_to: Option<f64>, risk: f32, weight: f64) {
        let unused = (asked - used).max(0.0);
        let fails = cut_to.is_some_and(|given| used > given);
        self.runs += 1;
        self.cut += u32::from(cut_to.is_some());
        self.failed += u32::from(fails);
        self.expected_failures += f64::from(risk);
        self.unused += unused * weight;
        self.unused_with_advice +=
            weight * cut_to.map_or(unused, |given| if fails { given + unused } else { given - used });
    }

    /// Returns the waste with the advice as a share of the waste without.
    pub fn share_left(&self) -> Option<f64> {
        (self.unused > 0.0).then(|| self.unused_with_advice / self.unused)
    }

    pub fn share_failed(&self) -> Option<f64> {
        (self.runs > 0).then(|| f64::from(self.failed) / f64::from(self.runs))
    }
}

impl Replay {
    pub fn of(mut past: Past, inventory: &Inventory, policy: &Policy) -> Self {
        let policy = Policy { takes_figures_as_exact: true, ..policy.clone() };
        past.runs.sort_unstable_by_key(|run| (run.sized_at, run.id, run.started_at));
        // Files that overlap have some runs twice.
        past.runs.dedup_by_key(|run| (run.id, run.started_at, run.workload));
        let mut by_workload: Vec<u32> = (0..past.runs.len() as u32).collect();
        by_workload.sort_by_key(|&place| past.runs[place as usize].workload);
        let workload_at = |place: u32| past.runs[place as usize].workload;
        let workloads: Vec<&[u32]> =
            by_workload.chunk_by(|&a, &b| workload_at(a) == workload_at(b)).collect();

        let mut sized = vec![Sizing::default(); past.runs.len()];
        let size = |&places| (places, size_in_turn(places, &past, inventory, &policy));
        let at_a_time = workloads.len().div_ceil(PARTS).max(1);
        let Ok(()) =
            parallel::in_order_by(at_a_time, &workloads, size, |(places, sizes): (&[u32], Vec<Sizing>)| {
                for (&place, size) in places.iter().zip(sizes) {
                    sized[place as usize] = size;
                }
                Ok::<(), Infallible>(())
            });
        let (memory, time) = scores(&past.runs, &sized);
        Self { workloads: past.workloads(), runs: past.runs, sized, memory, time }
    }
}

/// `places` are those of one workload's runs, in the order that they are sized.
fn size_in_turn(places: &[u32], past: &Past, inventory: &Inventory, policy: &Policy) -> Vec<Sizing> {
    let mut track = Track::default();
    let mut last_end: Second = 0;
    let mut ends = BinaryHeap::<Reverse<(Second, u32)>>::new();
    let mut starts = BinaryHeap::<Reverse<(Second, u32)>>::new();
    let mut running = BTreeSet::<(Second, u32)>::new();
    let size = |&place: &u32| {
        let run = &past.runs[place as usize];
        let now = run.sized_at;
        while let Some(&Reverse(start)) = starts.peek().filter(|next| next.0.0 <= now) {
            starts.pop();
            running.insert(start);
        }
        while let Some(&Reverse((end, ended))) = ends.peek().filter(|next| next.0.0 <= now) {
            ends.pop();
            let ended_run = &past.runs[ended as usize];
            running.remove(&(ended_run.started_at, ended));
            track.add(&past.as_ended(ended_run), StandIn::ITSELF, inventory, policy);
            last_end = end;
        }
        if f64::from(now - last_end) > PERIOD.0 {
            track = Track::default();
        }
        starts.push(Reverse((run.started_at, place)));
        ends.push(Reverse((run.ended_at.max(run.started_at), place)));

        let longest = Seconds(running.first().map_or(0, |&(start, _)| now - start).into());
        let in_progress = InProgress { runs: running.len() as u32, longest };
        let forecast = track.foresee(&past.as_submitted(run), in_progress, inventory, policy);
        Sizing {
            memory_mib: forecast.memory.map_or(0, |(_, on_a_node)| on_a_node.whole_mib() as u32),
            limit_seconds: forecast.time.map_or(0, |limit| limit.0 as u32),
            memory_risk: forecast.risk.memory.unwrap_or(0.0) as f32,
            time_risk: forecast.risk.time.unwrap_or(0.0) as f32,
        }
    };
    places.iter().map(size).collect()
}

/// Returns the scores of memory and of time. Only a run that completed shows what it needed.
fn scores(runs: &[PastRun], sized: &[Sizing]) -> (Score, Score) {
    let (mut memory, mut time) = (Score::default(), Score::default());
    for (run, sized) in runs.iter().zip(sized).filter(|(run, _)| run.state == JobState::Completed) {
        if let (Some(peak), Some(asked)) = (run.peak(), run.memory()) {
            let weight = f64::from(run.nodes) * run.elapsed().hours() / Bytes::gib(1).as_f64();
            memory.add(
                peak.as_f64(),
                asked.as_f64(),
                sized.memory().map(Bytes::as_f64),
                sized.memory_risk,
                weight,
            );
        }
        if let Some(limit) = run.time_limit() {
            let cut_to = sized.time_limit().map(Seconds::hours);
            time.add(run.elapsed().hours(), limit.hours(), cut_to, sized.time_risk, run.cpus.max(1).into());
        }
    }
    (memory, time)
}
