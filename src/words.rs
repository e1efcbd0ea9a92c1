//! Small pieces of wording that the rules and the renderers share.

use std::fmt::Display;

use jiff::tz::TimeZone;

use crate::model::{Seconds, UnixTime};

/// Writes a share as a percentage, which is neither "0%" for something nor "100%" for nearly all.
pub fn percent(share: f64) -> String {
    match (share * 100.0).round() {
        0.0 if share > 0.0 => "<1%".into(),
        100.0 if share < 0.999 => "99%".into(),
        whole => format!("{}%", whole as i64),
    }
}

/// "1 core", "2 cores".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let plural = if number == 1 {
        ""
    } else if noun.ends_with('s') {
        "es"
    } else {
        "s"
    };
    format!("{number} {noun}{plural}")
}

/// "40 seconds", "12 minutes", "5 hours", "3 days".
pub fn roughly(time: Seconds) -> String {
    let units = [(86_400.0, "day"), (3600.0, "hour"), (60.0, "minute")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| time.0 >= length * 1.5).unwrap_or((1.0, "second"));
    count((time.0 / length).round().max(1.0) as u64, unit)
}

/// "2026-12-01 08:00".
pub fn local_time(time: UnixTime, zone: &TimeZone) -> String {
    let time = jiff::Timestamp::from_second(time.0 as i64).unwrap_or_default();
    zone.to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}

/// "a", "a and b", "a, b and c", "a, b, c and 4 more".
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let mut shown: Vec<String> = items.by_ref().take(3).map(|item| item.to_string()).collect();
    shown.extend(Some(items.count()).filter(|&more| more > 0).map(|more| format!("{more} more")));
    match shown.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => shown.concat(),
    }
}

/// Writes sorted indices as `--array` takes them: `1-3,7`.
pub fn index_ranges(indices: &[u32]) -> String {
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        single => single.iter().map(u32::to_string).collect(),
    };
    indices.chunk_by(|a, b| a + 1 == *b).map(range).collect::<Vec<_>>().join(",")
}
