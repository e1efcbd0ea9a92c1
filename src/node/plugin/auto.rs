//! `--rightsize-auto` in a job's steps. What they are told of it is the user's word, and is acted on only as the user.
#![forbid(unsafe_code)]

use std::io;
use std::os::fd::AsFd;

use super::ffi::{self, Spank};
use super::helpers;
use super::options::Options;
use crate::model::{AutoMemory, Bytes, Identity, JobId, StepId};
use crate::node::output;
use crate::node::rescue::Rescue;

/// It carries a [`Ceiling`] from `sbatch` to the batch step, which removes it before the script runs.
const CEILING_VARIABLE: &str = "SLURM_RIGHTSIZE_CEILING";
/// The batch step tells the job's other steps of its memory in this, along with the job's id.
const MEMORY_VARIABLE: &str = "SLURM_RIGHTSIZE_AUTO";
/// Slurm sets this only in the task itself, and SPANK's own item for it is always zero.
const RESTARTS_VARIABLE: &str = "SLURM_RESTART_COUNT";
/// Whichever helper dies, the next is started.
const RESCUE_TRIES: u32 = 3;

/// What the job asked for, before anything was changed.
#[derive(Clone, Copy)]
pub struct Ceiling {
    pub asked: Bytes,
    pub is_per_cpu: bool,
    /// Slurm was told to append to the output, so that a requeue keeps it. The first run must then empty it itself.
    pub empties_output: bool,
}

/// One step of a job that has the option.
pub struct Auto {
    pub memory: AutoMemory,
    pub job: JobId,
    empties_output: bool,
}

fn numbers<const N: usize>(spank: &Spank, variable: &str) -> Option<[u32; N]> {
    let numbers: Option<Vec<u32>> =
        spank.job_variable(variable)?.split(':').map(|part| part.parse().ok()).collect();
    numbers?.try_into().ok()
}

fn text_of(numbers: &[u64]) -> String {
    numbers.iter().map(u64::to_string).collect::<Vec<_>>().join(":")
}

impl Ceiling {
    pub fn export(self) {
        let numbers = [self.asked.whole_mib(), self.is_per_cpu.into(), self.empties_output.into()];
        ffi::export(CEILING_VARIABLE, &text_of(&numbers));
        ffi::withdraw(RESTARTS_VARIABLE);
    }

    /// A job that is submitted from within another must not inherit what that one asked for.
    pub fn withdraw() {
        ffi::withdraw(CEILING_VARIABLE);
        ffi::withdraw(MEMORY_VARIABLE);
    }
}

impl Auto {
    pub fn of_step(spank: &Spank, job: u32, step: StepId) -> Option<Self> {
        let mib = |number: u32| Bytes::mib(number.into());
        let mut empties_output = false;
        let memory = if step == StepId::BATCH {
            Options::keep_auto_from_jobs_within(spank);
            let [asked, per_cpu, empties] = numbers(spank, CEILING_VARIABLE)?;
            spank.unset_job_variable(CEILING_VARIABLE);
            empties_output = empties == 1;
            if empties_output {
                // Later releases hand the job's mode down to its steps' own files.
                spank.unset_job_variable("SLURM_OPEN_MODE");
            }
            let [given] =
                numbers(spank, if per_cpu == 1 { "SLURM_MEM_PER_CPU" } else { "SLURM_MEM_PER_NODE" })
                    .unwrap_or([asked]);
            spank.set_job_variable(MEMORY_VARIABLE, &text_of(&[job, asked, given, per_cpu].map(u64::from)));
            AutoMemory { asked: mib(asked), given: mib(given), is_per_cpu: per_cpu == 1 }
        } else {
            let [_, asked, given, per_cpu] =
                numbers::<4>(spank, MEMORY_VARIABLE).filter(|&[its_job, ..]| its_job == job)?;
            AutoMemory { asked: mib(asked), given: mib(given), is_per_cpu: per_cpu == 1 }
        };
        let number = |variable| numbers(spank, variable).map(|[number]| number);
        let array = number("SLURM_ARRAY_JOB_ID").zip(number("SLURM_ARRAY_TASK_ID"));
        Some(Self { memory, job: JobId { array, ..JobId::plain(job) }, empties_output })
    }

    /// Call it in the batch step's task, as the user. A later run goes on below the first one's log, but data must not
    /// be there twice.
    pub fn prepare_output(&self, spank: &Spank, job_name: &str) {
        if !self.empties_output {
            return;
        }
        let is_restart = spank.job_variable(RESTARTS_VARIABLE).is_some();
        for (stream, may_get_results) in [(io::stdout().as_fd(), true), (io::stderr().as_fd(), false)] {
            let outcome = if is_restart {
                output::set_aside_unless_log(stream, may_get_results, self.job.raw, job_name)
            } else {
                output::empty(stream)
            };
            if let Err(error) = outcome {
                ffi::error(&format!(
                    "--rightsize-auto: the output still holds what was there before: {error}"
                ));
            }
        }
    }

    /// Call it when the kernel has killed one of the step's processes for memory. The step does not end before it returns.
    pub fn rescue(&self, owner: &Identity) {
        if !self.memory.is_cut() {
            return;
        }
        let rescue = Rescue { owner: owner.clone(), job: self.job, memory: self.memory };
        let mut outcome = helpers::run_rescue(&rescue);
        for _ in 1..RESCUE_TRIES {
            if outcome.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::TimedOut) {
                outcome = helpers::run_rescue(&rescue);
            }
        }
        if let Err(error) = outcome {
            ffi::log(&format!("job {}: it was not rescued: {error}", self.job.raw));
        }
    }
}
