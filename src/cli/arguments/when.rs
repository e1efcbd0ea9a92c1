//! A point in time, as people write it after `--since`.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::model::{Seconds, UnixTime};
use crate::sys::clock;

#[derive(Clone, Copy)]
pub enum When {
    Ago(Seconds),
    At(UnixTime),
}

impl When {
    pub fn time(self, now: UnixTime) -> UnixTime {
        match self {
            Self::Ago(time) => UnixTime((now.0 - time.0).max(0.0)),
            Self::At(time) => time,
        }
    }

    /// Returns how long ago it was. That is zero for a time to come.
    pub fn age(self) -> Seconds {
        let now = clock::now();
        now.since(self.time(now)).max(Seconds::ZERO)
    }

    pub fn earlier_by(self, time: Seconds) -> Self {
        match self {
            Self::Ago(ago) => Self::Ago(ago + time),
            Self::At(at) => Self::At(UnixTime(at.0 - time.0)),
        }
    }
}

/// A date or a time without an offset is local.
pub fn when(text: &str) -> Result<When, String> {
    let local = || TimeZone::system().to_timestamp(text.parse::<DateTime>()?);
    Seconds::parse_between(text, "1m", "36500d").map(When::Ago).or_else(|problem| {
        match text.parse::<Timestamp>().or_else(|_| local()) {
            Ok(time) => Ok(When::At(UnixTime(time.as_second() as f64))),
            Err(_) if text == "now" => Ok(When::Ago(Seconds::ZERO)),
            Err(_) => Err(format!("{problem}, or a date such as 2026-12-01 or 2026-12-01T08:00")),
        }
    })
}
