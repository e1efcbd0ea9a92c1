//! The plugin in slurmstepd, as root: it starts the sampler and tells it about the step.
//!
//! Under `SlurmdParameters=contain_spank` the task hooks run in a clone with its own descriptor table,
//! so descriptors are opened only in [`Step::prepare`] and closed only in [`Step::end`].
#![forbid(unsafe_code)]

use std::env;
use std::time::Duration;

use super::ffi::{self, Spank};
use super::helpers;
use super::options::Options;
use super::task::TaskFiles;
use crate::measure::gpu::nvidia::gpu_access;
use crate::measure::host::cgroup::{Counters, Membership};
use crate::measure::host::processes;
use crate::model::counters::StepCgroups;
use crate::model::messages::{Message, Origin, Placement, SamplerSetup, StepEnd, StepStart, TasksEnd};
use crate::model::{Exit, StepId};
use crate::node::{JobDirectory, POSITION_VARIABLE};
use crate::settings::Settings;
use crate::slurm::hostlist;
use crate::sys::own_program::SAMPLER;

/// Tells the job's steps on other nodes where to report idle GPUs.
const LOG_NODE_VARIABLE: &str = "SLURM_RIGHTSIZE_LOG_NODE";
/// Slurm's own limit.
const MAX_COMPONENTS: usize = 128;

pub struct Step {
    job: u32,
    id: StepId,
    node: String,
    stepd: u32,
    directory: JobDirectory,
    origin: Origin,
    gpu_interval: Option<Duration>,
    own_interval: bool,
    tasks_left: u32,
    task_failed: bool,
    /// Known from the first task's fork on.
    cgroups: Option<StepCgroups>,
    pub files: TaskFiles,
}

impl Step {
    /// Returns `None` if the job is not to be measured.
    pub fn prepare(spank: &Spank, options: &Options) -> Option<Self> {
        let job = spank.job_id()?;
        let id = StepId(spank.step_id()?);
        let (settings, _) = Settings::load(&spank.arguments);
        let directory = JobDirectory::of(job);
        // The user's word, which only saves work here: the epilogue checks the real partition.
        let partition = spank.job_variable("SLURM_JOB_PARTITION");
        if !settings.covers(partition.as_deref()) {
            return None;
        }
        let node = env::var("SLURMD_NODENAME").ok()?;
        let setup = SamplerSetup {
            job,
            node: node.clone(),
            interval: settings.interval,
            checkpoint: settings.checkpoint,
            log_max_size: settings.sample_log_max_size,
            idle_warning: settings.idle_warning,
            prometheus_dir: settings.prometheus_dir.clone(),
        };
        // The extern step is not told its partition, so where that matters the first real step decides.
        let may_start = id != StepId::EXTERN || settings.partitions.is_empty();
        if may_start
            && let Err(error) = directory.create().and_then(|()| helpers::ensure_sampler(&directory, &setup))
        {
            let reason = format!("{SAMPLER} could not be started: {error}");
            ffi::log(&format!("job {job}: {reason}"));
            let _ = directory.save_failure(&reason);
        }

        if id.is_script() {
            spank.set_job_variable(Options::JOB_VARIABLE, options.gpu_sample_text());
        }
        if id == StepId::BATCH {
            let has_gpus = spank.job_variable("SLURM_JOB_GPUS").is_some();
            spank.set_job_variable(LOG_NODE_VARIABLE, if has_gpus { &node } else { "" });
        }
        let jobs_option = spank.job_variable(Options::JOB_VARIABLE);
        let component = het_component(spank, job);
        let nodes = component
            .and_then(|offset| spank.job_variable(&format!("SLURM_JOB_NODELIST_HET_GROUP_{offset}")))
            .or_else(|| spank.job_variable("SLURM_JOB_NODELIST"))
            .and_then(|list| hostlist::first_of(&list));
        let several_nodes = nodes.as_ref().is_some_and(|(_, more)| *more);
        let destination = (id == StepId::BATCH).then(|| options.destination.unwrap_or(settings.output));
        let log = options.log.as_ref().map(|pattern| pattern.expand(job, &node, several_nodes));
        Some(Self {
            origin: Origin {
                owner: spank.owner()?,
                batch: id == StepId::BATCH,
                name: spank.job_variable("SLURM_JOB_NAME").map(|name| name.chars().take(256).collect()),
                first_node: nodes.map(|(first, _)| first),
                in_later_component: component.is_some_and(|offset| offset > 0),
                said_gpus_per_node: spank.job_variable("SLURM_GPUS_PER_NODE").is_some(),
                in_array: spank.job_variable("SLURM_ARRAY_JOB_ID").is_some(),
                one_task: !several_nodes
                    && ["SLURM_NTASKS", "SLURM_HET_SIZE"]
                        .iter()
                        .all(|name| spank.job_variable(name).is_none_or(|count| count == "1")),
                output: None,
            },
            gpu_interval: settings.gpu_interval(options.gpu_sample()),
            own_interval: jobs_option.is_some_and(|text| text.parse().ok() != options.gpu_sample()),
            tasks_left: spank.local_tasks().unwrap_or(1),
            task_failed: false,
            cgroups: None,
            files: TaskFiles::new(destination, log),
            stepd: std::process::id(),
            job,
            id,
            node,
            directory,
        })
    }

    /// The task is in its cgroups by now, and waits for us before it runs.
    pub fn task_forked(&mut self, spank: &Spank) {
        if self.cgroups.is_some() {
            return;
        }
        let first_task = if self.id == StepId::EXTERN { None } else { spank.task_pid() };
        let cgroups = Membership::of(first_task.unwrap_or(self.stepd)).step();
        let start = StepStart {
            step: self.id,
            stepd: self.stepd,
            first_task,
            reading: Counters::open(&cgroups).read(),
            slurm_cpu_time: cgroups.slurm_cpu_time(),
            cgroups: cgroups.clone(),
            memory_allocated: spank.memory_allocated(),
            placement: placement(spank, &self.node),
            origin: self.origin.clone(),
            gpus: gpu_access(|name| spank.job_variable(name), self.id),
            gpu_interval: self.gpu_interval,
            own_interval: self.own_interval,
            log: self.files.log_name().map(str::to_owned),
        };
        self.cgroups = Some(cgroups);
        // If the sampler is gone, the summary says so.
        let _ = self.directory.tell(&Message::StepStarted(Box::new(start)), &self.files.receivers());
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
            let _ = self.directory.tell(&Message::TasksEnded(end), &[]);
        }
    }

    pub fn end(mut self, spank: &Spank) {
        let _ = self.directory.tell(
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
                .chain([("SLURMD_NODENAME", self.node)]);
            helpers::run_epilogue(
                self.job,
                &spank.arguments,
                environment.map(|(name, value)| (name.into(), value.into())).collect(),
            );
        }
    }
}

/// The job's offset, if it is part of a heterogeneous one. The plain variables then describe another part, or all.
fn het_component(spank: &Spank, job: u32) -> Option<usize> {
    (0..MAX_COMPONENTS)
        .map_while(|offset| spank.job_variable(&format!("SLURM_JOB_ID_HET_GROUP_{offset}")))
        .position(|id| id.parse() == Ok(job))
}

fn placement(spank: &Spank, node: &str) -> Placement {
    let counts =
        spank.job_variable("SLURM_JOB_CPUS_PER_NODE").and_then(|list| hostlist::expand_counts(&list));
    let position = |counts: &[u32]| {
        if counts.iter().all(|&cpus| cpus == counts[0]) {
            return Some(0);
        }
        hostlist::expand(&spank.job_variable("SLURM_JOB_NODELIST")?)?.iter().position(|name| name == node)
    };
    Placement {
        cpus: counts.as_deref().and_then(|counts| counts.get(position(counts)?).copied()),
        nodes: counts.map(|counts| counts.len() as u32),
        log_node: spank.job_variable(LOG_NODE_VARIABLE).filter(|name| (1..256).contains(&name.len())),
    }
}
