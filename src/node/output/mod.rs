//! Reads and appends to the files that the job wrote. All of it runs as the job's user.

mod data;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::OFlags;

use crate::format::decode;
use crate::model::messages::{FileMark, OutputMark};
use crate::sys::socket;
use data::{Ends, Naming};

/// How much of each end of the file is looked at.
const SAMPLE_BYTES: u64 = 4096;

/// The files that may take our text, the preferred one first.
pub struct JobFiles {
    candidates: Vec<Candidate>,
    /// The job's own `--rightsize` chose the file, so only binary content keeps our text out.
    is_forced: bool,
    job: u32,
    job_name: String,
}

struct Candidate {
    mark: FileMark,
    /// This is the batch step's own descriptor, unless the sampler that held it was lost.
    held: Option<File>,
}

/// What became of our text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placed {
    Written,
    /// The job is in the middle of a line, or has not yet shown what its output is.
    NotYet,
    /// All of the job's output is data.
    Nowhere,
}

impl JobFiles {
    /// Takes copies of the descriptors that wait in the socket, or else goes by `saved`. There are no files if
    /// the job had no regular file as its output, or wanted no summary.
    pub fn of(waiting: Option<BorrowedFd<'_>>, saved: Option<&OutputMark>, job: u32, job_name: &str) -> Self {
        let (message, mut held) = waiting
            .and_then(|socket| socket::peek_with_fds(socket, OutputMark::MAX_BYTES).ok())
            .unwrap_or_default();
        let mark = decode::<OutputMark>(&message).ok().or_else(|| saved.cloned());
        let marks = mark.iter().flat_map(|mark| [Some(mark.chosen()), mark.errors.clone()]).flatten();
        Self {
            candidates: marks.map(|mark| Candidate { mark, held: held.pop().map(File::from) }).collect(),
            is_forced: mark.is_some_and(|mark| mark.is_forced),
            job,
            job_name: job_name.into(),
        }
    }

    /// Appends to the first file that is a log, on a line of its own. If none is, nothing is written.
    pub fn append_summary(&self, summary: &str) -> Result<Placed> {
        for candidate in &self.candidates {
            let file = candidate.open()?;
            let look = self.look_at(candidate, &file)?;
            if look.is_log {
                return append_on_own_line(&file, &look, summary);
            }
        }
        ensure!(!self.is_forced, "the output is not text");
        Ok(Placed::Nowhere)
    }

    /// Appends a line while the job runs, where and when that can harm nothing that the job writes.
    pub fn append_between_lines(&self, line: &str) -> Result<Placed> {
        let mut placed = Placed::Nowhere;
        for (index, candidate) in self.candidates.iter().enumerate() {
            // The job shares the flags of its own descriptor.
            let file = reopen_to_append(&candidate.open()?)?;
            let look = self.look_at(candidate, &file)?;
            if !look.is_log {
                continue;
            }
            if look.is_at_line_start
                && !self.may_become_data(index, &look)
                && file.metadata()?.len() == look.size
            {
                return append(&file, look.size, line).map(|()| Placed::Written);
            }
            placed = Placed::NotYet;
        }
        Ok(placed)
    }

    /// Writes a line that cannot wait for a better moment. Where the job's files are data or may become so, it goes
    /// to a file beside them. It is written `Nowhere` only if the job has no files. After the job's last line,
    /// nothing can become data any more.
    pub fn append_notice(&self, line: &str, is_last: bool) -> Result<Placed> {
        for (index, candidate) in self.candidates.iter().enumerate() {
            let file = reopen_to_append(&candidate.open()?)?;
            let look = self.look_at(candidate, &file)?;
            if look.is_log && (is_last || !self.may_become_data(index, &look)) {
                return append_on_own_line(&file, &look, line);
            }
        }
        let Some(first) = self.candidates.first() else { return Ok(Placed::Nowhere) };
        let path = Path::new(OsStr::from_bytes(&first.mark.path))
            .with_file_name(format!("rightsize-{}.txt", self.job));
        let mut options = File::options();
        options.append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        options.open(path)?.write_all(line.as_bytes())?;
        Ok(Placed::Written)
    }

    /// An empty file does not show what it is for. `index` is the file's place among the candidates.
    fn may_become_data(&self, index: usize, look: &Look) -> bool {
        let is_error_file = index > 0;
        look.size == 0 && look.naming != Naming::Log && !is_error_file && !self.is_forced
    }

    fn look_at(&self, candidate: &Candidate, file: &File) -> Result<Look> {
        let status = file.metadata()?;
        ensure!(status.is_file() && status.nlink() > 0, "the output file was deleted");
        let naming_of = |path: &Path| Naming::of(path, self.job, &self.job_name);
        let first_naming = naming_of(Path::new(OsStr::from_bytes(&candidate.mark.path)));
        let naming =
            fs::read_link(own_link(file)).map_or(first_naming, |now| first_naming.max(naming_of(&now)));
        // Under Kerberos the held descriptor still writes when the file can no longer be opened.
        let Ok((ends, size)) = read_ends(file) else {
            ensure!(
                self.is_forced || naming != Naming::Neutral,
                "cannot read the output file, so it may be data"
            );
            let is_log = self.is_forced || naming == Naming::Log;
            return Ok(Look { naming, is_log, is_at_line_start: status.len() == 0, size: status.len() });
        };
        Ok(Look {
            naming,
            is_log: if self.is_forced { !ends.are_binary() } else { !ends.are_data(naming) },
            is_at_line_start: ends.tail.last().is_none_or(|&byte| byte == b'\n'),
            size,
        })
    }
}

struct Look {
    naming: Naming,
    is_log: bool,
    is_at_line_start: bool,
    size: u64,
}

impl Candidate {
    /// Returns the held file, whatever it is called by now; else the same file under its first name.
    fn open(&self) -> Result<File> {
        if let Some(held) = &self.held {
            return Ok(held.try_clone()?);
        }
        // Opened as a mere path first, since opening a FIFO or a device has effects of its own.
        let path = rustix::fs::open(
            OsStr::from_bytes(&self.mark.path),
            OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC,
            rustix::fs::Mode::empty(),
        );
        let path = File::from(path.context("cannot reopen the output file")?);
        let found = path.metadata()?;
        ensure!(
            found.is_file() && (found.dev(), found.ino()) == (self.mark.device, self.mark.inode),
            "another file has the output file's name"
        );
        reopen_to_append(&path)
    }
}

/// Empties one of the job's streams, if it is a regular file.
pub fn empty(stream: BorrowedFd<'_>) -> io::Result<()> {
    let file = File::from(stream.try_clone_to_owned()?);
    if file.metadata()?.is_file() { file.set_len(0) } else { Ok(()) }
}

/// Moves what an earlier run left in one of the job's streams to a file beside it, if that is data. A stream that
/// `may_get_results` is also cleared if the run had written nothing yet, unless it is named as a log and takes errors too.
pub fn set_aside_unless_log(
    stream: BorrowedFd<'_>,
    may_get_results: bool,
    job: u32,
    job_name: &str,
) -> io::Result<()> {
    let file = File::from(stream.try_clone_to_owned()?);
    let status = file.metadata()?;
    if !status.is_file() || status.len() == 0 {
        return Ok(());
    }
    let mut path = fs::read_link(own_link(&file))?;
    let naming = Naming::of(&path, job, job_name);
    let own = read_ends(&file)?.0.without_traces_of_the_kill();
    let takes_errors = rustix::fs::fstat(io::stderr()).is_ok_and(|errors| errors.st_ino == status.ino());
    let may_become_data = may_get_results && own.head.is_empty() && !(naming == Naming::Log && takes_errors);
    if !may_become_data && !own.are_data(naming) {
        return Ok(());
    }
    path.as_mut_os_string().push(format!(".before-requeue-{job}"));
    let mut options = File::options();
    options.write(true).create(true).truncate(true).mode(status.mode()).custom_flags(libc::O_NOFOLLOW);
    let kept = options.open(path).and_then(|mut copy| io::copy(&mut reopen_to_read(&file)?, &mut copy));
    // Without our option Slurm would have emptied it, and a result with a part twice over is worse than a part lost.
    file.set_len(0)?;
    kept.map(drop)
}

fn own_link(file: &File) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn reopen_to_append(file: &File) -> Result<File> {
    File::options().append(true).open(own_link(file)).context("cannot reopen the output file")
}

/// Slurm opens a job's files for writing only.
fn reopen_to_read(file: &File) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(own_link(file))
}

fn read_ends(file: &File) -> io::Result<(Ends, u64)> {
    let reader = reopen_to_read(file)?;
    let size = reader.metadata()?.len();
    let length = size.min(SAMPLE_BYTES);
    let head = read_part(&reader, 0, length)?;
    let tail = read_part(&reader, size - length, length)?;
    Ok((Ends { head, tail, is_cut: size > length }, size))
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

fn append_on_own_line(file: &File, look: &Look, text: &str) -> Result<Placed> {
    let line_break = if look.is_at_line_start { "" } else { "\n" };
    append(file, look.size, &format!("{line_break}{text}")).map(|()| Placed::Written)
}

/// Appends to a file of `size` bytes in one write, so that jobs that share it do not interleave.
fn append(mut file: &File, size: u64, text: &str) -> Result<()> {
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
    // NFS tells of a full disk only when a descriptor is closed, and sends nothing before.
    nix::unistd::close(file.try_clone()?).context("cannot write to the output file")
}
