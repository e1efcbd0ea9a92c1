//! The plugin in the step that `rightsize watch` starts. Its task, as the user, passes on the sampler's frames
//! and never runs a program of the user's choosing, so no work can hide in a step that is not counted.
#![forbid(unsafe_code)]

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;
use std::{env, io};

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags};

use super::ffi::{self, Spank};
use crate::measure::host::cgroup::{Counters, Membership};
use crate::measure::host::processes;
use crate::model::StepId;
use crate::model::counters::StepCgroups;
use crate::model::messages::{Message, WatchEnd, WatchStart};
use crate::node::{JobDirectory, frames};
use crate::sys::clock::Deadline;
use crate::sys::socket;

/// Several frames' time.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Watch {
    step: StepId,
    node: String,
    stepd: u32,
    directory: JobDirectory,
    samplers_end: OwnedFd,
    tasks_end: OwnedFd,
    cgroups: Option<StepCgroups>,
}

impl Watch {
    /// Returns `None` unless the step is one that `rightsize watch` started.
    pub fn prepare(spank: &Spank) -> Option<Self> {
        let step = StepId(spank.step_id()?);
        if step >= StepId::INTERACTIVE || !spank.command_is(&frames::COMMAND) {
            return None;
        }
        let (samplers_end, tasks_end) = socket::pair().ok()?;
        let directory = JobDirectory::of(spank.job_id()?);
        let node = env::var("SLURMD_NODENAME").ok()?;
        Some(Self {
            step,
            node,
            stepd: std::process::id(),
            directory,
            samplers_end,
            tasks_end,
            cgroups: None,
        })
    }

    pub fn task_forked(&mut self, spank: &Spank) {
        if self.cgroups.is_some() {
            return;
        }
        let cgroups = Membership::of(spank.task_pid().unwrap_or(self.stepd)).step();
        let reading = Counters::open(&cgroups).read();
        let start = WatchStart {
            step: self.step,
            stepd: self.stepd,
            pid_namespace: processes::pid_namespace("self"),
            cgroups: cgroups.clone(),
            reading,
        };
        self.cgroups = Some(cgroups);
        if self.directory.tell(&Message::WatchStarted(Box::new(start)), &[self.samplers_end.as_fd()]).is_err()
        {
            let _ = socket::send(&self.samplers_end, &frames::end(&self.node), &[]);
        }
    }

    /// Returns when standard input ends, or the sampler or the job does, so that the step always ends with status 0.
    pub fn pass_on_frames(&self) {
        ffi::let_stdin_end();
        // It stays blocked through the exec that follows.
        let term = SigSet::from(Signal::SIGTERM);
        let Ok(term) = term.thread_block().and_then(|()| SignalFd::with_flags(&term, SfdFlags::SFD_CLOEXEC))
        else {
            return;
        };
        let stdin = io::stdin();
        let end = frames::end(&self.node);
        loop {
            let sources = [stdin.as_fd(), term.as_fd(), self.tasks_end.as_fd()];
            let mut fds = sources.each_ref().map(|fd| PollFd::new(fd, PollFlags::IN));
            Deadline::after(SILENCE).poll(&mut fds);
            let is_wanted = fds[..2].iter().all(|fd| fd.revents().is_empty());
            let frame = socket::receive(&self.tasks_end, frames::MAX_BYTES)
                .map_or_else(|_| end.clone(), |(frame, _)| frame);
            if !is_wanted || io::Write::write_all(&mut io::stdout(), &frame).is_err() || frame == end {
                return;
            }
        }
    }

    pub fn task_ended(&self) {
        let cpu = self.cgroups.as_ref().and_then(|cgroups| Counters::of_step(cgroups).read().cpu);
        let end = WatchEnd { step: self.step, cpu_time: cpu.unwrap_or_default().time };
        let _ = self.directory.tell(&Message::WatchEnded(end), &[]);
    }
}
