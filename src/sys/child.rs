//! Child processes that cannot make us wait for ever.

use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use super::clock::{Deadline, Timed, WaitLimit};

/// Gives `child` until `deadline` to end by itself, then kills it. One stuck in the kernel is left to init.
pub fn end_by(child: &mut Child, deadline: Deadline) -> Option<ExitStatus> {
    let mut pause = Duration::from_micros(200);
    loop {
        match child.try_wait() {
            Ok(None) if !deadline.has_passed() => thread::sleep(pause.min(deadline.left())),
            Ok(Some(status)) => return Some(status),
            _ => return child.kill().ok().and(None),
        }
        pause = (pause * 2).min(Duration::from_millis(10));
    }
}

/// A child that nobody waits for, but whose failure is to be noticed.
pub struct Background {
    pub child: Child,
    complaints: OwnedFd,
}

/// How a child ended, if not with success.
pub struct Failure {
    pub status: ExitStatus,
    /// The last line that it wrote to stderr, or else its status.
    pub cause: String,
}

impl Background {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let complaints = complaints_file()?;
        Ok(Self { child: command.stderr(complaints.try_clone()?).spawn()?, complaints })
    }

    /// Returns `None` while it runs.
    pub fn outcome(&mut self) -> Option<Result<(), Failure>> {
        let status = self.child.try_wait().ok()??;
        let cause = || last_line(&self.complaints).unwrap_or_else(|| status.to_string());
        Some(if status.success() { Ok(()) } else { Err(Failure { status, cause: cause() }) })
    }

    /// Returns the last line that it wrote to stderr.
    pub fn last_words(&self) -> Option<String> {
        last_line(&self.complaints)
    }

    /// Empties `slot` if its child has ended, and returns how.
    pub fn reap(slot: &mut Option<Self>) -> Option<Result<(), Failure>> {
        let outcome = slot.as_mut()?.outcome()?;
        *slot = None;
        Some(outcome)
    }
}

fn complaints_file() -> io::Result<OwnedFd> {
    Ok(rustix::fs::memfd_create("stderr", rustix::fs::MemfdFlags::CLOEXEC)?)
}

/// Runs `command` while `read` takes its output. If it fails, the error is the last line that it wrote to stderr.
pub fn stream<T>(
    command: &mut Command,
    wait_limit: WaitLimit,
    read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<T> {
    let complaints = complaints_file()?;
    let mut child =
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(complaints.try_clone()?).spawn()?;
    let outcome = read(&mut Timed(child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?, wait_limit));
    // Output that cannot be read is most often that of a command that is just failing.
    let wait = match &outcome {
        Ok(_) => wait_limit.deadline(),
        Err(_) => wait_limit.deadline().min(Deadline::after(Duration::from_millis(200))),
    };
    match (end_by(&mut child, wait), outcome) {
        (Some(status), _) if status.code().is_some_and(|code| code != 0) => {
            Err(io::Error::other(last_line(&complaints).unwrap_or_else(|| status.to_string())))
        }
        (Some(status), Ok(_)) if !status.success() => Err(io::Error::other(status.to_string())),
        (None, Ok(_)) => Err(io::ErrorKind::TimedOut.into()),
        (_, outcome) => outcome,
    }
}

fn last_line(file: &OwnedFd) -> Option<String> {
    let mut bytes = [0; 4096];
    let length = rustix::io::pread(file, &mut bytes, 0).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).lines().last()?.to_owned())
}
