//! A size that grows with a job's input and with its attempt.

/// A retry gets the most that its input was ever given at first, times its attempt. So whatever got through before a
/// cut still does, if the workflow retries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Growth {
    pub first: Line,
    pub retry: Line,
    /// The cluster gives no more than this.
    pub ceiling: Option<u64>,
}

/// The size `max(least, base + slope * input)`, for an input in MiB.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Line {
    pub least: u64,
    pub base: u64,
    pub slope: f64,
    pub beyond: Option<Beyond>,
}

/// An input of more than `input` MiB gets at least this `least` in place of the line's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Beyond {
    pub input: f64,
    pub least: u64,
}

/// An input's size in MiB, and the amount that goes with it.
#[derive(Clone, Copy)]
pub struct Point {
    pub input: f64,
    pub amount: f64,
}

impl Growth {
    pub fn covering(self, other: Self) -> Self {
        Self {
            first: self.first.covering(other.first),
            retry: self.retry.covering(other.retry),
            ceiling: self.ceiling.max(other.ceiling),
        }
    }
}

impl Line {
    pub fn level(amount: f64) -> Self {
        Self { least: amount.ceil() as u64, base: 0, slope: 0.0, beyond: None }
    }

    /// Returns a line that is below no point. Beyond the largest input it grows in proportion, and below the smallest it
    /// is level, so it holds for any work that grows no faster than its input. Each input must be above zero. Of the
    /// largest input's amount, no more than `growing` grows with it.
    pub fn above(points: &[Point], growing: f64) -> Self {
        let most = |figure: &dyn Fn(&Point) -> f64| points.iter().map(figure).fold(0.0, f64::max);
        let largest = most(&|point| point.input);
        let smallest = points.iter().map(|point| point.input).fold(largest, f64::min);
        let amount_at = |input: f64| {
            most(&|point| if point.input.total_cmp(&input).is_eq() { point.amount } else { 0.0 })
        };
        let slope = round_up(amount_at(largest).min(growing) / largest, 3);
        Self {
            least: amount_at(smallest).ceil() as u64,
            base: most(&|point| point.amount - slope * point.input).ceil() as u64,
            slope,
            beyond: None,
        }
    }

    /// Gives an input larger than `largest` no less than `had`. Proportion alone would not do, since most of an input
    /// may be a file that all jobs share.
    pub fn with_no_cut_beyond(self, largest: f64, had: f64) -> Self {
        /// Snakemake also counts a few KiB for each folder.
        const SLACK_MIB: f64 = 0.05;
        let least = had.ceil() as u64;
        let is_a_cut = least > self.least && had > self.base as f64 + self.slope * largest;
        let input = ((largest + SLACK_MIB) * 100.0).ceil() / 100.0;
        Self { beyond: is_a_cut.then_some(Beyond { input, least }), ..self }
    }

    pub fn covering(self, other: Self) -> Self {
        let least = self.least.max(other.least);
        let beyond = self.beyond.into_iter().chain(other.beyond);
        let beyond =
            beyond.reduce(|a, b| Beyond { input: a.input.min(b.input), least: a.least.max(b.least) });
        Self {
            least,
            beyond: beyond.filter(|beyond| beyond.least > least),
            base: self.base.max(other.base),
            slope: self.slope.max(other.slope),
        }
    }
}

/// Rounds a positive number up to so many digits, as near as a float can hold them.
pub fn round_up(number: f64, digits: i32) -> f64 {
    /// A float's own error is not rounded up.
    const ERROR: f64 = 1e-9;
    let exponent = number.log10().floor() as i32 + 1 - digits;
    let mantissa = (number / 10_f64.powi(exponent) - ERROR).ceil();
    format!("{mantissa}e{exponent}").parse().unwrap_or(number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_line_covers_every_point_and_grows_in_proportion(
            points in proptest::collection::vec((1e-6..1e6, 1.0..1e6), 1..8),
        ) {
            let points: Vec<Point> = points.into_iter().map(|(input, amount)| Point { input, amount }).collect();
            let line = Line::above(&points, f64::INFINITY);
            let at = |input: f64| (line.base as f64 + line.slope * input).max(line.least as f64) + 0.1;
            prop_assert!(points.iter().all(|point| at(point.input) >= point.amount));
            let largest = points.iter().max_by(|a, b| a.input.total_cmp(&b.input)).unwrap();
            prop_assert!(at(largest.input * 10.0) >= largest.amount * 10.0);
        }
    }
}
