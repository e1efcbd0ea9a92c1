//! A point in time, as people write it after `--since`.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanTotal, Timestamp, ToSpan, Unit};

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

/// A date or a time without an offset is local. The words are those that `sacct --starttime` takes.
pub fn when(text: &str) -> Result<When, String> {
    let at = |time: Timestamp| When::At(UnixTime(time.as_second() as f64));
    let midnight = |days_ago: i64| {
        let zone = TimeZone::system();
        let day = zone.to_datetime(Timestamp::now()).date().checked_sub(days_ago.days());
        day.and_then(|day| zone.to_timestamp(day.into())).map(at).map_err(|error| error.to_string())
    };
    match text {
        "now" => return Ok(When::Ago(Seconds::ZERO)),
        "today" | "midnight" => return midnight(0),
        "yesterday" => return midnight(1),
        _ => {}
    }
    let ago = text.strip_prefix("now-").unwrap_or(text);
    let in_words = || ago.parse::<Span>().ok()?.total(SpanTotal::from(Unit::Second).days_are_24_hours()).ok();
    let date =
        || text.parse::<Timestamp>().or_else(|_| TimeZone::system().to_timestamp(text.parse::<DateTime>()?));
    Seconds::parse_between(ago, "1m", "36500d").map(When::Ago).or_else(|problem| {
        let ago = in_words().filter(|&seconds| seconds >= 60.0).map(|seconds| When::Ago(Seconds(seconds)));
        ago.or_else(|| date().ok().map(at))
            .ok_or_else(|| format!("{problem}, or a date such as 2026-12-01 or 2026-12-01T08:00"))
    })
}
