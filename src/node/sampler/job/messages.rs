//! What the sampler does on each message from the plugin or the epilogue.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::{MESSAGE_TIME, Sampler};
use crate::format::{decode_message, encode};
use crate::measure::host::processes;
use crate::measure::host::scope::Root;
use crate::model::messages::{ChildUsage, Handover, Message, Reports, StepStart, TasksEnd, WatchStart};
use crate::model::{Failure, NodeUsage, StepId};
use crate::node::log;
use crate::sys::clock::Deadline;
use crate::sys::socket;

/// This stands for a slurmstepd in another PID namespace that ended before it could be found.
const NO_PROCESS: u32 = 0;

impl Sampler {
    pub(super) fn take_message(&mut self, connection: OwnedFd) -> ControlFlow<()> {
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

    pub(super) fn step_ended(&mut self, step: StepId, children: Option<ChildUsage>) {
        if let Some(start) = self.steps.end(step) {
            self.host.remove_root(start.stepd, children);
        }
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
