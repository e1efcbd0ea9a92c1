//! What slurmd says about the job that is ending.

use std::env;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::model::Seconds;
use crate::node::{BEGAN_VARIABLE, POSITION_VARIABLE};
use crate::slurm::hostlist;
use crate::sys::clock;

/// The job as an Epilog's environment has it. Under `PrologFlags=RunInJob` it names no other node.
#[derive(Default)]
pub struct EndingJob {
    pub job: u32,
    pub uid: u32,
    pub gid: u32,
    pub user: Option<String>,
    pub node: String,
    /// This node's place among the job's, from 0. Only under `RunInJob`.
    pub position: Option<u32>,
    pub nodes: Option<Vec<String>>,
    pub cpus_per_node: Option<Vec<u32>>,
    pub het_job: Option<u32>,
    pub partition: Option<String>,
    pub cluster: Option<String>,
    /// How long after the plugin's hook this program got going.
    pub delay: Duration,
}

fn variable<T: FromStr>(name: &str) -> Result<T> {
    env::var(name)
        .ok()
        .and_then(|value| value.parse().ok())
        .with_context(|| format!("{name} is missing or malformed"))
}

impl EndingJob {
    pub fn from_environment() -> Result<Self> {
        let text = |name| variable::<String>(name).ok();
        Ok(Self {
            job: variable("SLURM_JOB_ID")?,
            uid: variable("SLURM_JOB_UID")?,
            gid: variable("SLURM_JOB_GID")?,
            // Slurm's name for a user whom the node does not know.
            user: text("SLURM_JOB_USER").filter(|name| name != "nobody"),
            node: variable("SLURMD_NODENAME")?,
            position: variable(POSITION_VARIABLE).ok(),
            nodes: text("SLURM_JOB_NODELIST")
                .or_else(|| text("SLURM_NODELIST"))
                .and_then(|list| hostlist::expand(&list)),
            cpus_per_node: text("SLURM_JOB_CPUS_PER_NODE").and_then(|list| hostlist::expand_counts(&list)),
            het_job: variable("SLURM_HET_JOB_ID").ok().filter(|&job| job != 0 && job < 0xffff_fffe),
            partition: text("SLURM_JOB_PARTITION"),
            cluster: text("SLURM_CLUSTER_NAME"),
            delay: variable(BEGAN_VARIABLE)
                .map_or(Duration::ZERO, |began| (clock::uptime() - Seconds(began)).duration()),
        })
    }
}
