//! Wall-clock and monotonic time, and waits that end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::mpsc;
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::time::{ClockId, clock_gettime};

use crate::model::{Seconds, UnixTime};

pub fn now() -> UnixTime {
    UnixTime(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64())
}

/// Such as "2026-12-01 08:00:00".
pub fn local_time() -> String {
    jiff::tz::TimeZone::system().to_datetime(jiff::Timestamp::now()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Monotonic time that every process on the node agrees on.
pub fn uptime() -> Seconds {
    let time = clock_gettime(ClockId::Monotonic);
    Seconds(time.tv_sec as f64 + time.tv_nsec as f64 / 1e9)
}

/// The clock by which `/proc` tells when a process started.
pub fn since_boot() -> Seconds {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default().into()
}

pub fn thread_cpu_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(duration: Duration) -> Self {
        Self(Instant::now() + duration)
    }

    pub fn earlier_by(self, duration: Duration) -> Self {
        Self(self.0.checked_sub(duration).unwrap_or(self.0))
    }

    pub fn later_by(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }

    pub fn left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    pub fn has_passed(self) -> bool {
        self.left().is_zero()
    }

    /// Waits until one of `fds` is ready. False if the deadline came first.
    pub fn poll(self, fds: &mut [PollFd<'_>]) -> bool {
        loop {
            match poll(fds, Some(&Timespec::try_from(self.left()).unwrap_or_default())) {
                Err(rustix::io::Errno::INTR) => {}
                outcome => return outcome.is_ok_and(|ready| ready > 0),
            }
        }
    }

    /// Waits until one of the `sources` that are there is readable, and returns which are.
    pub fn until_any_readable<const N: usize>(self, sources: [Option<BorrowedFd<'_>>; N]) -> [bool; N] {
        let mut fds: Vec<_> = sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        self.poll(&mut fds);
        let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
        sources.map(|source| source.is_some() && ready.next() == Some(true))
    }

    pub fn until_readable(self, fd: impl AsFd) -> io::Result<()> {
        if self.poll(&mut [PollFd::new(&fd, PollFlags::IN)]) {
            Ok(())
        } else {
            Err(io::ErrorKind::TimedOut.into())
        }
    }

    /// Reads into `bytes` until the other end closes. What arrived stays there on an error.
    pub fn read_to_end(self, fd: impl AsFd, limit: usize, bytes: &mut Vec<u8>) -> io::Result<()> {
        loop {
            self.until_readable(&fd)?;
            bytes.reserve(16 << 10);
            match rustix::io::read(&fd, rustix::buffer::spare_capacity(bytes)) {
                Ok(0) => return Ok(()),
                Ok(_) | Err(rustix::io::Errno::INTR | rustix::io::Errno::AGAIN) => {}
                Err(error) => return Err(error.into()),
            }
            if bytes.len() > limit {
                return Err(io::Error::other(format!("more than {limit} bytes")));
            }
        }
    }

    /// Runs a call that cannot be interrupted on a thread of its own, and abandons it at the deadline.
    pub fn run<T: Send + 'static>(self, call: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        Started::new(call).wait(self)
    }
}

/// A call that is under way on a thread of its own.
pub struct Started<T>(mpsc::Receiver<T>);

impl<T: Send + 'static> Started<T> {
    pub fn new(call: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, receiver) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || sender.send(call()));
        Self(receiver)
    }

    /// Returns the call's result, once, unless it is not done by the deadline or could not be started.
    pub fn wait(&self, deadline: Deadline) -> Option<T> {
        self.0.recv_timeout(deadline.left()).ok()
    }
}

#[derive(Clone, Copy)]
pub enum WaitLimit {
    Until(Deadline),
    /// However long it all takes, no single wait is longer than this.
    Between(Duration),
}

impl WaitLimit {
    pub fn deadline(self) -> Deadline {
        match self {
            Self::Until(deadline) => deadline,
            Self::Between(wait) => Deadline::after(wait),
        }
    }
}

/// A reader that fails with `TimedOut` when its patience runs out.
pub struct Timed<F>(pub F, pub WaitLimit);

impl<F: AsFd> io::Read for Timed<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.deadline().until_readable(&self.0)?;
        Ok(rustix::io::read(&self.0, buffer)?)
    }
}
