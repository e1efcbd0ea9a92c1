//! Decides how much time each of a GPU's samples stands for.
//!
//! That is the time since the sample before, or the usual gap where that says nothing. The usual gap is
//! found from the samples nearby, so only a few thousand are held at once.

use super::job::JobFacts;
use super::period;
use super::row::Sample;
use super::totals::Totals;
use crate::model::{Seconds, UnixTime};

/// Samples are added up this many at a time. As many again are kept back, so the last batch is never tiny.
const BATCH: usize = 1024;
/// A gap this many times the usual one means that the logger was not running.
const PAUSE: f64 = 10.0;
/// A sample stands for this long where nothing tells how often the log was written.
const DEFAULT_GAP: Seconds = Seconds(1.0);
/// A clock that is corrected moves back by less than this.
const CLOCK_CORRECTION: Seconds = Seconds(60.0);

/// The samples of one GPU.
pub struct Track {
    job: JobFacts,
    /// A sample that lacks a time is within the job's run if the last one that had a time was.
    is_within_job: bool,
    waiting: Vec<Sample>,
    /// This is the time of the last sample that was added up.
    previous_time: Option<UnixTime>,
    /// This is where that sample ends in the series, which leave pauses out unless the job's start is known.
    now: Seconds,
    totals: Option<Totals>,
    latest_time: Option<UnixTime>,
    has_gone_back: bool,
    takes_turns: bool,
}

impl Track {
    pub fn new(job: JobFacts) -> Self {
        Self {
            job,
            is_within_job: true,
            waiting: Vec::new(),
            previous_time: None,
            now: Seconds::ZERO,
            totals: None,
            latest_time: None,
            has_gone_back: false,
            takes_turns: false,
        }
    }

    pub fn add(&mut self, sample: &Sample) {
        if let Some(at) = sample.at {
            self.is_within_job = self.job.includes(at);
            self.has_gone_back |= gap(Some(at), self.latest_time.replace(at)) > Some(CLOCK_CORRECTION);
        }
        if self.is_within_job {
            self.waiting.push(*sample);
        }
        if self.waiting.len() == 2 * BATCH {
            self.add_up(BATCH);
        }
    }

    /// Says why the samples may be those of several GPUs, as when the logs of several nodes are in one file.
    pub fn sign_of_several_gpus(&self) -> Option<&'static str> {
        if self.has_gone_back {
            Some("their times go backwards")
        } else if self.takes_turns
            || (self.totals.is_none() && period::find_in_memory(&self.waiting).is_some())
        {
            Some("their figures take turns")
        } else {
            None
        }
    }

    /// Returns `None` if no sample fell within the job's run.
    pub fn finish(mut self) -> Option<Totals> {
        if !self.waiting.is_empty() {
            self.add_up(self.waiting.len());
        }
        self.totals
    }

    fn add_up(&mut self, count: usize) {
        self.takes_turns |= self.totals.is_none() && period::find_in_memory(&self.waiting).is_some();
        let totals = self.totals.get_or_insert_with(|| {
            let timed = self.waiting.iter().filter(|sample| sample.at.is_some()).count();
            Totals::new(timed * 2 > self.waiting.len())
        });
        let pace = Pace::of(&self.waiting);
        for sample in self.waiting.drain(..count) {
            let at = sample.at.filter(|_| totals.is_timed);
            let length = if totals.is_timed { pace.length(gap(self.previous_time, at)) } else { DEFAULT_GAP };
            self.now = match (at, self.job.start) {
                (Some(at), Some(start)) => at.since(start),
                _ => self.now + length,
            };
            self.previous_time = at;
            totals.add(&sample, self.now, length);
        }
    }
}

fn gap(earlier: Option<UnixTime>, later: Option<UnixTime>) -> Option<Seconds> {
    Some(later?.since(earlier?))
}

/// How often a stretch of a log was written.
struct Pace {
    usual_gap: Seconds,
    /// The times are too rough to tell samples apart, as whole seconds are for several samples a second.
    is_coarse: bool,
}

impl Pace {
    fn of(samples: &[Sample]) -> Self {
        let mut gaps: Vec<f64> =
            samples.windows(2).filter_map(|pair| gap(pair[0].at, pair[1].at)).map(|gap| gap.0).collect();
        gaps.sort_by(f64::total_cmp);
        let is_coarse = gaps.get(gaps.len() / 4) == Some(&0.0);
        let usual = if is_coarse { mean_without_pauses(&gaps) } else { median(&gaps) };
        Self { usual_gap: usual.filter(|&gap| gap > 0.0).map_or(DEFAULT_GAP, Seconds), is_coarse }
    }

    fn length(&self, gap: Option<Seconds>) -> Seconds {
        match gap {
            Some(gap) if !self.is_coarse && gap > Seconds::ZERO && gap <= self.usual_gap * PAUSE => gap,
            _ => self.usual_gap,
        }
    }
}

fn median(sorted: &[f64]) -> Option<f64> {
    sorted.get(sorted.len() / 2).copied()
}

/// With coarse times, most gaps are zero and the others are one tick of the clock. Only their mean tells the
/// pace.
fn mean_without_pauses(sorted: &[f64]) -> Option<f64> {
    let tick = median(&sorted[sorted.partition_point(|&gap| gap <= 0.0)..])?;
    let kept = &sorted[..sorted.partition_point(|&gap| gap <= tick * PAUSE)];
    Some(kept.iter().sum::<f64>() / kept.len() as f64)
}
