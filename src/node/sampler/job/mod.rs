//! The sampler's main loop: one thread that waits on its sockets until the next tick.
#![forbid(unsafe_code)]

mod checkpoint;
mod messages;

use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use anyhow::{Context, Result};

use super::affinity;
use super::idle::IdleWatch;
use super::metrics::Metrics;
use super::rescuer::Rescuer;
use super::sample_log::Logs;
use super::slurm_contact::SlurmContact;
use super::steps::Steps;
use super::switch::Switch;
use super::watchers::Watchers;
use crate::measure::clock::RunClock;
use crate::measure::gpu::{Gpus, fence};
use crate::measure::host::Host;
use crate::model::messages::{Origin, Placement, Reports, SamplerSetup};
use crate::model::{Bytes, Failure, LiveNode, Measured, NodeUsage, Seconds};
use crate::node::{EPILOG, JobDirectory, log, reports, textfile};
use crate::sys::clock::{self, Deadline};
use crate::sys::{self_limits, socket};

/// The plugin sends right after it connects; this only bounds one that was stopped in between.
const MESSAGE_TIME: Duration = Duration::from_secs(1);
/// Checkpoints are this close while an idle job is about to be cancelled.
const PRESSING_CHECKPOINT: Duration = Duration::from_secs(2);

struct Sampler {
    setup: SamplerSetup,
    directory: JobDirectory,
    peers: OwnedFd,
    clock: RunClock,
    steps: Steps,
    host: Host,
    gpus: Gpus,
    logs: Logs,
    slurm_contact: SlurmContact,
    switch: Switch,
    watchers: Watchers,
    idle: IdleWatch,
    rescuer: Rescuer,
    metrics: Metrics,
    reports: Reports,
    origin: Option<Origin>,
    /// The socket in which the batch step's output waits.
    output: Option<OwnedFd>,
    /// The socket in which the batch step's script waits.
    script: Option<OwnedFd>,
    unread_messages: u32,
    /// What was last logged of the GPUs, so that each trouble is logged once.
    gpu_trouble: Option<String>,
    noted_probe: Option<u32>,
    lacks_checkpoint: bool,
    task_failed: bool,
    memory_allocated: Option<Bytes>,
    placement: Placement,
}

/// Standard input is the listening control socket.
pub fn run(setup: SamplerSetup) -> Result<()> {
    self_limits::drop_inherited_limits();
    affinity::follow_slurmd();
    let directory = JobDirectory::of(setup.job);
    let _lock = directory.lock_as_sampler().context("cannot lock the job's directory")?;
    let epilog = std::env::current_exe()?.with_file_name(EPILOG);
    let mut sampler = Sampler {
        peers: socket::listen_anew(&directory.peers()).context("cannot listen for other nodes")?,
        clock: RunClock::start(),
        steps: Steps::default(),
        host: Host::new(),
        gpus: if setup.confine_probe { Gpus::confined() } else { Gpus::default() },
        logs: Logs::new(setup.job, setup.log_max_size),
        slurm_contact: SlurmContact::new(&setup, epilog.clone()),
        switch: Switch::new(setup.plugstack.clone()),
        watchers: Watchers::new(setup.node.clone()),
        idle: IdleWatch::new(&setup, epilog),
        rescuer: Rescuer::default(),
        metrics: Metrics::default(),
        placement: Placement::default(),
        reports: Reports::default(),
        origin: None,
        output: None,
        script: None,
        unread_messages: 0,
        gpu_trouble: None,
        noted_probe: None,
        lacks_checkpoint: false,
        task_failed: false,
        memory_allocated: None,
        directory,
        setup,
    };
    sampler.serve(&io::stdin());
    if let Some(directory) = &sampler.setup.prometheus_dir {
        textfile::remove(directory, sampler.setup.job);
    }
    sampler.gpus.close();
    sampler.logs.close_all();
    sampler.idle.finish(sampler.setup.job);
    sampler.metrics.renew_counters(&sampler.setup);
    Ok(())
}

impl Sampler {
    fn serve(&mut self, control: &impl AsFd) {
        // A checkpoint may come within a span this long, and so shares a tick's wake-up.
        let leeway = self.setup.interval.min(self.setup.checkpoint / 8);
        let mut next_tick = Deadline::after(self.setup.interval);
        let mut next_checkpoint =
            Deadline::after(self.setup.checkpoint.min(self.setup.interval) + leeway / 2);
        let mut has_had_message = false;
        loop {
            let wake = [self.gpus.next_sample(), self.watchers.next_frame(), self.host.programs.next_look()]
                .into_iter()
                .flatten()
                .fold(next_tick.min(next_checkpoint), Ord::min);
            let sources = [
                Some(control.as_fd()),
                Some(self.peers.as_fd()),
                self.gpus.answers(),
                self.host.programs.ends(),
            ];
            let [message, report, answer, end] = wake.until_any_readable(sources);

            if end {
                self.host.process_ended(&self.clock);
                next_tick = next_tick.min(Deadline::after(self.setup.interval));
            }
            if answer {
                self.take_gpu_answer();
            }
            while let Some(connection) = message.then(|| socket::accept(control)).flatten() {
                if self.take_message(connection).is_break() {
                    return;
                }
            }
            if report {
                self.take_reports();
            }
            let is_watched = self.watchers.next_frame().is_some();
            let is_followed = self.logs.is_open()
                || self.idle.is_pressing()
                || is_watched
                || self.setup.prometheus_dir.is_some();
            // A message is a step or a watcher coming or going, which ends a steady stretch.
            if message {
                next_tick = next_tick.min(Deadline::after(self.setup.interval));
                has_had_message = true;
            }
            if next_tick.has_passed() {
                if std::mem::take(&mut has_had_message) || is_watched {
                    self.tick()
                } else {
                    self.paced_tick()
                }
                next_tick =
                    Deadline::after(self.host.plan_tick(&self.clock, self.setup.interval, is_watched));
            }
            if self.host.programs.is_look_due() {
                self.host.look_at_programs(&self.clock);
            }
            self.gpus.set_slack(if is_followed { Seconds::ZERO } else { self.setup.checkpoint.into() });
            self.gpus.set_interval(
                if self.clock.is_running() { self.steps.gpu_interval() } else { None },
                self.clock.now(),
            );
            self.gpus.sample_if_due(self.clock.now());
            self.note_probe();
            if self.watchers.next_frame().is_some_and(Deadline::has_passed) {
                self.watchers.send(&self.live(true));
            }
            if next_checkpoint.left() <= leeway {
                next_checkpoint = Deadline::after(self.setup.checkpoint + leeway / 2);
                if self.checkpoint().is_break() {
                    return;
                }
                if self.idle.is_pressing() {
                    next_checkpoint = next_checkpoint.min(Deadline::after(PRESSING_CHECKPOINT + leeway));
                }
            }
        }
    }

    fn take_reports(&mut self) {
        let run_age = clock::now().since(self.clock.started_at);
        for refusal in
            reports::receive(&mut self.reports, &self.peers, Some(run_age), Deadline::after(MESSAGE_TIME))
        {
            log::failure(self.setup.job, Failure::OtherNodes, &refusal);
        }
    }

    /// Ends the sampler on purpose, and leaves the reason for the plugin and the epilogue.
    fn stop(&self, reason: &str) -> ControlFlow<()> {
        let _ = self.directory.save_failure(reason);
        ControlFlow::Break(())
    }

    fn tick(&mut self) {
        self.clock.tick(self.steps.is_suspended());
        // The high-water mark may stem from a watcher that has gone since the last tick.
        let watching = self.watchers.memory();
        self.host.memory.watchers = self.host.memory.watchers.max(watching);
        self.host.tick(&self.clock);
        self.host.memory.watchers = watching;
    }

    /// Samples no more than the job's pace asks for.
    fn paced_tick(&mut self) {
        // A watcher that died has sent no message, and its memory is still being taken out.
        if self.host.memory.watchers > Bytes::ZERO {
            return self.tick();
        }
        self.clock.tick(self.steps.is_suspended());
        self.host.paced_tick(&self.clock, self.setup.interval);
    }

    /// Whoever kills this process clears up after its probe.
    fn note_probe(&mut self) {
        let probe = self.gpus.probe_pid();
        if std::mem::replace(&mut self.noted_probe, probe) != probe
            && let Some(cgroup) = probe.and_then(fence::cgroup_of)
        {
            let _ = self.directory.save_probe_cgroup(&cgroup);
        }
    }

    fn take_gpu_answer(&mut self) {
        let rows = self.gpus.take_answer(self.clock.now(), || self.host.processes());
        self.host.programs.add_gpu_samples(self.gpus.take_holdings());
        self.logs.write(&rows);
        self.logs.close_unless(|name| self.steps.wants_log(name));
    }

    fn live(&self, complete: bool) -> LiveNode {
        LiveNode {
            usage: self.usage(complete),
            cpus: self.placement.cpus,
            now: self.host.moment(self.gpus.moments()),
        }
    }

    fn usage(&self, complete: bool) -> NodeUsage {
        NodeUsage {
            started_at: self.clock.started_at,
            watched: self.clock.now(),
            suspended: self.clock.suspended,
            complete: complete && self.unread_messages == 0,
            missed_start: false,
            unread_messages: self.unread_messages,
            task_failed: self.task_failed,
            steps: self.steps.count,
            first_step: self.steps.first_at.unwrap_or_default(),
            memory_allocated: self.memory_allocated,
            cpu: Measured::Value(self.host.cpu()),
            memory: Measured::Value(self.host.memory()),
            io: self.host.io(),
            gpus: self.gpus.usage(),
            sampled_steps: self.gpus.step_usage(),
            programs: self.host.programs.so_far(),
        }
    }
}
