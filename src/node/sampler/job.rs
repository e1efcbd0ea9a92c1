//! The sampler's main loop: one thread that waits on its sockets until the next tick.
#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags};

use super::idle::{self, Warner, Warning};
use super::log::Logs;
use super::metrics::Metrics;
use super::slurm_contact::SlurmContact;
use super::steps::Steps;
use super::watchers::Watchers;
use crate::format::{decode_message, encode};
use crate::measure::clock::RunClock;
use crate::measure::gpu::Gpus;
use crate::measure::host::Host;
use crate::model::messages::{
    ChildUsage, Handover, Message, Origin, Placement, Reports, SamplerSetup, StepStart, TasksEnd, WatchStart,
};
use crate::model::{Bytes, LiveNode, Measured, NodeUsage, Seconds, StepId};
use crate::node::{JobDirectory, reports, textfile};
use crate::sys::clock::Deadline;
use crate::sys::{self_limits, socket};

/// The plugin sends right after it connects; this only bounds one that was stopped in between.
const MESSAGE_TIME: Duration = Duration::from_secs(1);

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
    watchers: Watchers,
    warner: Warner,
    metrics: Metrics,
    reports: Reports,
    origin: Option<Origin>,
    /// The socket in which the batch step's output waits.
    output: Option<OwnedFd>,
    /// The socket in which the batch step's script waits.
    script: Option<OwnedFd>,
    unread_messages: u32,
    task_failed: bool,
    memory_allocated: Option<Bytes>,
    placement: Placement,
}

/// Standard input is the listening control socket.
pub fn run(setup: SamplerSetup) -> Result<()> {
    self_limits::drop_inherited_limits();
    let directory = JobDirectory::of(setup.job);
    let _lock = directory.lock_as_sampler().context("cannot lock the job's directory")?;
    let mut sampler = Sampler {
        peers: socket::listen(&directory.peers()).context("cannot listen for other nodes")?,
        clock: RunClock::start(),
        steps: Steps::default(),
        host: Host::new(),
        gpus: Gpus::default(),
        logs: Logs::new(setup.log_max_size),
        slurm_contact: SlurmContact::new(&setup)?,
        watchers: Watchers::new(setup.node.clone()),
        warner: Warner::default(),
        metrics: Metrics::default(),
        placement: Placement::default(),
        reports: Reports::default(),
        origin: None,
        output: None,
        script: None,
        unread_messages: 0,
        task_failed: false,
        memory_allocated: None,
        directory,
        setup,
    };
    let outcome = sampler.serve(&io::stdin());
    if let Some(directory) = &sampler.setup.prometheus_dir {
        textfile::remove(directory, sampler.setup.job);
    }
    sampler.gpus.close();
    sampler.logs.close_all();
    outcome
}

impl Sampler {
    fn serve(&mut self, control: &impl AsFd) -> Result<()> {
        // A checkpoint may come within a span this long, and so shares a tick's wake-up.
        let leeway = self.setup.interval.min(self.setup.checkpoint / 8);
        let mut next_tick = Deadline::after(self.setup.interval);
        let mut next_checkpoint =
            Deadline::after(self.setup.checkpoint.min(self.setup.interval) + leeway / 2);
        loop {
            let wake = [self.gpus.next_sample(), self.watchers.next_frame()]
                .into_iter()
                .flatten()
                .fold(next_tick.min(next_checkpoint), Ord::min);
            let sources = [Some(control.as_fd()), Some(self.peers.as_fd()), self.gpus.answers()];
            let mut fds: Vec<_> = sources.iter().flatten().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
            wake.poll(&mut fds);
            let [message, report, answer] =
                [0, 1, 2].map(|index| fds.get(index).is_some_and(|fd| !fd.revents().is_empty()));

            if answer {
                self.take_gpu_answer();
            }
            while let Some(connection) = message.then(|| socket::accept(control)).flatten() {
                match read_message(&connection) {
                    Ok((Message::StepStarted(start), fds)) => self.step_started(*start, fds),
                    Ok((Message::TasksEnded(end), _)) => self.tasks_ended(&end),
                    Ok((Message::StepEnded(end), _)) => self.step_ended(end.step, Some(end.children)),
                    Ok((Message::WatchStarted(start), fds)) => self.watch_started(&start, fds),
                    Ok((Message::WatchEnded(end), _)) => {
                        self.host.slurm_cpu_time += end.cpu_time;
                        self.watchers.remove(end.step);
                    }
                    Ok((Message::Finish, _)) => return self.finish(connection),
                    // The epilogue logs these, and the summary says that the figures have gaps.
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                        self.unread_messages = self.unread_messages.saturating_add(1)
                    }
                    Err(_) => {}
                }
            }
            if report {
                reports::receive(
                    &mut self.reports,
                    &self.peers,
                    self.clock.started_at,
                    Deadline::after(MESSAGE_TIME),
                );
            }
            if next_tick.has_passed() {
                next_tick = Deadline::after(self.setup.interval);
                self.tick();
            }
            let is_followed = self.logs.is_open()
                || self.watchers.next_frame().is_some()
                || self.setup.prometheus_dir.is_some();
            self.gpus.set_slack(if is_followed { Seconds::ZERO } else { self.setup.checkpoint.into() });
            self.gpus.set_interval(
                if self.clock.is_running() { self.steps.gpu_interval() } else { None },
                self.clock.now(),
            );
            self.gpus.sample_if_due(self.clock.now());
            if self.watchers.next_frame().is_some_and(Deadline::has_passed) {
                self.watchers.send(&self.live(true));
            }
            if next_checkpoint.left() <= leeway {
                next_checkpoint = Deadline::after(self.setup.checkpoint + leeway / 2);
                if !self.checkpoint() {
                    self.directory.remove();
                    return Ok(());
                }
            }
        }
    }

    fn tick(&mut self) {
        self.clock.tick(self.steps.is_suspended());
        // The high-water mark may stem from a watcher that has gone since the last tick.
        let watching = self.watchers.memory();
        self.host.memory.watchers = self.host.memory.watchers.max(watching);
        self.host.tick(&self.clock);
        self.host.memory.watchers = watching;
    }

    fn watch_started(&mut self, start: &WatchStart, mut fds: Vec<OwnedFd>) {
        if let Some(socket) = fds.pop() {
            self.watchers.add(start, socket);
            self.host.memory.watchers = self.watchers.memory();
        }
        // Between steps, this one may have made the job's cgroup anew.
        self.host.follow(&start.cgroups, &start.reading);
    }

    fn take_gpu_answer(&mut self) {
        let rows = self.gpus.take_answer(self.clock.now(), || self.host.processes());
        self.logs.write(&rows);
        self.logs.close_unless(|name| self.steps.wants_log(name));
    }

    fn step_started(&mut self, start: StepStart, fds: Vec<OwnedFd>) {
        // On v1 the extern step has fewer controllers than the others.
        if start.step != StepId::EXTERN || !self.host.is_following() {
            self.host.follow(&start.cgroups, &start.reading);
        }
        self.host.add_root(start.stepd);
        self.host.slurm_cpu_time += start.slurm_cpu_time;
        self.memory_allocated = start.memory_allocated.or(self.memory_allocated);
        if start.placement.nodes.is_some() && start.step != StepId::EXTERN {
            self.placement.clone_from(&start.placement);
        }
        let mut fds = fds.into_iter();
        if start.origin.batch {
            self.output = fds.next();
        }
        if let Some(name) = &start.log
            && let Some(file) = fds.next()
        {
            self.logs.open(name, file, &start.origin.owner);
        }
        if start.origin.batch {
            self.script = fds.next();
        }
        if start.origin.batch
            || self.origin.as_ref().is_none_or(|origin| origin.first_node.is_none() && !origin.batch)
        {
            self.origin = Some(start.origin.clone());
        }
        self.gpus.step_started(&start, self.clock.now());
        self.steps.start(start, self.clock.now());
    }

    fn tasks_ended(&mut self, end: &TasksEnd) {
        self.host.record(&end.reading, false);
        self.task_failed |= end.task_failed;
        self.host.memory.oom_kills = self.host.memory.oom_kills.saturating_add(end.oom_kills);
        if let Some(start) = self.steps.get(end.step) {
            self.host.slurm_cpu_time += end.slurm_cpu_time - start.slurm_cpu_time;
        }
        self.gpus.step_ended(end.step, self.clock.now());
        if end.step == StepId::BATCH {
            self.watchers.dismiss();
            self.tick();
            self.clock.stop();
        }
    }

    fn step_ended(&mut self, step: StepId, children: Option<ChildUsage>) {
        if let Some(start) = self.steps.end(step) {
            self.host.remove_root(start.stepd, children);
        }
    }

    /// False if the sampler should end because no epilogue is coming.
    fn checkpoint(&mut self) -> bool {
        for step in self.steps.lost() {
            self.gpus.step_ended(step, self.clock.now());
            self.step_ended(step, None);
        }
        let live = self.live(self.clock.has_stopped());
        // With a full /run the epilogue still gets the figures over the socket.
        let _ = self.directory.save_checkpoint(&live.usage);
        self.warn_if_idle(&live);
        if let Some(origin) = &self.origin {
            self.metrics.write(&self.setup, origin.owner.uid, &live);
        }
        let first_node = self
            .origin
            .as_ref()
            .filter(|origin| !origin.batch)
            .and_then(|origin| origin.first_node.as_deref());
        self.slurm_contact.run(live.usage, first_node, self.steps.is_empty()) && self.directory.exists()
    }

    fn warn_if_idle(&mut self, live: &LiveNode) {
        let (Some(idle_for), Some(origin)) = (self.setup.idle_warning, &self.origin) else { return };
        let here = idle::idle_gpus(live, idle_for);
        if let Some(output) = &self.output {
            let others = self.placement.nodes.unwrap_or(1).saturating_sub(1);
            let warning = |gpus| Warning { owner: origin.owner.clone(), job: self.setup.job, gpus, idle_for };
            self.warner.update(
                idle::idle_everywhere(here, &self.reports.idle, others).map(warning).as_ref(),
                output,
            );
        } else if let Some(log_node) =
            self.placement.log_node.as_ref().filter(|&node| *node != self.setup.node)
        {
            self.slurm_contact.tell_of_idleness(here, log_node);
        }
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
        }
    }

    fn finish(&mut self, connection: OwnedFd) -> Result<()> {
        self.tick();
        self.gpus.sample_now(self.clock.now());
        while self.gpus.await_answer() {
            self.take_gpu_answer();
        }
        let fds: Vec<_> = [Some(&self.peers), self.output.as_ref(), self.script.as_ref()]
            .into_iter()
            .flatten()
            .map(AsFd::as_fd)
            .collect();
        socket::send(&connection, b"\n", &fds)?;
        let handover = Handover {
            usage: self.usage(true),
            origin: self.origin.take(),
            reports: std::mem::take(&mut self.reports),
        };
        let mut connection = UnixStream::from(connection);
        connection.set_write_timeout(Some(MESSAGE_TIME))?;
        connection.write_all(&encode(&handover))?;
        connection.write_all(b"\n")?;
        // It closes with the process, which tells the epilogue that the GPUs are free.
        std::mem::forget(connection);
        Ok(())
    }
}

fn read_message(connection: &OwnedFd) -> io::Result<(Message, Vec<OwnedFd>)> {
    Deadline::after(MESSAGE_TIME).until_readable(connection)?;
    let (bytes, fds) = socket::receive(connection, Message::MAX_BYTES)?;
    if bytes.is_empty() {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok((decode_message(&bytes)?, fds))
}
