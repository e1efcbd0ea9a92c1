//! The forms in which records are stored and messages are sent.
#![forbid(unsafe_code)]

pub mod jobstats;

use std::io;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    // Only a path that is not UTF-8 can fail, and the reader then refuses the empty message.
    serde_json::to_vec(value).unwrap_or_default()
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    // Checking the whole text at once is much quicker than checking each of its short strings.
    let text = str::from_utf8(bytes).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
    serde_json::from_str(text).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}
