//! One line of the store. Every later release must read every earlier one's.

use serde::{Deserialize, Serialize};

use crate::advice::Assessment;
use crate::model::UnixTime;

const FORMAT: u32 = 1;

/// One run of a job, with the advice that it was given.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    format: u32,
    /// Comes before the bulk, so that a search need not parse that.
    pub key: Key,
    /// One for each component of a heterogeneous job.
    pub parts: Vec<Assessment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Key {
    /// The raw id, and the id of its array or heterogeneous job.
    pub job: u32,
    pub submitted: u32,
    pub ended_at: UnixTime,
}

#[derive(Deserialize)]
struct Head {
    format: u32,
    key: Key,
}

impl Record {
    pub fn new(parts: Vec<Assessment>) -> Self {
        let key = parts.first().map(|Assessment { job, .. }| Key {
            job: job.id.raw,
            submitted: job.id.submitted(),
            ended_at: job.ended_at(),
        });
        Self { format: FORMAT, key: key.unwrap_or_default(), parts }
    }

    /// `None` if the line is a record, but not a wanted one.
    pub(super) fn parse(line: &[u8], wanted: impl Fn(Key) -> bool) -> Result<Option<Self>, String> {
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        let head_end = line.windows(9).take(256).position(|window| window == b",\"parts\":");
        let quick =
            head_end.and_then(|end| serde_json::from_slice::<Head>(&[&line[..end], b"}"].concat()).ok());
        let unreadable = |_| "it is torn, or not one of rightsize's records".to_owned();
        let head = quick.map_or_else(|| serde_json::from_slice::<Head>(line), Ok).map_err(unreadable)?;
        if head.format > FORMAT {
            return Err(format!("it is in format {}, which needs a later rightsize", head.format));
        }
        wanted(head.key).then(|| serde_json::from_slice(line).map_err(unreadable)).transpose()
    }
}
