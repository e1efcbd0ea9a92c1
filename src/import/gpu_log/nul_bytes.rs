//! A log that was truncated while it was open, or that had two writers, holds runs of NUL bytes.

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::sys::lines::MAX_NOISE_BYTES;

/// Shortens each run of NUL bytes to one, so that a long run fits in a line and still marks the break.
pub fn shorten_runs(input: impl Read) -> impl Read {
    // UTF-16 is decoded first, since the zero bytes in it are parts of characters.
    let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    // Without a buffer, a caller that asks for a few bytes would go through a whole run at that pace.
    BufReader::new(Shortened { input: decoded, is_in_run: false })
}

struct Shortened<R> {
    input: R,
    is_in_run: bool,
}

impl<R: Read> Read for Shortened<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut dropped = 0;
        while dropped <= MAX_NOISE_BYTES {
            let length = self.input.read(buffer)?;
            let kept = self.shorten(&mut buffer[..length]);
            // A length of zero would mean the end of the file.
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
            dropped += length as u64;
        }
        let problem = "a run of NUL bytes does not end within the limit of 256 MiB";
        Err(io::Error::new(io::ErrorKind::InvalidData, problem))
    }
}

impl<R> Shortened<R> {
    /// Moves what is kept to the start of `bytes`, and returns its length.
    fn shorten(&mut self, bytes: &mut [u8]) -> usize {
        const NULS: [u8; 4096] = [0; 4096];
        if self.is_in_run && bytes.chunks(NULS.len()).all(|chunk| NULS.starts_with(chunk)) {
            return 0;
        }
        if memchr::memchr(0, bytes).is_none() {
            self.is_in_run = false;
            return bytes.len();
        }
        let mut kept = 0;
        for index in 0..bytes.len() {
            let byte = bytes[index];
            if byte != 0 || !self.is_in_run {
                bytes[kept] = byte;
                kept += 1;
            }
            self.is_in_run = byte == 0;
        }
        kept
    }
}
