//! Wakes the sampler as a process ends, so that its last moments are not mixed with the next command's first.
//!
//! Linux can do that from 5.3 on. Without it, an end is found by the next sample.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{Timespec, epoll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// No more processes than this are watched at a time.
pub const MAX_WATCHED: usize = 32;

pub struct Exits(Option<OwnedFd>);

impl Exits {
    pub fn new() -> Self {
        Self(epoll::create(epoll::CreateFlags::CLOEXEC).ok())
    }

    /// The process is watched for as long as the result is kept.
    pub fn watch(&self, process: u32) -> Option<OwnedFd> {
        let handle = pidfd_open(Pid::from_raw(process.try_into().ok()?)?, PidfdFlags::empty()).ok()?;
        let once = epoll::EventFlags::IN | epoll::EventFlags::ONESHOT;
        epoll::add(self.0.as_ref()?, &handle, epoll::EventData::new_u64(process.into()), once).ok()?;
        Some(handle)
    }

    /// It is readable while [`Self::take`] has something to return.
    pub fn signal(&self) -> Option<BorrowedFd<'_>> {
        self.0.as_ref().map(AsFd::as_fd)
    }

    /// Returns the watched processes that have ended since the last call.
    pub fn take(&self) -> Vec<u32> {
        let mut events = [MaybeUninit::uninit(); MAX_WATCHED];
        let ready =
            self.0.as_ref().and_then(|set| epoll::wait(set, &mut events, Some(&Timespec::default())).ok());
        ready.map_or_else(Vec::new, |(ready, _)| ready.iter().map(|event| event.data.u64() as u32).collect())
    }
}
