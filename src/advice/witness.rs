//! What is kept of each run while a group is judged, and how much weight its evidence has beside the others'.

use std::collections::{HashMap, HashSet};

use super::evidence::Evidence;
use super::facts::Facts;
use super::margin::{InProgress, Purpose};
use super::outcome::Doubt;
use super::policy::Policy;
use super::sketch::{Sketch, StandIn, Work};
use super::symptoms;
use crate::model::{JobId, Resource, Seconds};

/// Among many runs a short one counts, unless it took less than this share of the longest and so probably quit.
const QUIT_EARLY: f64 = 0.1;
/// Being stopped is a job's usual end once it has timed out, or has been cancelled, this often.
pub const USUAL_TIMEOUTS: usize = 2;
pub const USUAL_STOPS: usize = 3;
/// Leaving its GPUs unused is a job's usual way once it has been submitted this often.
const USUAL_SUBMISSIONS: usize = 3;
/// A run that lasted this share of its limit did not crash as it started.
const GOT_GOING: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Witness {
    pub id: JobId,
    pub evidence: Evidence,
    pub elapsed: Seconds,
    /// The run stands for the script that the request is for. One that does not is only a floor.
    pub stands: bool,
    /// What it lacked is a reason to ask for more. In one run's summary, that is true of no other run.
    pub may_raise: bool,
    pub sketch: Sketch,
}

/// How a run's evidence counts for one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    /// It shows what the work needs.
    Whole,
    /// The work needs at least what it shows.
    Floor(Doubt),
    /// The work may need all that the run had.
    Keeps(Doubt),
}

impl Witness {
    pub fn of(facts: &Facts<'_>) -> Self {
        let job = facts.job;
        let mut evidence = Evidence::of(facts);
        if evidence.doubt == Some(Doubt::DidNothing) {
            // A program that got going may yet be made to find a GPU, but nothing shows that it could use several.
            let got_going = !symptoms::is_brief(facts)
                || job.time_limit().is_some_and(|limit| job.elapsed >= limit * GOT_GOING);
            let kept = if got_going { Some(1) } else { facts.gpus_per_node() };
            evidence.gpus.must_keep = kept.map(|kept| (kept, Doubt::DidNothing));
        }
        let sketch = Sketch::of(facts, &evidence);
        Self { id: job.id, evidence, elapsed: job.elapsed, stands: true, may_raise: true, sketch }
    }

    pub fn standing_for(self, others: StandIn) -> Self {
        Self { sketch: self.sketch.standing_for(others), ..self }
    }
}

impl AsRef<Sketch> for Witness {
    fn as_ref(&self) -> &Sketch {
        &self.sketch
    }
}

/// Whether a run that completed was too short, beside the workload's `longest`, to have done its work.
pub fn quit_early(elapsed: Seconds, longest: Seconds, policy: &Policy) -> bool {
    elapsed < policy.min_runtime && elapsed < longest * QUIT_EARLY
}

/// What the runs of a group show about each other.
pub struct Company<'a> {
    /// The request is for a job like this one.
    pub reference: Work,
    pub policy: &'a Policy,
    pub purpose: Purpose,
    pub in_progress: InProgress,
    longest: Seconds,
    is_stopping_usual: bool,
    are_unused_gpus_usual: bool,
    /// For each input that once failed, the last run with it that completed, and that run's position.
    completions: HashMap<u64, (usize, &'a Witness)>,
    /// These jobs were stopped at least once, so a later run of one of them is not its first leg.
    stopped: HashSet<JobId>,
}

/// How a run's evidence counts, given the rest of its group.
pub struct Standing {
    weight: Weight,
    time: Weight,
    gpus: Weight,
    /// A later run shows that the memory, or the time, which this one lacked is no longer lacking.
    pub memory_is_settled: bool,
    pub time_is_settled: bool,
    pub has_settled_gpus: bool,
}

impl Standing {
    fn all(weight: Weight) -> Self {
        Self {
            weight,
            time: weight,
            gpus: weight,
            memory_is_settled: false,
            time_is_settled: false,
            has_settled_gpus: false,
        }
    }

    pub fn weight(&self, resource: Resource) -> Weight {
        match resource {
            Resource::Time => self.time,
            Resource::Gpus => self.gpus,
            Resource::Cores | Resource::Memory => self.weight,
        }
    }
}

impl<'a> Company<'a> {
    /// `witnesses` are in the order that they started.
    pub fn of(witnesses: &'a [Witness], reference: Work, policy: &'a Policy) -> Self {
        let with_doubt =
            |doubt| witnesses.iter().filter(move |witness| witness.evidence.doubt == Some(doubt));
        let steady_stops = || {
            with_doubt(Doubt::Stopped)
                .filter_map(|witness| witness.evidence.stop)
                .filter(|stop| stop.counts_if_repeated)
        };
        let idle_submissions: HashSet<u32> =
            with_doubt(Doubt::DidNothing).map(|witness| witness.id.submitted()).collect();
        let failed: HashSet<u64> = with_doubt(Doubt::Stopped)
            .chain(with_doubt(Doubt::OutOfMemory))
            .map(|witness| witness.sketch.work.input)
            .collect();
        let completed = witnesses.iter().enumerate().filter(|(_, witness)| {
            witness.evidence.doubt.is_none() && failed.contains(&witness.sketch.work.input)
        });
        Self {
            reference,
            policy,
            purpose: Purpose::Pasted,
            in_progress: InProgress {
                runs: with_doubt(Doubt::Running).count() as u32,
                longest: with_doubt(Doubt::Running)
                    .map(|witness| witness.elapsed)
                    .fold(Seconds::ZERO, Seconds::max),
            },
            longest: witnesses.iter().map(|witness| witness.elapsed).fold(Seconds::ZERO, Seconds::max),
            is_stopping_usual: steady_stops().count() >= USUAL_STOPS
                || steady_stops().filter(|stop| stop.timed_out).count() >= USUAL_TIMEOUTS,
            are_unused_gpus_usual: idle_submissions.len() >= USUAL_SUBMISSIONS,
            completions: completed
                .map(|(position, witness)| (witness.sketch.work.input, (position, witness)))
                .collect(),
            stopped: witnesses
                .iter()
                .filter(|witness| witness.evidence.stop.is_some())
                .map(|witness| witness.id)
                .collect(),
        }
    }

    /// Makes it the company of a run that has yet to start.
    pub fn foreseeing(self, purpose: Purpose, in_progress: InProgress) -> Self {
        Self { purpose, in_progress, ..self }
    }

    /// Whether the run tells how large a run like the reference can be.
    pub fn is_in_sample(&self, witness: &Witness) -> bool {
        witness.evidence.doubt.is_none()
            && witness.sketch.work.is_comparable_to(self.reference)
            && self.of_completed(witness).weight == Weight::Whole
    }

    pub fn standing(&self, position: usize, witness: &Witness) -> Standing {
        let mut standing = match witness.evidence.doubt {
            None => self.of_completed(witness),
            Some(Doubt::OutOfMemory) => self.of_killed(position, witness),
            Some(Doubt::Stopped) => self.of_stopped(position, witness),
            Some(Doubt::DidNothing) => Standing {
                gpus: Weight::Whole,
                has_settled_gpus: self.are_unused_gpus_usual,
                ..Standing::all(Weight::Floor(Doubt::DidNothing))
            },
            Some(Doubt::Running) if witness.id.array.is_some() => {
                Standing::all(Weight::Keeps(Doubt::UnfinishedTasks))
            }
            Some(
                doubt @ (Doubt::PartlyWatched | Doubt::RowsMissing | Doubt::Resized | Doubt::LengthUnknown),
            ) => Standing::all(Weight::Keeps(doubt)),
            Some(doubt) => Standing::all(Weight::Floor(doubt)),
        };
        if !self.is_like_reference(witness) {
            for weight in [&mut standing.weight, &mut standing.time, &mut standing.gpus] {
                if *weight == Weight::Whole {
                    *weight = Weight::Floor(Doubt::OtherJob);
                }
            }
        }
        standing
    }

    fn is_like_reference(&self, witness: &Witness) -> bool {
        let work = witness.sketch.work;
        // The body of a run that has yet to start differs by its input alone, if a program writes it.
        let is_alike = match self.purpose {
            Purpose::Pasted => work.is_like(self.reference),
            Purpose::Foreseen { .. } => work.is_comparable_to(self.reference),
        };
        witness.stands && is_alike
    }

    /// Returns a run that completed after this one, and is not known to have had other input.
    fn later_completion(&self, position: usize, witness: &Witness) -> Option<&'a Witness> {
        let &(completed_at, completed) = self.completions.get(&witness.sketch.work.input)?;
        (completed_at > position).then_some(completed)
    }

    fn of_completed(&self, witness: &Witness) -> Standing {
        if quit_early(witness.elapsed, self.longest, self.policy) {
            Standing::all(Weight::Floor(Doubt::TooShort))
        } else if self.stopped.contains(&witness.id) {
            // The earlier legs are in the group, and are floors for all but the time.
            Standing { time: Weight::Keeps(Doubt::Resumed), ..Standing::all(Weight::Whole) }
        } else if witness.sketch.is_restart() {
            Standing::all(Weight::Keeps(Doubt::Resumed))
        } else {
            Standing::all(Weight::Whole)
        }
    }

    fn of_killed(&self, position: usize, witness: &Witness) -> Standing {
        let Some(later) = self.later_completion(position, witness) else {
            return Standing::all(Weight::Keeps(Doubt::OutOfMemory));
        };
        let is_same_work = later.sketch.work.is_same_as(witness.sketch.work);
        Standing { memory_is_settled: is_same_work, ..Standing::all(Weight::Floor(Doubt::OutOfMemory)) }
    }

    fn of_stopped(&self, position: usize, witness: &Witness) -> Standing {
        let floor = Weight::Floor(Doubt::Stopped);
        let Some(stop) = witness.evidence.stop else { return Standing::all(floor) };
        let later = self.later_completion(position, witness);
        let counts = stop.counts_alone || (stop.counts_if_repeated && self.is_stopping_usual);
        let weight = if counts {
            Weight::Whole
        } else if stop.timed_out && later.is_none() {
            Weight::Keeps(Doubt::Stopped)
        } else {
            floor
        };
        let time = match later {
            // What completed sooner than this run was stopped must have carried on from it.
            Some(later) if stop.timed_out && later.elapsed < witness.elapsed => Weight::Keeps(Doubt::Resumed),
            None if stop.timed_out || counts => Weight::Keeps(Doubt::Stopped),
            _ => floor,
        };
        Standing { time, time_is_settled: later.is_some(), ..Standing::all(weight) }
    }
}
