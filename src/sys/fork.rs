//! Does a piece of work in a copy of this process, so that the caller can give up on it, or keep rights that the
//! work must not have. Unlike a helper, the copy needs no program file, which may be on the file system that hangs.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int, c_uint};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitStatus;

use nix::unistd::{ForkResult, fork};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Pid, Signal, WaitOptions};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::clock::Deadline;

/// The status with which Rust ends a program that panics.
const PANICKED: c_int = 101;
const MAX_RESULT_BYTES: usize = 64 << 10;
const FIRST_FREE_FD: c_int = 3;
/// Descriptors are handed out lowest first, so those of slurmstepd and of our helpers are all below this.
const HIGHEST_LIKELY_FD: c_int = 8191;

pub struct Forked {
    pid: Pid,
    /// It carries what the work writes, and closes when the process ends.
    pub output: PipeReader,
}

impl Forked {
    /// Runs `work` in a child that `ps` shows as `name`. Of the caller's descriptors it may use only `kept`.
    pub fn start(
        name: &CStr,
        kept: &[BorrowedFd<'_>],
        work: impl FnOnce(&mut PipeWriter),
    ) -> io::Result<Self> {
        let (output, writer) = io::pipe()?;
        let mut writer = PipeWriter::from(fcntl_dupfd_cloexec(writer, FIRST_FREE_FD)?);
        // SAFETY: the child has only this thread, and ends in `_exit`. The C library keeps its allocator usable
        // across a fork, as slurmstepd's own tasks rely on. Should the child want some other lock that a thread
        // held at that moment, it waits, and every caller bounds its wait for the child.
        match unsafe { fork() }? {
            ForkResult::Parent { child } => {
                Ok(Self { pid: Pid::from_raw(child.as_raw()).ok_or(Errno::SRCH)?, output })
            }
            ForkResult::Child => {
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
                    let _ = rustix::thread::set_name(name);
                    close_all_but(&[kept, &[writer.as_fd()]].concat());
                    work(&mut writer);
                }));
                // SAFETY: it runs none of the exit handlers, which belong to the parent.
                unsafe { libc::_exit(if outcome.is_ok() { 0 } else { PANICKED }) }
            }
        }
    }

    /// Returns what `work` does in such a child, with an error only in words. A child that is late is killed.
    pub fn run<T: Serialize + DeserializeOwned>(
        name: &CStr,
        kept: &[BorrowedFd<'_>],
        deadline: Deadline,
        work: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        let child = Self::start(name, kept, |output| {
            let _ = serde_json::to_writer(output, &work().map_err(|error| error.to_string()));
        })?;
        match child.result(MAX_RESULT_BYTES, deadline) {
            Ok(said) => {
                let outcome =
                    serde_json::from_slice(&said).unwrap_or_else(|_| Err("its process died".to_owned()));
                outcome.map_err(io::Error::other)
            }
            Err(_) => {
                child.kill();
                Err(io::Error::new(io::ErrorKind::TimedOut, "it did not answer in time"))
            }
        }
    }

    pub fn id(&self) -> Pid {
        self.pid
    }

    /// Returns all that the work wrote. If it is not done by the deadline, it is left running.
    pub fn result(&self, max_bytes: usize, deadline: Deadline) -> io::Result<Vec<u8>> {
        let mut written = Vec::new();
        deadline.read_to_end(&self.output, max_bytes, &mut written)?;
        self.status();
        Ok(written)
    }

    /// Call it once `output` has closed. Returns `None` if slurmstepd, which reaps every child, was quicker.
    pub fn status(&self) -> Option<ExitStatus> {
        let reaped =
            rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(self.pid), WaitOptions::empty()));
        Some(ExitStatus::from_raw(reaped.ok()??.1.as_raw()))
    }

    /// Leaves it running, but reaps it if it has ended.
    pub fn abandon(self) {
        let _ = rustix::process::waitpid(Some(self.pid), WaitOptions::NOHANG);
    }

    /// Call it only while `output` is open. It does not wait, since the child may be stuck in the kernel.
    pub fn kill(self) {
        let _ = rustix::process::kill_process(self.pid, Signal::KILL);
    }
}

/// A child that is left behind must not keep its parent's pipes, sockets or locks alive.
fn close_all_but(kept: &[BorrowedFd<'_>]) {
    let mut kept: Vec<c_int> = kept.iter().map(AsRawFd::as_raw_fd).collect();
    kept.sort_unstable();
    let mut first = 0;
    for fd in kept.into_iter().chain([c_int::MAX]) {
        if first < fd {
            // SAFETY: the objects that own these are never used or dropped in this process.
            unsafe { close_range(first, fd - 1) };
        }
        first = fd.saturating_add(1);
    }
    // Each opening takes the lowest free number, so this fills whichever of the standard streams are closed.
    while let Ok(null) = File::options().read(true).write(true).open("/dev/null")
        && null.as_raw_fd() < FIRST_FREE_FD
    {
        std::mem::forget(null);
    }
}

/// Closes the descriptors from `first` to `last`, with system calls only.
///
/// # Safety
/// Nothing may use those descriptors afterwards.
pub(super) unsafe fn close_range(first: c_int, last: c_int) {
    // SAFETY: as the caller promises.
    unsafe {
        // Linux has the call from 5.9 on.
        if libc::syscall(libc::SYS_close_range, first as c_uint, last as c_uint, 0) == -1 {
            for fd in first..=last.min(HIGHEST_LIKELY_FD) {
                libc::close(fd);
            }
        }
    }
}
