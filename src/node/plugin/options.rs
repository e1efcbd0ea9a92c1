//! The options that the plugin adds to `srun`, `sbatch` and `salloc`.
#![forbid(unsafe_code)]

use std::ffi::{CStr, c_int};

use super::ffi::Spank;
use crate::settings::{Destination, GpuSample, LogPattern};

/// The numbers are those of `spank_option`.
#[derive(Clone, Copy)]
pub enum Takes {
    NoValue = 0,
    Value = 1,
    OptionalValue = 2,
}

pub struct Declaration {
    pub name: &'static CStr,
    pub value: &'static CStr,
    pub takes: Takes,
    pub help: &'static CStr,
    examples: &'static str,
}

pub const DECLARATIONS: [Declaration; 4] = [
    Declaration {
        name: c"gpu-sample",
        value: c"INTERVAL|off",
        takes: Takes::OptionalValue,
        help: c"Sample the job's GPUs this often (such as 2, 500ms or 1m), or not at all",
        examples: "--gpu-sample, --gpu-sample=2, --gpu-sample=500ms or --gpu-sample=off",
    },
    Declaration {
        name: c"gpu-sample-log",
        value: c"FILE",
        takes: Takes::Value,
        help: c"Also append every GPU sample to FILE as CSV; %j is the job and %N the node",
        examples: "--gpu-sample-log=gpu-%j.csv",
    },
    Declaration {
        name: c"rightsize",
        value: c"stdout|stderr|off",
        takes: Takes::Value,
        help: c"Where the summary of what the job used goes",
        examples: "--rightsize=stdout, --rightsize=stderr or --rightsize=off",
    },
    Declaration {
        name: c"rightsize-auto",
        value: c"",
        takes: Takes::NoValue,
        help: c"Size this batch job's memory from its history, and requeue it if that was too little",
        examples: "--rightsize-auto",
    },
];

#[derive(Default)]
pub struct Options {
    gpu_sample: Option<(GpuSample, String)>,
    pub log: Option<LogPattern>,
    pub destination: Option<Destination>,
    pub is_auto: bool,
}

impl Options {
    /// Holds the job's own `--gpu-sample`, so that a step can tell whether it was given another.
    pub const JOB_VARIABLE: &str = "SLURM_RIGHTSIZE_GPU_SAMPLE";

    pub fn set(&mut self, index: c_int, text: &str) -> Result<(), String> {
        let outcome = match index {
            0 => text.parse().map(|value| self.gpu_sample = Some((value, text.into()))),
            1 => text.parse().map(|value| self.log = Some(value)),
            2 => text.parse().map(|value| self.destination = Some(value)),
            _ => {
                self.is_auto = true;
                Ok(())
            }
        };
        outcome.map_err(|problem| {
            let option = &DECLARATIONS[index.clamp(0, 2) as usize];
            format!("--{}: {problem}. Write {}", option.name.to_string_lossy(), option.examples)
        })
    }

    /// With `--export=NONE`, Slurm 22.05 and 23.02 make no callback in the batch step, but keep these variables.
    pub fn fill_from_job(&mut self, spank: &Spank) {
        let given = [self.gpu_sample.is_some(), self.log.is_some(), self.destination.is_some()];
        for ((index, option), _) in (0..).zip(&DECLARATIONS).zip(given).filter(|(_, given)| !given) {
            let name = option.name.to_string_lossy().replace('-', "_");
            if let Some(text) =
                spank.job_variable(&format!("SLURM_SPANK__SLURM_SPANK_OPTION_rightsize_{name}"))
            {
                let _ = self.set(index, &text);
            }
        }
    }

    /// Slurm hands a job's options down to the jobs that it submits, but only their owner can say that those can be run twice.
    pub fn keep_auto_from_jobs_within(spank: &Spank) {
        spank.unset_job_variable("_SLURM_SPANK_OPTION_rightsize_rightsize_auto");
        spank.unset_job_variable("SLURM_SPANK__SLURM_SPANK_OPTION_rightsize_rightsize_auto");
    }

    /// Asking for a log is asking for samples.
    pub fn gpu_sample(&self) -> Option<GpuSample> {
        self.gpu_sample.as_ref().map(|&(value, _)| value).or(self.log.as_ref().map(|_| GpuSample::On))
    }

    pub fn gpu_sample_text(&self) -> &str {
        match &self.gpu_sample {
            Some((GpuSample::On, _)) => "on",
            Some((_, text)) => text,
            None if self.log.is_some() => "on",
            None => "default",
        }
    }

    pub fn any_given(&self) -> bool {
        self.gpu_sample().is_some() || self.destination.is_some()
    }
}
