//! Lines of any ending, in UTF-8, UTF-16 or a legacy code page, with a limit on their length.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

const MAX_LINE_BYTES: usize = 1 << 20;
/// A crash can leave a long run of noise in a log. Beyond this it is taken to have no end.
pub const MAX_NOISE_BYTES: u64 = 256 << 20;
const MAX_SMALL_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Line {
    Read,
    TooLong,
    End,
}

pub struct Lines<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    bytes: Vec<u8>,
    after_return: bool,
    was_unended: bool,
    /// The text was copied from a web page, whose spaces that do not break stand for plain ones.
    pub has_hard_spaces: bool,
    /// This is the number of the line that was last read.
    pub number: usize,
}

impl<'a> Lines<'a> {
    pub fn new(input: impl Read + 'a) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        Self {
            input: BufReader::with_capacity(1 << 16, Box::new(decoded)),
            bytes: Vec::new(),
            after_return: false,
            was_unended: false,
            has_hard_spaces: false,
            number: 0,
        }
    }

    fn refuse<T>(&self, problem: &str) -> io::Result<T> {
        Err(io::Error::new(io::ErrorKind::InvalidData, format!("line {}: {problem}", self.number)))
    }

    /// Replaces `line` with the next one. False at the end.
    pub fn read(&mut self, line: &mut String) -> io::Result<bool> {
        match self.read_within_limit(line)? {
            Line::TooLong => self.refuse("it is longer than the limit of 1 MiB"),
            found => Ok(found == Line::Read),
        }
    }

    /// Does the same, but reads past a line that is too long.
    pub fn read_or_skip(&mut self, line: &mut String) -> io::Result<Line> {
        let found = self.read_within_limit(line)?;
        if found == Line::TooLong
            && self.was_unended
            && self.input.by_ref().take(MAX_NOISE_BYTES).skip_until(b'\n')? as u64 == MAX_NOISE_BYTES
        {
            return self.refuse("it does not end within the limit of 256 MiB");
        }
        Ok(found)
    }

    fn read_within_limit(&mut self, line: &mut String) -> io::Result<Line> {
        self.bytes.clear();
        self.number += 1;
        let mut is_whole = false;
        while !is_whole {
            let buffer = self.input.fill_buf()?;
            if buffer.is_empty() {
                break;
            }
            let skip = usize::from(std::mem::take(&mut self.after_return) && buffer[0] == b'\n');
            let end = memchr::memchr2(b'\n', b'\r', &buffer[skip..]).map(|end| end + skip);
            self.bytes.extend(&buffer[skip..end.unwrap_or(buffer.len())]);
            is_whole = end.is_some();
            self.after_return = end.is_some_and(|end| buffer[end] == b'\r');
            let used = end.map_or(buffer.len(), |end| end + 1);
            self.input.consume(used);
            if self.number == 1
                && (self.bytes.starts_with(b"\x1f\x8b") || self.bytes.starts_with(b"PK\x03\x04"))
            {
                return self.refuse("this is a compressed file or a workbook; unpack it, or save it as CSV");
            }
            if self.bytes.len() > MAX_LINE_BYTES {
                self.was_unended = !is_whole;
                return Ok(Line::TooLong);
            }
        }
        self.was_unended = !is_whole;
        line.clear();
        match str::from_utf8(&self.bytes) {
            // Files that were joined with cat have a mark in the middle.
            Ok(text) => line.push_str(text.trim_start_matches('\u{feff}')),
            Err(_) => line.push_str(&encoding_rs::WINDOWS_1252.decode_without_bom_handling(&self.bytes).0),
        }
        if self.has_hard_spaces {
            *line = line.replace('\u{a0}', " ");
        }
        Ok(if is_whole || !self.bytes.is_empty() { Line::Read } else { Line::End })
    }

    /// Whether the file stopped without ending the line last read.
    pub fn was_unended(&self) -> bool {
        self.was_unended
    }

    /// The next line's first character that is not a space, if it is close.
    pub fn peek(&mut self) -> io::Result<Option<u8>> {
        Ok(self.input.fill_buf()?.iter().copied().find(|byte| !byte.is_ascii_whitespace()))
    }

    pub fn rest(&mut self) -> &mut impl BufRead {
        &mut self.input
    }
}

/// A whole settings file, with its lines ending in LF.
pub fn read_small(path: &Path) -> io::Result<String> {
    match path.metadata()? {
        status if !status.is_file() => return Err(io::Error::other("not a regular file")),
        status if status.len() > MAX_SMALL_FILE_BYTES => return Err(io::Error::other("larger than 1 MiB")),
        _ => {}
    }
    let mut lines = Lines::new(File::open(path)?);
    let mut line = String::new();
    let mut text = String::new();
    while lines.read(&mut line)? {
        text.extend([&line, "\n"]);
    }
    Ok(text)
}

/// A reader that tells `F` how many bytes each read gave.
pub struct Watched<R, F>(pub R, pub F);

impl<R: Read, F: FnMut(usize)> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&length| (self.1)(length))
    }
}
