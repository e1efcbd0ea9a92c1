//! The sampler's main loop: one thread that waits on its sockets until the next tick.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use anyhow::{Context, Result};

use super::affinity;
use super::idle::{self, IdleWatch, Scene};
use super::metrics::Metrics;
use super::rescuer::Rescuer;
use super::sample_log::Logs;
use super::slurm_contact::SlurmContact;
use super::steps::Steps;
use super::switch::Switch;
use super::watchers::Watchers;
use crate::format::{decode_message, encode};
use crate::measure::clock::RunClock;
use crate::measure::gpu::{Gpus, fence};
use crate::measure::host::scope::Root;
use crate::measure::host::{Host, processes};
use crate::model::messages::{
    ChildUsage, Handover, Message, Origin, Placement, Reports, SamplerSetup, StepStart, TasksEnd, WatchStart,
};
use crate::model::{Bytes, Failure, LiveNode, Measured, NodeUsage, Seconds, StepId};
use crate::node::{EPILOG, JobDirectory, log, reports, textfile};
use crate::settings::Settings;
use crate::sys::clock::{self, Deadline};
use crate::sys::{self_limits, socket};

/// The plugin sends right after it connects; this only bounds one that was stopped in between.
const MESSAGE_TIME: Duration = Duration::from_secs(1);
/// Checkpoints are this close while an idle job is about to be cancelled.
const PRESSING_CHECKPOINT: Duration = Duration::from_secs(2);

/// This stands for a slurmstepd in another PID namespace that ended before it could be found.
const NO_PROCESS: u32 = 0;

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

    fn take_message(&mut self, connection: OwnedFd) -> ControlFlow<()> {
        match read_message(&connection) {
            Ok((Message::StepStarted(start), fds)) => self.step_started(*start, fds),
            Ok((Message::TasksEnded(end), _)) => self.tasks_ended(&end),
            Ok((Message::StepEnded(end), _)) => self.step_ended(end.step, Some(end.children)),
            Ok((Message::WatchStarted(start), fds)) => self.watch_started(*start, fds),
            Ok((Message::WatchEnded(end), _)) => {
                self.host.slurm_cpu_time += end.cpu_time;
                self.watchers.remove(end.step);
            }
            // Once a step has been measured, the partition has been settled.
            Ok((Message::Dismiss, _)) if self.steps.count > 0 => {}
            Ok((Message::Dismiss, _)) => return self.stop("a step named a partition that is not measured"),
            Ok((Message::Finish, _)) => {
                self.finish(connection);
                return ControlFlow::Break(());
            }
            Err(error) => {
                // The summary says that the figures have gaps.
                if error.kind() == io::ErrorKind::InvalidData {
                    self.unread_messages = self.unread_messages.saturating_add(1);
                }
                log::failure(
                    self.setup.job,
                    Failure::Sampler,
                    &format!("the sampler could not read the plugin's message: {error}"),
                );
            }
        }
        ControlFlow::Continue(())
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

    fn watch_started(&mut self, mut start: WatchStart, mut fds: Vec<OwnedFd>) {
        start.stepd = processes::translate(start.stepd, start.pid_namespace).unwrap_or(NO_PROCESS);
        if let Some(socket) = fds.pop() {
            self.watchers.add(&start, socket);
            self.host.memory.watchers = self.watchers.memory();
        }
        // Between steps, this one may have made the job's cgroup anew.
        self.host.follow(&start.cgroups, &start.reading);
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

    fn step_started(&mut self, mut start: StepStart, fds: Vec<OwnedFd>) {
        start.stepd = processes::translate(start.stepd, start.pid_namespace).unwrap_or(NO_PROCESS);
        start.first_task = start.first_task.and_then(|task| processes::translate(task, start.pid_namespace));
        // On v1 the extern step has fewer controllers than the others.
        if start.step != StepId::EXTERN || !self.host.is_following() {
            self.host.follow(&start.cgroups, &start.reading);
        }
        let root = match start.step {
            StepId::EXTERN => Root::Placeholder,
            StepId::BATCH | StepId::INTERACTIVE => Root::Command,
            _ => Root::Ranks,
        };
        self.host.add_root(start.stepd, root);
        if start.step == StepId::EXTERN {
            self.host.watch_for_logins(&start.cgroups, start.stepd);
        }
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
        let tells_of_auto =
            start.origin.auto.is_some() && self.origin.as_ref().is_some_and(|origin| origin.auto.is_none());
        if start.origin.batch
            || tells_of_auto
            || self.origin.as_ref().is_none_or(|origin| origin.first_node.is_none() && !origin.batch)
        {
            self.origin = Some(start.origin.clone());
            self.slurm_contact.find_place(&start.origin);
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
            self.gpus.run_ended(self.clock.now());
            self.clock.stop();
        } else {
            self.host.look_at_programs(&self.clock);
        }
    }

    fn step_ended(&mut self, step: StepId, children: Option<ChildUsage>) {
        if let Some(start) = self.steps.end(step) {
            self.host.remove_root(start.stepd, children);
        }
    }

    /// It breaks if the sampler should end: the site has turned us off, or no epilogue is coming.
    fn checkpoint(&mut self) -> ControlFlow<()> {
        for step in self.steps.lost() {
            self.gpus.step_ended(step, self.clock.now());
            self.step_ended(step, None);
        }
        let live = self.live(self.clock.has_stopped());
        // With a full /run the epilogue still gets the figures over the socket.
        let saved = self.directory.save_checkpoint(&live.usage);
        if !self.directory.is_in_use() {
            return ControlFlow::Break(());
        }
        if let (Err(error), false) = (&saved, self.lacks_checkpoint) {
            log::failure(
                self.setup.job,
                Failure::Sampler,
                &format!("the sampler cannot save a checkpoint: {error}"),
            );
        }
        self.lacks_checkpoint = saved.is_err();
        self.log_gpu_trouble(&live.usage);
        let settings = self.switch.settings();
        let partition = self.origin.as_ref().and_then(|origin| origin.partition.as_deref());
        if settings.as_ref().is_some_and(|settings| !settings.covers(partition)) {
            return self.stop("the site turned rightsize off while the job ran");
        }

        self.watch_idleness(&live, settings.as_deref());
        if let Some(origin) = &self.origin {
            self.metrics.write(&self.setup, origin.owner.uid, &live);
            let has_kill =
                || !self.steps.is_empty() && (self.host.memory.oom_kills > 0 || self.steps.have_oom_kill());
            self.rescuer.update(self.setup.job, origin, has_kill);
        }
        if self.slurm_contact.run(live.usage, self.steps.is_empty()) {
            return ControlFlow::Continue(());
        }
        log::failure(
            self.setup.job,
            Failure::Epilogue,
            "the job has ended, but no epilogue came for its figures",
        );
        self.directory.remove();
        ControlFlow::Break(())
    }

    fn log_gpu_trouble(&mut self, usage: &NodeUsage) {
        let interrupted =
            || usage.gpus.value()?.iter().find_map(|gpu| Some(gpu.interrupted.as_ref()?.to_string()));
        let trouble = self.gpus.trouble().or_else(interrupted);
        if let Some(trouble) = trouble.as_ref().filter(|_| trouble != self.gpu_trouble) {
            log::failure(self.setup.job, Failure::Gpus, &format!("the GPUs cannot be sampled: {trouble}"));
        }
        self.gpu_trouble = trouble;
    }

    fn watch_idleness(&mut self, live: &LiveNode, settings: Option<&Settings>) {
        let mut fresh = None;
        if self.idle.is_on() && idle::gpus_idle_for(live).is_some() {
            // A steady job is sampled seldom, and it must not be judged by old figures.
            self.tick();
            fresh = Some(self.live(false));
        }
        if self.idle.is_on() && self.steps.count == 0 && self.clock.now() >= self.idle.wait_for_a_step() {
            self.steps.sample_without_a_step(|| self.gpus.watch_whole_job(self.clock.now()));
        }
        let Some(origin) = &self.origin else { return };
        let scene = Scene {
            setup: &self.setup,
            origin,
            placement: &self.placement,
            live: fresh.as_ref().unwrap_or(live),
            settings,
            output: self.output.as_ref(),
            script: self.script.as_ref(),
        };
        self.idle.update(&scene, &mut self.reports.idle, &mut self.slurm_contact, || self.host.processes());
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

    fn finish(&mut self, connection: OwnedFd) {
        self.tick();
        self.gpus.run_ended(self.clock.now());
        while self.gpus.await_answer(self.clock.now()) {
            self.take_gpu_answer();
        }
        self.host.settle_programs(&self.clock);
        let usage = self.usage(true);
        self.log_gpu_trouble(&usage);
        if self.hand_over(connection, usage.clone()).is_err() {
            // The epilogue is late, and its hook has asked in its place.
            let _ = self.directory.save_checkpoint(&usage);
        }
    }

    fn hand_over(&mut self, connection: OwnedFd, usage: NodeUsage) -> io::Result<()> {
        let fds: Vec<_> = [Some(&self.peers), self.output.as_ref(), self.script.as_ref()]
            .into_iter()
            .flatten()
            .map(AsFd::as_fd)
            .collect();
        socket::send(&connection, b"\n", &fds)?;
        let handover = Handover {
            usage,
            origin: self.origin.take(),
            reports: Reports { idle: BTreeMap::new(), ..std::mem::take(&mut self.reports) },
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
