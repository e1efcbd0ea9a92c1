//! The plugin in slurmstepd, as root: it starts the sampler and tells it about the step.
//!
//! Under `SlurmdParameters=contain_spank` the task hooks run in a clone with its own descriptor table,
//! so descriptors are opened only in [`Step::prepare`] and closed only in [`Step::end`].
#![forbid(unsafe_code)]

use std::os::fd::BorrowedFd;
use std::time::Duration;
use std::{env, io, thread};

use super::auto::Auto;
use super::ffi::{self, Spank};
use super::options::Options;
use super::task::{OutputChoice, TaskFiles};
use super::{helpers, origin};
use crate::measure::gpu::access::{self, Surroundings};
use crate::measure::host::cgroup::{Counters, Membership};
use crate::measure::host::processes;
use crate::model::counters::StepCgroups;
use crate::model::messages::{Message, Origin, SamplerSetup, StepEnd, StepStart, TasksEnd};
use crate::model::{Exit, Failure, StepId};
use crate::node::{JobDirectory, POSITION_VARIABLE, site_settings};
use crate::settings::Settings;
use crate::sys::clock::Deadline;
use crate::sys::own_program::SAMPLER;

/// Another of slurmstepd's threads can lend the whole process to the user, as Slurm 24.11's does while the extern
/// step ends. A message waits this long for that to pass.
const LENT_TIME: Duration = Duration::from_millis(100);

pub struct Step {
    job: u32,
    id: StepId,
    node: String,
    stepd: u32,
    directory: JobDirectory,
    origin: Origin,
    auto: Option<Auto>,
    gpu_interval: Option<Duration>,
    own_interval: bool,
    tasks_left: u32,
    task_failed: bool,
    /// Known from the first task's fork on.
    cgroups: Option<StepCgroups>,
    files: TaskFiles,
}

impl Step {
    /// Returns `None` if the job is not to be measured.
    pub fn prepare(spank: &Spank, options: &Options) -> Option<Self> {
        let job = spank.job_id()?;
        let id = StepId(spank.step_id()?);
        let auto = Auto::of_step(spank, job, id);
        let origin = Origin {
            auto: auto.as_ref().map(|auto| auto.memory),
            id: auto.as_ref().map(|auto| auto.job),
            ..origin::of_step(spank, job, id)?
        };
        let (settings, problems) = site_settings::load(&spank.arguments);
        let directory = JobDirectory::of(job);
        // The partition is the user's word, which only saves work here: the epilogue checks the real one.
        if !settings.covers(origin.partition.as_deref()) {
            if settings.enabled {
                let _ = directory.tell(&Message::Dismiss, &[]);
            } else if id != StepId::EXTERN {
                for problem in problems {
                    helpers::log_failure(job, Failure::Settings, &problem);
                }
            }
            return None;
        }
        let node = env::var("SLURMD_NODENAME").ok()?;
        // The extern step is not told its partition, so where that matters the first real step decides. A sampler
        // that is born in a job's own PID namespace would die with it, so there that step can only dismiss one.
        if id != StepId::EXTERN || settings.partitions.is_empty() || ffi::steps_may_have_own_pids() {
            start_sampler(job, &node, &directory, &settings, &spank.arguments);
        }

        if id.is_script() {
            spank.set_job_variable(Options::JOB_VARIABLE, options.gpu_sample_text());
        }
        if id == StepId::BATCH {
            let has_gpus = spank.job_variable("SLURM_JOB_GPUS").is_some();
            spank.set_job_variable(origin::LOG_NODE_VARIABLE, if has_gpus { &node } else { "" });
        }
        let jobs_option = spank.job_variable(Options::JOB_VARIABLE);
        let only_node = origin.node_list.is_some() && origin.node_list == origin.first_node;
        let several_nodes = origin.first_node.is_some() && !only_node;
        let output = (id == StepId::BATCH).then(|| OutputChoice {
            destination: options.destination.unwrap_or(settings.output),
            is_forced: options.destination.is_some(),
        });
        let log = options.log.as_ref().map(|pattern| pattern.expand(job, &node, several_nodes));
        Some(Self {
            origin,
            auto,
            gpu_interval: settings.gpu_interval(options.gpu_sample()),
            own_interval: jobs_option.is_some_and(|text| text.parse().ok() != options.gpu_sample()),
            tasks_left: spank.local_tasks().unwrap_or(1),
            task_failed: false,
            cgroups: None,
            files: TaskFiles::new(output, log),
            stepd: std::process::id(),
            job,
            id,
            node,
            directory,
        })
    }

    /// A sampler that was never started, or was stopped on purpose, has left a note, and is no new failure.
    fn tell(&self, message: &Message, fds: &[BorrowedFd<'_>]) {
        let deadline = Deadline::after(LENT_TIME);
        let mut outcome = self.directory.tell(message, fds);
        while outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
            && !deadline.has_passed()
        {
            thread::sleep(LENT_TIME / 50);
            outcome = self.directory.tell(message, fds);
        }
        if let Err(error) = outcome
            && error.kind() != io::ErrorKind::NotFound
            && self.directory.failure().is_none()
        {
            helpers::log_failure(
                self.job,
                Failure::Sampler,
                &format!("the sampler cannot be told of a step: {error}"),
            );
        }
    }

    /// The task is in its cgroups by now, and waits for us before it runs.
    pub fn task_forked(&mut self, spank: &Spank) {
        if self.cgroups.is_some() {
            return;
        }
        let first_task = if self.id == StepId::EXTERN { None } else { spank.task_pid() };
        let cgroups = Membership::of(first_task.unwrap_or(self.stepd)).step();
        let surroundings =
            Surroundings { variable: &|name| spank.job_variable(name), has_resource: &helpers::has_resource };
        let start = StepStart {
            step: self.id,
            stepd: self.stepd,
            first_task,
            pid_namespace: processes::pid_namespace("self"),
            reading: Counters::open(&cgroups).read(),
            slurm_cpu_time: cgroups.slurm_cpu_time(),
            cgroups: cgroups.clone(),
            memory_allocated: spank.memory_allocated(),
            placement: origin::placement(spank, &self.node),
            origin: self.origin.clone(),
            gpus: access::of_step(&surroundings, self.id),
            gpu_interval: self.gpu_interval,
            own_interval: self.own_interval,
            log: self.files.log_name().map(str::to_owned),
        };
        self.cgroups = Some(cgroups);
        self.tell(&Message::StepStarted(Box::new(start)), &self.files.receivers());
    }

    /// It runs in the step's first task, which is the user's by now.
    pub fn in_first_task(&self, spank: &Spank) {
        if let Some(auto) = &self.auto {
            auto.prepare_output(spank, self.origin.name.as_deref().unwrap_or_default());
        }
        self.files.send(spank);
    }

    /// Reads the counters here, since Slurm may remove the cgroups as soon as this returns.
    pub fn task_ended(&mut self, spank: &Spank) {
        // The script's own failure is the job's, which the controller reports.
        self.task_failed |=
            self.id < StepId::INTERACTIVE && spank.task_exit().is_some_and(Exit::is_failure_of_its_own);
        self.tasks_left = self.tasks_left.saturating_sub(1);
        if let Some(cgroups) = self.cgroups.as_ref()
            && self.tasks_left == 0
        {
            let end = TasksEnd {
                step: self.id,
                reading: Counters::open(cgroups).read(),
                slurm_cpu_time: cgroups.slurm_cpu_time(),
                oom_kills: cgroups.oom_kills(),
                task_failed: self.task_failed,
            };
            let has_kill = end.oom_kills > 0;
            self.tell(&Message::TasksEnded(end), &[]);
            if let Some(auto) = self.auto.as_ref().filter(|_| has_kill) {
                auto.rescue(&self.origin.owner);
            }
        }
    }

    pub fn end(mut self, spank: &Spank) {
        self.tell(
            &Message::StepEnded(StepEnd { step: self.id, children: processes::reaped_children() }),
            &[],
        );
        if self.id == StepId::BATCH {
            self.origin.output = self.files.output_mark();
            let _ = self.directory.save_origin(&self.origin);
        }
        if self.id == StepId::EXTERN && ffi::epilog_runs_in_job() {
            let owner = &self.origin.owner;
            let numbers =
                [("SLURM_JOB_ID", self.job), ("SLURM_JOB_UID", owner.uid), ("SLURM_JOB_GID", owner.gid)];
            let environment = numbers
                .into_iter()
                .chain(spank.node_position().map(|position| (POSITION_VARIABLE, position)))
                .map(|(name, number)| (name, number.to_string()))
                .chain([("SLURMD_NODENAME", self.node)])
                .chain(ffi::cluster_name().map(|name| ("SLURM_CLUSTER_NAME", name)));
            helpers::run_epilogue(
                self.job,
                &spank.arguments,
                environment.map(|(name, value)| (name.into(), value.into())).collect(),
            );
        }
    }
}

fn start_sampler(job: u32, node: &str, directory: &JobDirectory, settings: &Settings, plugstack: &[String]) {
    let setup = SamplerSetup {
        job,
        node: node.into(),
        interval: settings.interval,
        checkpoint: settings.checkpoint,
        log_max_size: settings.sample_log_max_size,
        idle_warning: settings.idle_warning,
        confine_probe: settings.confine_probe,
        prometheus_dir: settings.prometheus_dir.clone(),
        plugstack: plugstack.into(),
    };
    if let Err(error) = directory.create().and_then(|()| helpers::ensure_sampler(directory, &setup)) {
        let reason = format!("{SAMPLER} could not be started: {error}");
        helpers::log_failure(job, Failure::Sampler, &reason);
        let _ = directory.save_failure(&reason);
    }
}
