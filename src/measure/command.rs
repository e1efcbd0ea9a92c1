//! Samples one command and everything that it starts, as an ordinary user.
#![forbid(unsafe_code)]

use std::io;
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, getpid, set_child_subreaper, waitpid};

use super::clock::RunClock;
use super::gpu::Gpus;
use super::host::Host;
use super::host::processes::{self, Tree};
use super::host::scope::Root;
use crate::model::messages::GpuAccess;
use crate::model::{Measured, NodeUsage, Reason, Seconds};
use crate::sys::clock::Deadline;

/// No cgroup shows what a program did after it was last seen, so looks are this close at first, and then this share
/// of the run apart.
const CLOSEST_LOOKS: Seconds = Seconds(0.2);
const LOOK_SPACING: f64 = 0.01;

const PASSED_ON: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXCPU,
];

/// Returns when the command has ended, whatever it left running. `gpus` is what it may use, and how often to look.
pub fn measure(
    command: &mut Command,
    interval: Duration,
    gpus: Option<&(GpuAccess, Duration)>,
) -> io::Result<(NodeUsage, ExitStatus)> {
    // What the command's children leave behind then stays below us, and is counted.
    set_child_subreaper(Some(getpid()))?;
    let mut child = command.spawn()?;
    // Only now, since the command would inherit the mask.
    let signals: SigSet = PASSED_ON.into_iter().chain([Signal::SIGCHLD]).collect();
    signals.thread_block()?;
    let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;

    let mut clock = RunClock::start();
    let mut host = Host::new();
    let mut sampled = Gpus::default();
    let us = std::process::id();
    host.add_root(us, Root::Command);
    if let Some((access, _)) = gpus {
        sampled.watch(access, clock.now());
    }
    let mut next_tick = Deadline::after(interval);
    let mut next_look = Deadline::after(CLOSEST_LOOKS.duration());
    let status = loop {
        if let Some(status) = child.try_wait()? {
            break status;
        }
        sampled.set_interval(
            if clock.is_running() { gpus.map(|&(_, interval)| interval) } else { None },
            clock.now(),
        );
        sampled.sample_if_due(clock.now());
        host.set_helper(sampled.probe_pid());
        let wake = [sampled.next_sample(), host.programs.next_look()].into_iter().flatten();
        let sources = [Some(signals.as_fd()), sampled.answers(), host.programs.ends()];
        let [_, answer, end] = wake.fold(next_tick.min(next_look), Ord::min).until_any_readable(sources);
        if answer {
            sampled.take_answer(clock.now(), || host.processes());
            host.programs.add_gpu_samples(sampled.take_holdings());
        }
        if end {
            host.process_ended(&clock);
        }
        pass_on(&signals, &child);
        if next_tick.has_passed() {
            next_tick = Deadline::after(interval);
            clock.tick(processes::state(child.id()) == Some('T'));
            host.tick(&clock);
            reap_orphans(child.id(), sampled.probe_pid());
        } else if host.programs.is_look_due() || next_look.has_passed() {
            host.look_at_programs(&clock);
        } else {
            continue;
        }
        next_look = Deadline::after((clock.now() * LOOK_SPACING).max(CLOSEST_LOOKS).duration().min(interval));
    };

    clock.tick(false);
    host.tick(&clock);
    reap_orphans(child.id(), sampled.probe_pid());
    host.remove_root(us, Some(processes::reaped_children()));
    sampled.run_ended(clock.now());
    clock.stop();
    while sampled.await_answer(clock.now()) {
        sampled.take_answer(clock.now(), Vec::new);
    }
    host.programs.add_gpu_samples(sampled.take_holdings());
    host.settle_programs(&clock);
    let usage = NodeUsage {
        suspended: clock.suspended,
        cpu: Measured::Value(host.cpu()),
        memory: Measured::Value(host.memory()),
        io: host.io(),
        gpus: sampled.usage(),
        programs: host.programs.so_far(),
        ..NodeUsage::unsampled(clock.started_at, clock.now(), Reason::NotSampled)
    };
    sampled.close();
    Ok((usage, status))
}

fn pass_on(signals: &SignalFd, child: &Child) {
    while let Ok(Some(received)) = signals.read_signal() {
        let signal = i32::try_from(received.ssi_signo).ok().and_then(|number| Signal::try_from(number).ok());
        // What the terminal's keys send has reached the command already.
        let is_from_keys =
            received.ssi_code == libc::SI_KERNEL && matches!(signal, Some(Signal::SIGINT | Signal::SIGQUIT));
        if let (Some(signal), Ok(pid)) =
            (signal.filter(|&signal| signal != Signal::SIGCHLD && !is_from_keys), child.id().try_into())
        {
            let _ = kill(Pid::from_raw(pid), signal);
        }
    }
}

fn reap_orphans(command: u32, helper: Option<u32>) {
    let others = Tree::below(std::process::id(), helper)
        .processes
        .into_iter()
        .filter(|&pid| pid != command && processes::state(pid) == Some('Z'));
    for pid in others.filter_map(|pid| rustix::process::Pid::from_raw(pid.try_into().ok()?)) {
        let _ = waitpid(Some(pid), WaitOptions::NOHANG);
    }
}
