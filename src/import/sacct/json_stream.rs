//! Takes `sacct --json` apart a job at a time, so that neither a large file nor a job of many steps is held whole.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use serde::de::{DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::json::{Step, add_job};
use crate::slurm::sacct::runs::Runs;

/// No more than this is read for one step, or for the rest of one job, whose script may take 4 MiB.
const MAX_PIECE_BYTES: usize = 8 << 20;

/// Reads every document in `input`, since a loop over `sacct` prints several.
pub fn read(input: impl Read, runs: &mut Runs) -> io::Result<()> {
    let piece_bytes = Cell::new(0);
    let mut input = BufReader::new(Limited { input, piece_bytes: &piece_bytes });
    loop {
        let jobs = Jobs { runs, piece_bytes: &piece_bytes };
        serde_json::Deserializer::from_reader(&mut input).deserialize_map(jobs).map_err(|error| {
            io::Error::new(io::ErrorKind::InvalidData, format!("in sacct's JSON: {error}"))
        })?;
        // A prompt may stand between two documents, or below the last.
        while input.fill_buf()?.first() != Some(&b'{') {
            if input.skip_until(b'\n')? == 0 {
                return Ok(());
            }
        }
    }
}

/// Fails once too much has been read since `piece_bytes` was last set to 0.
struct Limited<'a, R> {
    input: R,
    piece_bytes: &'a Cell<usize>,
}

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece_bytes.get() > MAX_PIECE_BYTES {
            return Err(io::Error::other(
                "a job, a step or the text around them is larger than the limit of 8 MiB",
            ));
        }
        let length = self.input.read(buffer)?;
        self.piece_bytes.set(self.piece_bytes.get() + length);
        Ok(length)
    }
}

/// Visits the document, and then its list of jobs.
struct Jobs<'a> {
    runs: &'a mut Runs,
    piece_bytes: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Jobs<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Jobs<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of jobs")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut found = false;
        while let Some(key) = map.next_key::<String>()? {
            found |= key == "jobs";
            if key == "jobs" {
                map.next_value_seed(Jobs { runs: self.runs, piece_bytes: self.piece_bytes })
            } else {
                map.next_value().map(|IgnoredAny| ())
            }?;
        }
        if found { Ok(()) } else { Err(A::Error::missing_field("jobs")) }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut jobs: A) -> Result<(), A::Error> {
        while let Some((job, steps)) = jobs.next_element_seed(Job(self.piece_bytes))? {
            add_job(&job, steps, self.runs).map_err(A::Error::custom)?;
            self.piece_bytes.set(0);
        }
        Ok(())
    }
}

/// Visits one job, and gives its steps apart from the rest.
struct Job<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Job<'_> {
    type Value = (Value, Vec<Step>);

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Self::Value, D::Error> {
        input.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Job<'_> {
    type Value = (Value, Vec<Step>);

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a job")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut job = Map::new();
        let mut steps = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            if key == "steps" {
                steps = map.next_value_seed(Steps(self.0))?;
            } else {
                job.insert(key, map.next_value()?);
            }
        }
        Ok((job.into(), steps))
    }
}

/// Visits a job's steps, and keeps only the figures of each.
struct Steps<'a>(&'a Cell<usize>);

impl<'de> DeserializeSeed<'de> for Steps<'_> {
    type Value = Vec<Step>;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Vec<Step>, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Steps<'_> {
    type Value = Vec<Step>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a list of steps")
    }

    fn visit_unit<E>(self) -> Result<Vec<Step>, E> {
        Ok(Vec::new())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Step>, A::Error> {
        let bytes_of_job = self.0.replace(0);
        let mut steps = Vec::new();
        while let Some(step) = list.next_element::<Value>()? {
            steps.push(Step::of(&step).ok_or_else(|| A::Error::custom("a step has no id"))?);
            self.0.set(0);
        }
        self.0.set(bytes_of_job);
        Ok(steps)
    }
}
