//! Sizes and times, and how they are written.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Self = Self(0);

    pub const fn kib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 10))
    }

    pub const fn mib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 20))
    }

    pub const fn gib(count: u64) -> Self {
        Self(count.saturating_mul(1 << 30))
    }

    /// A size as people type it: `500M`, `2 GiB`. Units are binary, and one is required.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, unit) = number_and_unit(text)?;
        let power = ["k", "m", "g", "t"]
            .iter()
            .position(|&prefix| matches!(unit.strip_prefix(prefix), Some("" | "b" | "ib")))?;
        Some(Self(1024 << (10 * power)) * number)
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64
    }

    pub fn whole_mib(self) -> u64 {
        self.0.div_ceil(1 << 20)
    }

    pub fn share_of(self, whole: Self) -> Option<f64> {
        (whole.0 > 0).then(|| self.as_f64() / whole.as_f64())
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    /// One of `parts` equal parts, rounded up.
    pub fn split(self, parts: u32) -> Self {
        Self(self.0.div_ceil(parts.max(1).into()))
    }

    pub fn round_up_to(self, step: Self) -> Self {
        Self(self.0.div_ceil(step.0).saturating_mul(step.0))
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut value = self.as_f64() / f64::from(1 << 20);
        let mut units = ["MiB", "GiB", "TiB", "PiB", "EiB"].as_slice();
        while value >= 1023.5 && units.len() > 1 {
            value /= 1024.0;
            units = &units[1..];
        }
        // In whole numbers, which print many times faster than floats.
        let tenths =
            if value >= 99.95 { value.round_ties_even() * 10.0 } else { (value * 10.0).round_ties_even() }
                as u64;
        out.pad(&match (tenths / 10, tenths % 10) {
            (whole, 0) => format!("{whole} {}", units[0]),
            (whole, tenth) => format!("{whole}.{tenth} {}", units[0]),
        })
    }
}

impl Add for Bytes {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

/// A difference of sizes stops at zero.
impl Sub for Bytes {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Mul<f64> for Bytes {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self((self.as_f64() * factor).ceil() as u64)
    }
}

impl Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, Add::add)
    }
}

/// A length of time, stored to the millisecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Seconds(pub f64);

impl Seconds {
    pub const ZERO: Self = Self(0.0);

    pub const fn minutes(count: f64) -> Self {
        Self(count * 60.0)
    }

    /// A time as people type it: `2`, `500ms`, `1.5s`, `30m`, `7d`.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, unit) = number_and_unit(text)?;
        let seconds = match unit.as_str() {
            "ms" => return Some(Self(number / 1000.0)),
            "" | "s" | "sec" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            "d" => 86_400.0,
            "w" => 604_800.0,
            _ => return None,
        };
        Some(Self(number * seconds))
    }

    pub fn parse_between(text: &str, low: &str, high: &str) -> Result<Self, String> {
        Self::parse(text)
            .filter(|&time| (Self::parse(low)..=Self::parse(high)).contains(&Some(time)))
            .ok_or_else(|| format!("{text:?} is not a time from {low} to {high}"))
    }

    pub fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0).unwrap_or_default()
    }

    pub fn hours(self) -> f64 {
        self.0 / 3600.0
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn share_of(self, whole: Self) -> Option<f64> {
        (whole.0 > 0.0).then(|| self.0 / whole.0)
    }

    pub fn round_up_to(self, step: Self) -> Self {
        Self((self.0 / step.0).ceil() * step.0)
    }

    /// `[D-]HH:MM:SS`, as `--time` takes it.
    pub fn slurm_form(self) -> String {
        let whole = self.0.round() as u64;
        let mut text =
            if whole >= 86_400 { format!("{}-", whole / 86_400) } else { String::with_capacity(9) };
        for part in [whole / 3600 % 24, whole / 60 % 60, whole % 60].map(|part| part as u8) {
            text.extend([b'0' + part / 10, b'0' + part % 10, b':'].map(char::from));
        }
        text.pop();
        text
    }
}

impl fmt::Display for Seconds {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = self.slurm_form();
        out.pad(text.strip_prefix('0').unwrap_or(&text))
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64())
    }
}

impl Add for Seconds {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Seconds {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

/// A difference of times stops at zero.
impl Sub for Seconds {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).max(0.0))
    }
}

impl Mul<f64> for Seconds {
    type Output = Self;
    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

impl Div<f64> for Seconds {
    type Output = Self;
    fn div(self, divisor: f64) -> Self {
        Self(self.0 / divisor)
    }
}

impl Sum for Seconds {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::ZERO, Add::add)
    }
}

/// Seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct UnixTime(pub f64);

impl UnixTime {
    /// Returns the time that has passed, or zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Seconds {
        Seconds(self.0) - Seconds(earlier.0)
    }
}

fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok().filter(|&number| number < 1e12)?, unit.trim_start().to_ascii_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_the_unit_that_reads_best() {
        let written = [
            Bytes(0),
            Bytes::kib(300),
            Bytes::mib(500),
            Bytes::mib(1024),
            Bytes::mib(21_914),
            Bytes::gib(2048),
        ];
        assert_eq!(
            written.map(|size| size.to_string()),
            ["0 MiB", "0.3 MiB", "500 MiB", "1 GiB", "21.4 GiB", "2 TiB"]
        );
    }

    #[test]
    fn typed_times_and_sizes_are_read_or_refused() {
        for (text, seconds) in [("2", 2.0), ("500ms", 0.5), ("1.5s", 1.5), (" 1 M ", 60.0), ("1d", 86_400.0)]
        {
            assert_eq!(Seconds::parse(text), Some(Seconds(seconds)), "{text}");
        }
        for text in ["", "-1", "fast", "1e9", "1..2", "inf", "2 fortnights", "99999999999999999999999d"] {
            assert_eq!(Seconds::parse(text), None, "{text}");
        }
        let accepted = ["99ms", "100ms", "0.1", "10m", "601"]
            .map(|text| Seconds::parse_between(text, "100ms", "10m").is_ok());
        assert_eq!(accepted, [false, true, true, true, false]);
        assert_eq!(
            ["2 GiB", "500m", "500", "1Gx"].map(Bytes::parse),
            [Some(Bytes::gib(2)), Some(Bytes::mib(500)), None, None]
        );
    }

    #[test]
    fn times_are_written_as_slurm_writes_them() {
        let written = [5.0, 11_560.0, 36_000.0, 86_400.0].map(|time| Seconds(time).to_string());
        assert_eq!(written, ["0:00:05", "3:12:40", "10:00:00", "1-00:00:00"]);
        assert_eq!(Seconds(18_000.0).slurm_form(), "05:00:00");
    }
}
