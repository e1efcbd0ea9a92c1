//! Reads and appends to the files that the job wrote. All of it runs as the job's user.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;

use crate::model::messages::FileMark;
use crate::sys::socket;

/// How much of each end of the file is looked at.
const SAMPLE_BYTES: u64 = 4096;

/// The batch step's own descriptor, whatever the file is called by now; else the same file under its first name.
/// `None` if the job had no regular file as its output, or wanted no summary.
pub fn output_file(waiting: Option<&OwnedFd>, mark: Option<&FileMark>) -> Result<Option<File>> {
    if let Some(fd) = waiting.and_then(|socket| socket::receive(socket, FileMark::MAX_BYTES).ok()?.1.pop()) {
        return Ok(Some(fd.into()));
    }
    let Some(mark) = mark else { return Ok(None) };
    // Opened as a mere path first, since opening a FIFO or a device has effects of its own.
    let path = rustix::fs::open(
        OsStr::from_bytes(&mark.path),
        OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        rustix::fs::Mode::empty(),
    );
    let path = File::from(path.context("cannot reopen the output file")?);
    let found = path.metadata()?;
    ensure!(
        found.is_file() && (found.dev(), found.ino()) == (mark.device, mark.inode),
        "another file has the output file's name"
    );
    reopen(&path).map(Some)
}

/// The same file, with flags that are not shared with the job.
pub fn reopen(file: &File) -> Result<File> {
    File::options().append(true).open(reopened(file)).context("cannot reopen the output file")
}

fn reopened(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

/// Slurm opens a job's files for writing only.
fn reopen_to_read(file: &File) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(reopened(file))
}

/// Returns the last `max_bytes` of what follows the offset `from`, or of the whole file if it has been emptied since.
pub fn read_end(file: &File, from: u64, max_bytes: u64) -> io::Result<Vec<u8>> {
    let reader = reopen_to_read(file)?;
    let size = reader.metadata()?.len();
    let own_start = if from <= size { from } else { 0 };
    read_part(&reader, own_start.max(size.saturating_sub(max_bytes)), max_bytes)
}

fn read_part(mut reader: &File, offset: u64, max_bytes: u64) -> io::Result<Vec<u8>> {
    reader.seek(SeekFrom::Start(offset))?;
    let mut part = Vec::new();
    reader.take(max_bytes).read_to_end(&mut part)?;
    Ok(part)
}

/// In one write, so that jobs that share a file do not interleave.
pub fn append(mut file: &File, summary: &str) -> Result<()> {
    let status = file.metadata()?;
    ensure!(status.is_file() && status.nlink() > 0, "the output file was deleted");
    let reader = reopen_to_read(file).context("cannot read the output file")?;
    let size = reader.metadata()?.len();
    let head = read_part(&reader, 0, SAMPLE_BYTES)?;
    let tail = read_part(&reader, size.saturating_sub(SAMPLE_BYTES), SAMPLE_BYTES)?;
    ensure!(!is_binary(&head) && !is_binary(&tail), "the output is not text");

    let text = if tail.last().is_none_or(|&byte| byte == b'\n') {
        summary.to_owned()
    } else {
        format!("\n{summary}")
    };
    // The job may have cleared the flag on the descriptor that it shared with us.
    rustix::fs::fcntl_setfl(file, OFlags::APPEND)?;
    let written = file.write(text.as_bytes()).context("cannot write to the output file")?;
    if written < text.len() {
        // Half a summary could end in half a request. Take it back, unless something has followed it.
        if file.metadata()?.len() == size + written as u64 {
            file.set_len(size)?;
        }
        bail!("the output file's file system is full");
    }
    Ok(())
}

/// Logs hold colour codes, progress bars and legacy encodings, but no NUL, and other control bytes only in valid text.
fn is_binary(bytes: &[u8]) -> bool {
    let is_odd = |byte: &u8| byte.is_ascii_control() && !b"\x07\x08\t\n\x0b\x0c\r\x0e\x0f\x1b".contains(byte);
    // A sample may cut a character at each end.
    let invalid: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum();
    bytes.contains(&0) || (invalid > 6 && bytes.iter().any(is_odd)) || bytes.starts_with(b"%PDF-")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logs_are_text_and_data_is_not() {
        let latin1 = b"caf\xe9 ".repeat(20);
        for text in
            [b"\x1b[32m 50%|\xe2\x96\x88\xe2\x96\x88 |\r\x1b[0m".as_slice(), b"\x96\x88 cut", b"", &latin1]
        {
            assert!(!is_binary(text), "{text:?}");
        }
        let noise: Vec<u8> = (1..=255).collect();
        assert!(is_binary(b"\x1f\x8b\x08\x00") && is_binary(&noise));
    }
}
