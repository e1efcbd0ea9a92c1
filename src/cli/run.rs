//! `rightsize run`: the same sampling and summary for one command, with no plugin.

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal, raise};

use super::arguments::Run;
use super::output::{warn, write_json};
use crate::advice::Assessment;
use crate::node::{GpuAccess, gpu_access};
use crate::render::{self, json};
use crate::sampler;
use crate::settings::{GpuSample, Settings};
use crate::sys::identity::Account;
use crate::usage::{
    Allocation, Bytes, Exit, GpuRequest, GpuScope, Inventory, JobId, JobNode, JobState, JobUsage, Measured,
    MemoryRequest, NodeReport, NodeUsage, Request, StepId, Submission,
};

fn number<T: std::str::FromStr>(variable: &str) -> Option<T> {
    env::var(variable).ok()?.parse().ok()
}

pub fn run(options: &Run, settings: &Settings) -> Result<ExitCode> {
    // Before the command runs, so that a wrong path costs nothing.
    let json_file = options
        .json
        .as_ref()
        .map(|path| File::create(path).with_context(|| path.display().to_string()))
        .transpose()?;
    let (program, arguments) = options.command.split_first().context("no command was given")?;
    let job = number("SLURM_JOB_ID").filter(|_| env::var_os("SLURMD_NODENAME").is_some());
    let access = if job.is_some() { in_job() } else { on_workstation() };
    let gpu_count = job.map(|_| access.positions.len() as u32);
    let gpus = settings
        .gpu_interval(options.gpu_sample.or(Some(GpuSample::On)))
        .filter(|_| gpu_count != Some(0))
        .map(|interval| (access, interval));

    let (mut usage, status) =
        match sampler::measure(Command::new(program).args(arguments), settings.interval, gpus.as_ref()) {
            Ok(measured) => measured,
            Err(error) => {
                warn(format_args!("{}: {error}", program.display()));
                // As a shell would.
                return Ok(ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
    if job.is_none() {
        // Nothing was requested here, so a GPU that the command left alone is not its concern.
        match &mut usage.gpus {
            Measured::Value(gpus) => gpus.retain(|gpu| gpu.was_used() != Some(false)),
            Measured::Missing(_) if !Path::new("/dev/nvidiactl").exists() => {
                usage.gpus = Measured::Value(Vec::new())
            }
            Measured::Missing(_) => {}
        }
    }
    let name = Path::new(program).file_name().map(|name| name.to_string_lossy().into_owned());
    let part = Assessment::of(
        describe(job, name, gpu_count, usage, status),
        &Inventory::default(),
        &settings.policy,
    );
    let written = match json_file {
        Some(mut file) => write_json(&mut file, [json::job(&part.job, &part.advice)].into_iter(), Vec::new()),
        None => io::stderr().write_all(render::command_summary(part).as_bytes()),
    };
    if let Err(error) = written {
        warn(format_args!("the summary could not be written: {error}"));
    }
    Ok(end_like(status))
}

fn in_job() -> GpuAccess {
    gpu_access(|name| env::var(name).ok(), number("SLURM_STEP_ID").map_or(StepId::BATCH, StepId))
}

/// Every GPU, but only the command's own processes on it: others may be using them too.
fn on_workstation() -> GpuAccess {
    GpuAccess { permitted: (0..255).collect(), shared: true, ..GpuAccess::default() }
}

fn describe(
    job: Option<u32>,
    name: Option<String>,
    gpus: Option<u32>,
    usage: NodeUsage,
    status: ExitStatus,
) -> JobUsage {
    let in_job = |variable: &str| job.and_then(|_| number::<u32>(variable));
    let (cpus, tasks) = (in_job("SLURM_CPUS_ON_NODE"), in_job("SLURM_NTASKS").unwrap_or(1));
    let size = |variable| in_job(variable).filter(|&mib| mib > 0).map(|mib| Bytes::mib(mib.into()));
    let memory = [
        (size("SLURM_MEM_PER_NODE").map(MemoryRequest::PerNode), size("SLURM_MEM_PER_NODE")),
        (
            size("SLURM_MEM_PER_CPU").map(MemoryRequest::PerCpu),
            size("SLURM_MEM_PER_CPU").zip(cpus).map(|(each, cpus)| each.times(cpus)),
        ),
        (
            size("SLURM_MEM_PER_GPU").map(MemoryRequest::PerGpu),
            size("SLURM_MEM_PER_GPU").zip(gpus).map(|(each, gpus)| each.times(gpus)),
        ),
    ];
    let (spelled, memory) = memory.into_iter().find(|(spelled, _)| spelled.is_some()).unwrap_or_default();
    // The environment keeps the value of each GPU option but --gres, whose type and other resources are thus unknown.
    let gpu_option = [("SLURM_GPUS", GpuScope::PerJob), ("SLURM_GPUS_PER_NODE", GpuScope::PerNode)]
        .into_iter()
        .find_map(|(variable, scope)| {
            let value = env::var(variable).ok()?;
            Some(GpuRequest {
                scope,
                kind: value.rsplit_once(':').map(|(kind, _)| kind.into()),
                count: gpus?,
            })
        });
    let request = Request {
        cpus,
        tasks: Some(1),
        cpus_per_task: in_job("SLURM_CPUS_PER_TASK"),
        cpus_per_gpu: in_job("SLURM_CPUS_PER_GPU"),
        memory: spelled,
        gpus: gpu_option,
        ..Request::default()
    };
    let is_whole_job = job.is_some() && tasks == 1 && in_job("SLURM_JOB_NUM_NODES") == Some(1);
    let node = job
        .and_then(|_| env::var("SLURMD_NODENAME").ok())
        .unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned());
    JobUsage {
        id: job.map_or(JobId::NONE, |raw| JobId {
            raw,
            array: in_job("SLURM_ARRAY_JOB_ID").zip(in_job("SLURM_ARRAY_TASK_ID")),
            het: None,
        }),
        submission: Submission {
            name,
            user: Account::current().map(|account| account.name),
            ..Submission::default()
        },
        state: if status.success() { JobState::Completed } else { JobState::Failed },
        exit: Some(Exit::from_wait_status(status.into_raw() as u32)),
        started_at: usage.started_at,
        elapsed: usage.watched,
        request: Measured::from_option(
            is_whole_job.then_some(request),
            "this command is only a part of the job",
        ),
        allocation: Allocation { cpus, memory, gpus, ..Allocation::default() },
        nodes: vec![JobNode { name: node, cpus, report: NodeReport::Sampled(Box::new(usage)) }],
        accounting: None,
    }
}

/// Dies of the command's signal where that leaves no core file; else gives a shell's 128 plus its number.
fn end_like(status: ExitStatus) -> ExitCode {
    let Some(number) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    if let Ok(
        signal @ (Signal::SIGHUP
        | Signal::SIGINT
        | Signal::SIGTERM
        | Signal::SIGKILL
        | Signal::SIGUSR1
        | Signal::SIGUSR2
        | Signal::SIGALRM),
    ) = Signal::try_from(number)
    {
        let _ = SigSet::from(signal).thread_unblock();
        let _ = raise(signal);
    }
    ExitCode::from(128 + number as u8)
}
