//! How much room a request leaves above the largest run, and the chance that a run needs more all the same.
//!
//! Of `n` runs and the next, each is as likely as any other to be the largest. The next thus sets a record once in
//! `n + 1` times, and the gaps between the largest runs tell by how much. The constants were fitted to public traces,
//! as `docs/history.md` describes.

use super::outcome::Doubt;
use super::policy::Policy;
use super::threshold::{memory, time};
use crate::model::{Bytes, Seconds};

/// The spread of a sample is taken over this many of its largest runs.
pub const LARGEST: usize = 8;
/// With fewer runs than this, a request that a person pastes keeps the room of one run.
const MANY_FOR_MEMORY: u32 = 5;
/// A run whose input is not known is sized from no fewer runs than this.
const FEWEST_FOR_MEMORY: u32 = 2;
/// A time limit is cut from runs that vary, or for an unknown input, from no fewer than this.
const MANY_FOR_TIME: u32 = 8;
/// Runs vary in length if the longest took this many times as long as another of the longest.
const VARIED: f64 = 1.5;
/// Differences below these sizes say nothing about a request.
const SLIGHT_MEMORY: Bytes = Bytes::mib(100);
const SLIGHT_TIME: Seconds = Seconds(60.0);

/// The memory's headroom is the least, and a term each for few runs, their spread, and runs that have not ended.
const LEAST_HEADROOM: f64 = 1.04;
const FOR_FEW_RUNS: f64 = 0.7;
const FOR_SPREAD: f64 = 0.1;
const FOR_SPREAD_OF_FEW: f64 = 0.5;
const FOR_RUNS_IN_PROGRESS: f64 = 0.12;
const MOST_HEADROOM: f64 = 3.0;
/// A few runs get more room than one only if it is this much more.
const NOTICEABLY_MORE: f64 = 0.1;
/// A pasted request has nobody to requeue the job, and must stay clear of `memory-tight`.
const LEAST_PASTED_HEADROOM: f64 = 1.15;
const EXTRA_MEMORY: Bytes = Bytes::mib(64);
/// What the owner asked for is evidence too: this share of it is added, divided by the number of runs.
const FOR_OWN_REQUEST: f64 = 0.1;
/// Divided by the number of runs, this is added to the headroom of a time limit.
const TIME_FOR_FEW_RUNS: f64 = 3.0;

/// What a request is for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Purpose {
    /// A person will paste it, and knows what the job will be given to do.
    #[default]
    Pasted,
    /// It replaces the request of a run whose input is not known, and which asks for this much memory on a node.
    Foreseen { memory: Bytes },
}

/// The workload's runs that have started and not ended. The small ones end first, so these may be the large ones.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct InProgress {
    pub runs: u32,
    pub longest: Seconds,
}

/// One figure of the runs that completed and are like the one to be sized.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub runs: u32,
    /// The largest figures, in falling order. Places that no run has filled hold zero.
    largest: [f64; LARGEST],
}

/// What a peak is multiplied by, and what is then added.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub exact: f64,
    /// This is for a peak that may have been higher than was seen.
    pub uncertain: f64,
    pub extra: Bytes,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Margins {
    pub purpose: Purpose,
    pub in_progress: InProgress,
    pub memory: Sample,
    pub time: Sample,
}

impl Sample {
    /// `runs` counts the run itself, and the smaller ones that it stands for.
    pub fn add(&mut self, figure: f64, runs: u32) {
        self.runs = self.runs.saturating_add(runs);
        let mut to_place = figure;
        for known in &mut self.largest {
            if to_place > *known {
                std::mem::swap(known, &mut to_place);
            }
        }
    }

    /// Returns the logarithm of the ratio between the ends of the largest runs. Figures under `slight` count as that.
    fn spread(&self, slight: f64) -> f64 {
        let known = &self.largest[..LARGEST.min(self.runs as usize)];
        known.last().map_or(0.0, |least| (known[0].max(slight) / least.max(slight)).ln())
    }

    fn count(&self) -> f64 {
        f64::from(self.runs.max(1))
    }

    fn chance_of_record(&self) -> f64 {
        1.0 / (self.count() + 1.0)
    }
}

impl Room {
    pub fn of_one_run(policy: &Policy) -> Self {
        Self {
            exact: policy.headroom(&memory::HEADROOM),
            uncertain: policy.headroom(&memory::UNCERTAIN_HEADROOM),
            extra: Bytes::ZERO,
        }
    }
}

impl Margins {
    /// Whether the runs have earned less room than one run gets, finer rounding, and smaller cuts.
    pub fn is_memory_tight(&self) -> bool {
        self.memory.runs >= if self.purpose == Purpose::Pasted { MANY_FOR_MEMORY } else { FEWEST_FOR_MEMORY }
    }

    pub fn memory_room(&self, policy: &Policy) -> Room {
        let of_one_run = Room::of_one_run(policy);
        if self.memory.runs < FEWEST_FOR_MEMORY {
            return of_one_run;
        }
        let runs = self.memory.count();
        let spread = self.memory.spread(SLIGHT_MEMORY.as_f64());
        let for_doubt = FOR_FEW_RUNS
            + FOR_SPREAD_OF_FEW * spread
            + FOR_RUNS_IN_PROGRESS * f64::from(self.in_progress.runs);
        let earned = (LEAST_HEADROOM + FOR_SPREAD * spread + for_doubt / runs).min(MOST_HEADROOM);
        let usual = memory::HEADROOM.default.number();
        if !self.is_memory_tight() {
            let more = Some(earned - usual).filter(|&more| more >= NOTICEABLY_MORE).unwrap_or(0.0);
            return Room {
                exact: of_one_run.exact + more,
                uncertain: of_one_run.uncertain + more,
                ..of_one_run
            };
        }
        let (earned, extra) = match self.purpose {
            Purpose::Pasted => (earned + (LEAST_PASTED_HEADROOM - LEAST_HEADROOM), Bytes::ZERO),
            Purpose::Foreseen { memory } => (earned, EXTRA_MEMORY + memory * (FOR_OWN_REQUEST / runs)),
        };
        let exact = earned.max(policy.least_headroom(&memory::HEADROOM));
        let uncertain = earned * memory::UNCERTAIN_HEADROOM.default.number() / usual;
        Room {
            exact,
            uncertain: uncertain.max(policy.least_headroom(&memory::UNCERTAIN_HEADROOM)).max(exact),
            extra,
        }
    }

    /// Returns why the memory may not be cut, if the runs are too few.
    pub fn memory_doubt(&self) -> Option<Doubt> {
        (self.purpose != Purpose::Pasted && !self.is_memory_tight()).then_some(Doubt::FewRuns)
    }

    fn needs_many_times(&self) -> bool {
        self.purpose != Purpose::Pasted || self.time.spread(SLIGHT_TIME.0) > VARIED.ln()
    }

    pub fn time_headroom(&self, policy: &Policy) -> f64 {
        let for_doubt = if self.needs_many_times() { TIME_FOR_FEW_RUNS / self.time.count() } else { 0.0 };
        (policy.get(&time::HEADROOM) + for_doubt).max(policy.least_headroom(&time::HEADROOM))
    }

    /// Returns why the time limit may not be cut. A timeout loses the whole run, so it takes more to cut than memory.
    pub fn time_doubt(&self) -> Option<Doubt> {
        if self.time.runs > 0 && self.in_progress.longest.0 > self.time.largest[0].max(SLIGHT_TIME.0) {
            Some(Doubt::Running)
        } else {
            (self.needs_many_times() && self.time.runs < MANY_FOR_TIME).then_some(Doubt::VariedTimes)
        }
    }

    /// Returns the chance that the next run needs more than `given`. One run gives no estimate.
    pub fn memory_risk(&self, given: Bytes) -> Option<f64> {
        /// A record usually beats the last by this much, as a logarithm: the least, and for spread and few runs.
        const STEP: [f64; 3] = [0.05, 0.25, 0.35];
        let sample = Some(&self.memory).filter(|sample| sample.runs > 1)?;
        let step = STEP[0] + STEP[1] * sample.spread(SLIGHT_MEMORY.as_f64()) + STEP[2] / sample.count();
        let room = (given.as_f64() / sample.largest[0].max(1.0)).ln().max(0.0);
        Some(sample.chance_of_record() / (1.0 + room / step).powi(2))
    }

    /// Returns the chance that the next run outlasts the limit `given`. A record in time tends to be a far one, so
    /// the room matters little.
    pub fn time_risk(&self, given: Seconds) -> Option<f64> {
        /// This share of records is beyond twice the longest run: among steady runs, more for spread, and at most.
        const BEYOND: [f64; 3] = [0.05, 0.7, 1.0];
        let sample = Some(&self.time).filter(|sample| sample.runs > 1)?;
        let beyond_twice = (BEYOND[0] + BEYOND[1] * sample.spread(SLIGHT_TIME.0)).min(BEYOND[2]);
        let beyond = (beyond_twice * 2.0 * sample.largest[0] / given.0).min(1.0);
        Some(sample.chance_of_record() * beyond)
    }
}
