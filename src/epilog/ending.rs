//! What slurmd says about the job that is ending, and how the deadline is shared out.

use std::env;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::slurm::hostlist;
use crate::sys::clock::Deadline;

/// From an Epilog's environment. Under `PrologFlags=RunInJob` only the first four fields are known.
pub struct Ending {
    pub job: u32,
    pub uid: u32,
    pub gid: u32,
    pub node: String,
    pub nodes: Option<Vec<String>>,
    pub cpus_per_node: Option<Vec<u32>>,
    pub het_job: Option<u32>,
    pub partition: Option<String>,
    pub cluster: Option<String>,
}

fn variable<T: FromStr>(name: &str) -> Result<T> {
    env::var(name)
        .ok()
        .and_then(|value| value.parse().ok())
        .with_context(|| format!("{name} is missing or malformed"))
}

impl Ending {
    pub fn from_environment() -> Result<Self> {
        let text = |name| variable::<String>(name).ok();
        Ok(Self {
            job: variable("SLURM_JOB_ID")?,
            uid: variable("SLURM_JOB_UID")?,
            gid: variable("SLURM_JOB_GID")?,
            node: variable("SLURMD_NODENAME")?,
            nodes: text("SLURM_JOB_NODELIST")
                .or_else(|| text("SLURM_NODELIST"))
                .and_then(|list| hostlist::expand(&list)),
            cpus_per_node: text("SLURM_JOB_CPUS_PER_NODE").and_then(|list| hostlist::expand_counts(&list)),
            het_job: variable("SLURM_HET_JOB_ID").ok().filter(|&job| job != 0 && job < 0xffff_fffe),
            partition: text("SLURM_JOB_PARTITION"),
            cluster: text("SLURM_CLUSTER_NAME"),
        })
    }
}

/// When each wait must be over, so that however many fail, there is time left to write.
#[derive(Clone, Copy)]
pub struct Schedule {
    pub sampler: Deadline,
    pub controller: Deadline,
    /// When a first node that is not the lead passes on what it has.
    pub relay: Deadline,
    pub gather: Deadline,
    pub clean_up: Deadline,
}

impl Schedule {
    pub fn within(deadline: Duration) -> Self {
        let at = |share| Deadline::after(deadline.mul_f64(share));
        Self { sampler: at(0.35), controller: at(0.5), relay: at(0.55), gather: at(0.7), clean_up: at(0.8) }
    }
}
