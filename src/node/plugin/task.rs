//! The plugin in a step's first task, as the user, just before it runs: it hands over the user's files.
//!
//! Each file's descriptor is left waiting in a socket whose other end the sampler holds. Root thus never
//! opens, examines or closes a user's file, and a file system that hangs cannot hold the sampler.
#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use rustix::fs::{AtFlags, FileType, Statx, StatxFlags, makedev, statx};

use super::ffi::{self, Spank};
use crate::format::{decode, encode};
use crate::model::messages::{FileMark, OutputMark, ScriptCall};
use crate::settings::Destination;
use crate::sys::clock::Deadline;
use crate::sys::fork::Forked;
use crate::sys::self_limits::KillTimer;
use crate::sys::socket;

/// The task waits this long for the sample log to be opened. On a slower file system that is done while it runs.
const LOG_OPEN_TIME: Duration = Duration::from_millis(150);
const LOG_OPENER_LIFE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy)]
pub struct OutputChoice {
    pub destination: Destination,
    /// The job's own option made the choice, and not the site.
    pub is_forced: bool,
}

struct Slot<T> {
    what: T,
    sender: OwnedFd,
    receiver: OwnedFd,
}

impl<T> Slot<T> {
    fn new(what: Option<T>) -> Option<Self> {
        let what = what?;
        socket::pair().ok().map(|(sender, receiver)| Self { what, sender, receiver })
    }
}

pub struct TaskFiles {
    output: Option<Slot<OutputChoice>>,
    log: Option<Slot<String>>,
    script: Option<Slot<()>>,
}

impl TaskFiles {
    /// Only the batch step has an `output`, and only it has a script.
    pub fn new(output: Option<OutputChoice>, log: Option<String>) -> Self {
        Self { output: Slot::new(output), log: Slot::new(log), script: Slot::new(output.map(drop)) }
    }

    pub fn log_name(&self) -> Option<&str> {
        self.log.as_ref().map(|slot| slot.what.as_str())
    }

    pub fn receivers(&self) -> Vec<BorrowedFd<'_>> {
        let output = self.output.as_ref().map(|slot| &slot.receiver);
        let log = self.log.as_ref().map(|slot| &slot.receiver);
        let script = self.script.as_ref().map(|slot| &slot.receiver);
        output.into_iter().chain(log).chain(script).map(AsFd::as_fd).collect()
    }

    pub fn output_mark(&self) -> Option<OutputMark> {
        decode(&socket::peek(&self.output.as_ref()?.receiver, OutputMark::MAX_BYTES).ok()?).ok()
    }

    pub fn send(&self, spank: &Spank) {
        if let Some(slot) = &self.script {
            // Without it the summary says that the script was not seen.
            let _ = send_script(&slot.sender, &spank.command_words());
        }
        if let Some(slot) = &self.output {
            let _ = send_output(&slot.sender, slot.what);
        }
        if let Some(slot) = &self.log
            && let Err(error) = send_log(&slot.sender, &slot.what)
        {
            ffi::error(&format!("--gpu-sample-log: cannot write {}: {error}", slot.what));
        }
    }
}

/// Only regular files are handed over, since holding a FIFO open would keep its reader waiting.
/// Slurm has just opened the file, so its file system need not be asked again.
fn status_if_regular(file: BorrowedFd<'_>) -> io::Result<Option<Statx>> {
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::SIZE;
    let status = statx(file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC, wanted)?;
    Ok((FileType::from_raw_mode(status.stx_mode.into()) == FileType::RegularFile).then_some(status))
}

fn mark_of(file: BorrowedFd<'_>) -> io::Result<Option<FileMark>> {
    let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).unwrap_or_default();
    Ok(status_if_regular(file)?.map(|status| FileMark {
        path: path.into_os_string().into_vec(),
        device: makedev(status.stx_dev_major, status.stx_dev_minor),
        inode: status.stx_ino,
    }))
}

fn send_output(sender: &OwnedFd, choice: OutputChoice) -> io::Result<()> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let chosen = match choice.destination {
        Destination::Stdout => stdout.as_fd(),
        Destination::Stderr => stderr.as_fd(),
        Destination::Off => return Ok(()),
    };
    let Some(FileMark { path, device, inode }) = mark_of(chosen)? else { return Ok(()) };
    let is_separate = |errors: &FileMark| (errors.device, errors.inode) != (device, inode);
    // Who asks for the error file does not mean the output, even if the two are one file.
    let is_forced = choice.is_forced
        && (choice.destination == Destination::Stdout
            || mark_of(stdout.as_fd())?.as_ref().is_none_or(is_separate));
    let errors = mark_of(stderr.as_fd())?.filter(|errors| is_separate(errors) && !is_forced);
    let descriptors: Vec<_> = errors.iter().map(|_| stderr.as_fd()).chain([chosen]).collect();
    let mark = OutputMark { path, device, inode, is_forced, errors };
    socket::send(sender, &encode(&mark), &descriptors)
}

/// The script is slurmd's own copy, in its spool. It is removed when the step ends, but stays readable.
fn send_script(sender: &OwnedFd, command: &[String]) -> io::Result<()> {
    let (path, arguments) = command.split_first().ok_or(io::ErrorKind::NotFound)?;
    let script = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let errors = io::stderr();
    let errors_length = status_if_regular(errors.as_fd())?.map(|status| status.stx_size);
    let mut descriptors = vec![script.as_fd()];
    descriptors.extend(errors_length.map(|_| errors.as_fd()));
    let call = ScriptCall::new(&arguments.join(" "), errors_length.unwrap_or(0));
    socket::send(sender, &encode(&call), &descriptors)
}

/// The path may be on a file system that hangs, so another process opens it. That is a grandchild, since the job's
/// program must find no child that it did not start.
fn send_log(sender: &OwnedFd, name: &str) -> io::Result<()> {
    let child = Forked::start(c"rightsize-open", &[sender.as_fd()], |problem| {
        let opener = Forked::start(c"rightsize-open", &[sender.as_fd(), problem.as_fd()], |_| {
            let _ = KillTimer::start(LOG_OPENER_LIFE);
            if let Err(error) = open_and_send_log(sender, name) {
                let _ = write!(&*problem, "{error}");
            }
        });
        if let Err(error) = opener {
            let _ = write!(problem, "{error}");
        }
    })?;
    match child.result(4096, Deadline::after(LOG_OPEN_TIME)) {
        Ok(problem) if !problem.is_empty() => {
            return Err(io::Error::other(String::from_utf8_lossy(&problem)));
        }
        Ok(_) => {}
        Err(_) => child.abandon(),
    }
    Ok(())
}

fn open_and_send_log(sender: &OwnedFd, name: &str) -> io::Result<()> {
    let file = File::options()
        .append(true)
        .create(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(name)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    socket::send(sender, b"log", &[file.as_fd()])
}
