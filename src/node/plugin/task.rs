//! The plugin in a step's first task, as the user, just before it runs: it hands over the user's files.
//!
//! Each file's descriptor is left waiting in a socket whose other end the sampler holds. Root thus never
//! opens, examines or closes a user's file, and a file system that hangs cannot hold the sampler.
#![forbid(unsafe_code)]

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::{FileType, Stat};

use super::ffi::{self, Spank};
use crate::format::{decode, encode};
use crate::model::messages::{FileMark, ScriptCall};
use crate::settings::Destination;
use crate::sys::socket;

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
    output: Option<Slot<Destination>>,
    log: Option<Slot<String>>,
    script: Option<Slot<()>>,
}

impl TaskFiles {
    /// Only the batch step has an `output`, and only it has a script.
    pub fn new(output: Option<Destination>, log: Option<String>) -> Self {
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

    pub fn output_mark(&self) -> Option<FileMark> {
        decode(&socket::peek(&self.output.as_ref()?.receiver, FileMark::MAX_BYTES).ok()?).ok()
    }

    pub fn send(&self, spank: &Spank) {
        if let Some(slot) = &self.script {
            // Without it the summary says that the script was not seen.
            let _ = send_script(&slot.sender, &spank.command_words());
        }
        if let Some(slot) = &self.output {
            let _ = match slot.what {
                Destination::Stdout => send_output(&slot.sender, io::stdout().as_fd()),
                Destination::Stderr => send_output(&slot.sender, io::stderr().as_fd()),
                Destination::Off => Ok(()),
            };
        }
        if let Some(slot) = &self.log
            && let Err(error) = send_log(&slot.sender, &slot.what)
        {
            ffi::error(&format!("--gpu-sample-log: cannot write {}: {error}", slot.what));
        }
    }
}

/// Only regular files are handed over, since holding a FIFO open would keep its reader waiting.
fn status_if_regular(file: BorrowedFd<'_>) -> io::Result<Option<Stat>> {
    let status = rustix::fs::fstat(file)?;
    Ok((FileType::from_raw_mode(status.st_mode) == FileType::RegularFile).then_some(status))
}

fn send_output(sender: &OwnedFd, output: BorrowedFd<'_>) -> io::Result<()> {
    let Some(status) = status_if_regular(output)? else { return Ok(()) };
    let path = fs::read_link(format!("/proc/self/fd/{}", output.as_raw_fd())).unwrap_or_default();
    let mark =
        FileMark { path: path.into_os_string().into_vec(), device: status.st_dev, inode: status.st_ino };
    socket::send(sender, &encode(&mark), &[output])
}

/// The script is slurmd's own copy, in its spool. It is removed when the step ends, but stays readable.
fn send_script(sender: &OwnedFd, command: &[String]) -> io::Result<()> {
    let (path, arguments) = command.split_first().ok_or(io::ErrorKind::NotFound)?;
    let script = File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    let errors = io::stderr();
    let errors_length = status_if_regular(errors.as_fd())?.map(|status| status.st_size as u64);
    let mut descriptors = vec![script.as_fd()];
    descriptors.extend(errors_length.map(|_| errors.as_fd()));
    let call = ScriptCall::new(&arguments.join(" "), errors_length.unwrap_or(0));
    socket::send(sender, &encode(&call), &descriptors)
}

fn send_log(sender: &OwnedFd, name: &str) -> io::Result<()> {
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
