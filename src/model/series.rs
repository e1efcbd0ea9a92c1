//! A figure over time, in constant space.

use super::Seconds;

const BUCKETS: usize = 128;
const FIRST_WIDTH: f64 = 0.125;
const TOP_LEVEL: f64 = 250.0;
const UNMEASURED: u8 = u8::MAX;

/// Collects a [`Series`]. When its buckets run out they merge in pairs and double in width.
#[derive(Clone, Debug)]
pub struct Timeline {
    keeps_peaks: bool,
    width: f64,
    buckets: [Bucket; BUCKETS],
}

#[derive(Clone, Copy, Debug, Default)]
struct Bucket {
    seconds: f32,
    /// The time-weighted mean, or the peak.
    value: f32,
}

impl Timeline {
    pub fn of_means() -> Self {
        Self { keeps_peaks: false, width: FIRST_WIDTH, buckets: [Bucket::default(); BUCKETS] }
    }

    pub fn of_peaks() -> Self {
        Self { keeps_peaks: true, ..Self::of_means() }
    }

    /// Records that the figure was `value` for the `length` of time before `end`.
    pub fn add(&mut self, end: Seconds, length: Seconds, value: f64) {
        if !(end.0.is_finite() && value.is_finite()) {
            return;
        }
        while end.0 > self.width * BUCKETS as f64 {
            for index in 0..BUCKETS {
                let pair = self.buckets.get(2 * index..2 * index + 2);
                self.buckets[index] = pair.map(|pair| self.merge(pair[0], pair[1])).unwrap_or_default();
            }
            self.width *= 2.0;
        }
        let start = (end - length).0;
        for index in (start / self.width) as usize..(end.0 / self.width).ceil() as usize {
            let overlap = end.0.min((index + 1) as f64 * self.width) - start.max(index as f64 * self.width);
            self.buckets[index] =
                self.merge(self.buckets[index], Bucket { seconds: overlap as f32, value: value as f32 });
        }
    }

    fn merge(&self, a: Bucket, b: Bucket) -> Bucket {
        let seconds = a.seconds + b.seconds;
        if self.keeps_peaks {
            Bucket { seconds, value: a.value.max(b.value) }
        } else if seconds > 0.0 {
            Bucket { seconds, value: a.value + (b.value - a.value) * (b.seconds / seconds) }
        } else {
            a
        }
    }

    pub fn series(&self) -> Series {
        let used = self.buckets.iter().rposition(|bucket| bucket.seconds > 0.0).map_or(0, |last| last + 1);
        let top = self.buckets.iter().map(|bucket| bucket.value).fold(0.0, f32::max);
        let level = |bucket: &Bucket| match bucket {
            Bucket { seconds, .. } if *seconds <= 0.0 => UNMEASURED,
            Bucket { value, .. } if *value <= 0.0 => 0,
            // Any activity at all stays apart from none.
            Bucket { value, .. } => (f64::from(value / top) * TOP_LEVEL).round().max(1.0) as u8,
        };
        Series { step: Seconds(self.width), top, levels: self.buckets[..used].iter().map(level).collect() }
    }
}

/// A figure over at most 128 equal steps from the start of a node's sampling. Suspended time is left out.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Series {
    pub step: Seconds,
    /// The largest value in the series.
    pub top: f32,
    /// A byte a step: 0 to 250 is a share of `top`, and 255 is not measured.
    pub levels: Vec<u8>,
}

impl Series {
    pub fn step(&self) -> Seconds {
        self.step
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = Option<f64>> + ExactSizeIterator {
        self.levels.iter().map(|&level| self.value(level))
    }

    fn value(&self, level: u8) -> Option<f64> {
        (level != UNMEASURED).then(|| f64::from(level) / TOP_LEVEL * f64::from(self.top))
    }

    fn between(&self, from: Seconds, to: Seconds) -> impl Iterator<Item = f64> {
        let index = |steps: f64| (steps as usize).min(self.levels.len());
        let first = index(from.0 / self.step.0);
        let last = index((to.0 / self.step.0).ceil());
        self.levels[first..last.max(first)].iter().filter_map(|&level| self.value(level))
    }

    /// Returns the values of the steps that lie wholly between two times.
    pub fn within(&self, from: Seconds, to: Seconds) -> impl Iterator<Item = f64> {
        let first = (from.0 / self.step.0).ceil() as usize;
        let steps = self.levels.iter().take((to.0 / self.step.0) as usize).skip(first);
        steps.filter_map(|&level| self.value(level))
    }

    pub fn mean_between(&self, from: Seconds, to: Seconds) -> Option<f64> {
        mean(self.between(from, to))
    }

    /// Returns the mean without the steps at either end, which are partly of other times, if there are others.
    /// Nothing is known of a time that is shorter than a step.
    pub fn mean_within(&self, from: Seconds, to: Seconds) -> Option<f64> {
        if to - from < self.step {
            return None;
        }
        mean(self.within(from, to)).or_else(|| self.mean_between(from, to))
    }

    pub fn peak_between(&self, from: Seconds, to: Seconds) -> Option<f64> {
        self.between(from, to).reduce(f64::max)
    }
}

pub(super) fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thirty_days_fit_the_same_buckets_and_keep_their_shape() {
        let mut means = Timeline::of_means();
        let mut peaks = Timeline::of_peaks();
        let days = |count: u32| Seconds(f64::from(count * 86_400));
        for tick in 1..=30 * 8640 {
            let now = Seconds(f64::from(tick * 10));
            means.add(now, Seconds(10.0), if now > days(10) { 0.8 } else { 0.0 });
            peaks.add(now, Seconds(10.0), if tick == 100_000 { 9.0 } else { 1.0 });
        }
        let means = means.series();
        let peaks = peaks.series();
        assert!((64..=128).contains(&means.values().len()));
        assert_eq!(means.mean_between(days(0), days(9)), Some(0.0));
        assert!((means.mean_between(days(11), days(30)).unwrap() - 0.8).abs() < 0.01);
        assert_eq!(peaks.peak_between(days(0), days(30)), Some(9.0));
    }

    #[test]
    fn a_gap_is_not_zero() {
        let mut timeline = Timeline::of_means();
        timeline.add(Seconds(2.0), Seconds(2.0), 1.0);
        timeline.add(Seconds(8.0), Seconds(2.0), 0.0);
        let series = timeline.series();
        assert_eq!(series.mean_between(Seconds(3.0), Seconds(5.0)), None);
        assert_eq!(series.mean_between(Seconds(6.0), Seconds(8.0)), Some(0.0));
    }
}
