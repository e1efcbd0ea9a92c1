//! nvidia-smi's columns, and the values in them.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use crate::import::dialect::decimal_point;
use crate::model::UnixTime;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Column {
    Timestamp,
    Index,
    Uuid,
    BusId,
    Name,
    Utilization,
    MemoryUsed,
    MemoryFree,
    MemoryTotal,
    MemoryReserved,
    Power,
    PowerLimit,
    Temperature,
}

pub const COUNT: usize = Column::Temperature as usize + 1;

impl Column {
    /// Finds a column by its name, whatever its unit, its letter case, and the punctuation between its words.
    pub fn named(name: &str) -> Option<Self> {
        let bare = name.split(['[', '(']).next()?;
        Some(
            match bare
                .chars()
                .filter(char::is_ascii_alphanumeric)
                .collect::<String>()
                .to_ascii_lowercase()
                .as_str()
            {
                "timestamp" => Self::Timestamp,
                "index" => Self::Index,
                "uuid" | "gpuuuid" => Self::Uuid,
                "pcibusid" | "gpubusid" => Self::BusId,
                "name" | "gpuname" => Self::Name,
                "utilizationgpu" => Self::Utilization,
                "memoryused" => Self::MemoryUsed,
                "memoryfree" => Self::MemoryFree,
                "memorytotal" => Self::MemoryTotal,
                "memoryreserved" => Self::MemoryReserved,
                "powerdraw" | "powerdrawaverage" | "powerdrawinstant" => Self::Power,
                "powerlimit" | "enforcedpowerlimit" => Self::PowerLimit,
                "temperaturegpu" => Self::Temperature,
                _ => return None,
            },
        )
    }

    pub fn is_measurement(self) -> bool {
        matches!(self, Self::Utilization | Self::MemoryUsed | Self::MemoryFree | Self::Power)
    }

    /// The unit that nvidia-smi writes, and the most that makes sense.
    fn unit(self) -> (&'static str, f32) {
        match self {
            Self::Utilization => ("%", 100.0),
            Self::Power | Self::PowerLimit => ("W", 1e5),
            Self::Temperature => ("C", 500.0),
            Self::Index => ("", 1e4),
            _ => ("MiB", 1e8),
        }
    }

    pub fn number(self, text: &str) -> Result<Option<f32>, String> {
        if is_blank(text) {
            return Ok(None);
        }
        let (unit, most) = self.unit();
        let (number, given) = text
            .split_at(text.find(|c: char| !c.is_ascii_digit() && !".,".contains(c)).unwrap_or(text.len()));
        let number = decimal_point(number).map_err(|why| format!("{text:?} cannot be read: {why}"))?;
        let has_right_unit = given.trim().is_empty() || given.trim().eq_ignore_ascii_case(unit);
        let number = number.parse().ok().filter(|&number| has_right_unit && number <= most);
        number
            .map(Some)
            .ok_or_else(|| format!("{text:?} is not a number from 0 to {most} {unit}").trim_end().to_owned())
    }
}

/// The bracketed word differs from driver to driver.
pub fn is_blank(text: &str) -> bool {
    text.is_empty()
        || text.starts_with('[')
        || ["n/a", "na", "nan", "null", "err!", "not supported"]
            .iter()
            .any(|word| word.eq_ignore_ascii_case(text))
}

/// nvidia-smi's `2025/01/31 09:00:00.123`, ISO 8601, or seconds since 1970.
pub fn timestamp(text: &str, zone: &TimeZone) -> Result<Option<UnixTime>, String> {
    if is_blank(text) {
        return Ok(None);
    }
    let iso = text.replace('/', "-").replace(',', ".");
    let civil = || zone.to_timestamp(iso.parse::<DateTime>().ok()?).ok();
    let stamp = || {
        iso.parse::<jiff::Timestamp>().ok().or_else(civil).map(|time| time.as_millisecond() as f64 / 1000.0)
    };
    let since_1970 = iso
        .parse::<f64>()
        .ok()
        .filter(|number| (0.0..1e14).contains(number))
        .map(|number| if number > 1e11 { number / 1000.0 } else { number });
    since_1970
        .or_else(stamp)
        .map(|seconds| Some(UnixTime(seconds)))
        .ok_or_else(|| format!("{text:?} is not a time such as 2025/01/31 09:00:00.123"))
}
