//! Child processes that cannot make us wait for ever.

use std::io;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::Duration;

use super::clock::Deadline;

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

/// Runs `command` and returns what it printed. If it fails, the error is the last line that it wrote to stderr.
pub fn output(command: &mut Command, limit: usize, deadline: Deadline) -> io::Result<Vec<u8>> {
    let complaints = rustix::fs::memfd_create("stderr", rustix::fs::MemfdFlags::CLOEXEC)?;
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(complaints.try_clone()?).spawn()?;
    let mut printed = Vec::new();
    let read = child.stdout.take().map_or(Ok(()), |stdout| deadline.read_to_end(stdout, limit, &mut printed));
    let status = end_by(&mut child, if read.is_ok() { deadline } else { Deadline::after(Duration::ZERO) });
    read?;
    match status {
        Some(status) if status.success() => Ok(printed),
        Some(status) => Err(io::Error::other(last_line(&complaints).unwrap_or_else(|| status.to_string()))),
        None => Err(io::ErrorKind::TimedOut.into()),
    }
}

fn last_line(file: &std::os::fd::OwnedFd) -> Option<String> {
    let mut bytes = [0; 4096];
    let length = rustix::io::pread(file, &mut bytes, 0).ok()?;
    Some(String::from_utf8_lossy(&bytes[..length]).lines().last()?.to_owned())
}
