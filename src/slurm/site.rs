//! How Slurm is set up, as far as `rightsize doctor` needs to know.

use std::collections::BTreeMap;
use std::{fmt, io};

use super::inventory::{self, field};
use super::{command, gres};
use crate::model::UnixTime;
use crate::sys::clock::Deadline;

/// Slurm loads only a plugin that was built for its year and month.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Release(u32, u32);

impl Release {
    /// Reads a release from its `SLURM_VERSION_NUMBER`.
    pub fn of_number(number: u32) -> Self {
        Self(number >> 16, (number >> 8) & 0xff)
    }

    pub fn installed(deadline: Deadline) -> io::Result<Self> {
        let printed = command::run("scontrol", &["--version"], deadline)?;
        let mut numbers = printed
            .split_whitespace()
            .last()
            .unwrap_or_default()
            .split('.')
            .map_while(|part| part.parse().ok());
        let release = numbers.next().zip(numbers.next()).map(|(year, month)| Self(year, month));
        release.ok_or_else(|| io::Error::other(format!("scontrol gives its version as {printed:?}")))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}.{:02}", self.0, self.1)
    }
}

pub struct Site {
    /// The controller's `slurm.conf` and `cgroup.conf`.
    config: BTreeMap<String, String>,
    pub nodes: Vec<SiteNode>,
    pub partitions: Vec<String>,
}

pub struct SiteNode {
    pub name: String,
    pub host: String,
    pub slurmd_started: Option<UnixTime>,
    /// MIG slices count as GPUs.
    pub gpus: u64,
}

impl Site {
    /// With `only_node`, no other node is asked about.
    pub fn query(only_node: Option<&str>, deadline: Deadline) -> io::Result<Self> {
        let nodes: Vec<&str> = ["node"].into_iter().chain(only_node).collect();
        let pair =
            |line: &str| line.split_once('=').map(|(key, value)| (key.trim().into(), value.trim().into()));
        Ok(Self {
            config: inventory::show(&["config"], deadline)?.lines().filter_map(pair).collect(),
            nodes: inventory::show(&nodes, deadline)?.lines().filter_map(node).collect(),
            partitions: inventory::partition_names(deadline)?,
        })
    }

    pub fn value(&self, key: &str) -> &str {
        self.config.get(key).map_or("", String::as_str)
    }

    /// Whether `item` is in the key's list, with or without its plugin type.
    pub fn has(&self, key: &str, item: &str) -> bool {
        self.value(key).split(',').any(|listed| listed == item || listed.rsplit('/').next() == Some(item))
    }
}

fn node(line: &str) -> Option<SiteNode> {
    let name = field(line, "NodeName")?;
    let gres = gres::parse(field(line, "Gres").unwrap_or_default());
    Some(SiteNode {
        name: name.into(),
        host: field(line, "NodeHostName").unwrap_or(name).into(),
        slurmd_started: field(line, "SlurmdStartTime").and_then(|time| time.parse().ok()).map(UnixTime),
        gpus: gres.iter().filter(|gres| gres.name == "gpu").map(|gres| gres.count).sum(),
    })
}
