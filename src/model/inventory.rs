//! What the cluster offers and allows.

use super::{Bytes, Seconds};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    pub partitions: Vec<Partition>,
    /// It is `None` if slurmdbd could not be asked, and empty on a cluster that has none.
    pub qos: Option<Vec<Qos>>,
    /// Those of one user and of that user's accounts. It is `None` if they could not be read.
    pub associations: Option<Vec<Association>>,
    pub site: SiteRules,
    /// The cluster could not be asked. Without this, an empty inventory means that there is no cluster to
    /// ask, as for a saved file.
    pub is_unreadable: bool,
}

/// The settings in `slurm.conf` that bear on a request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SiteRules {
    pub cluster: Option<String>,
    /// How often accounting polls a task's memory.
    pub poll_interval: Option<Seconds>,
    /// `VSizeFactor` or `OverMemoryKill` holds jobs to a memory figure other than the one that we measure.
    pub limits_other_memory: bool,
    /// The scheduler plans with `--time-min`, and still lets a job run until its `--time`.
    pub has_soft_limits: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Partition {
    pub name: String,
    /// Up, and not restricted to some groups or accounts.
    pub open_to_all: bool,
    pub whole_nodes: bool,
    pub qos: Option<String>,
    pub max_time: Option<Seconds>,
    pub max_cpus_per_node: Option<u32>,
    pub max_memory_per_node: Option<Bytes>,
    pub max_memory_per_cpu: Option<Bytes>,
    /// The billing weight of each GPU type. That of the empty name is for every GPU.
    pub gpu_weights: Vec<(String, f64)>,
    pub shapes: Vec<NodeShape>,
    /// Only some nodes were asked about, and they do not explain the partition's totals. `shapes` counts just those.
    pub has_unseen_nodes: bool,
}

/// One kind of node.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeShape {
    pub count: u32,
    pub cpus: u32,
    pub threads_per_core: u32,
    /// What jobs can have.
    pub memory: Bytes,
    /// Each GPU type's name (empty if it has none), and how many of it.
    pub gpus: Vec<(String, u32)>,
    pub features: Vec<String>,
    /// It is `None` for x86-64, and for a node that has not yet told the controller.
    pub architecture: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Qos {
    pub name: String,
    pub caps: Caps,
    pub min_cpus: Option<u32>,
    pub min_memory: Option<Bytes>,
    pub min_gpus: Option<u32>,
    /// `OverPartQOS`: this QOS comes before the partition's.
    pub is_above_partitions: bool,
    /// `PartitionTimeLimit`: the partition's own time limit does not apply.
    pub overrides_partition_time: bool,
}

/// A user's membership of an account, or the account itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Association {
    pub account: String,
    pub parent_account: Option<String>,
    pub user: Option<String>,
    pub partition: Option<String>,
    pub caps: Caps,
}

/// The most that a QOS or an association lets one job have. Slurm settles each of these on its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Caps {
    pub time: Option<Seconds>,
    pub cpu_time: Option<Seconds>,
    pub cpus: Option<u32>,
    pub memory: Option<Bytes>,
    pub cpus_per_node: Option<u32>,
    pub memory_per_node: Option<Bytes>,
    /// These two bound all of a user's or a group's jobs together, and so also any one of them.
    pub shared_cpus: Option<u32>,
    pub shared_memory: Option<Bytes>,
}

impl Caps {
    /// Takes from `fallback` each cap that is not set here.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            time: self.time.or(fallback.time),
            cpu_time: self.cpu_time.or(fallback.cpu_time),
            cpus: self.cpus.or(fallback.cpus),
            memory: self.memory.or(fallback.memory),
            cpus_per_node: self.cpus_per_node.or(fallback.cpus_per_node),
            memory_per_node: self.memory_per_node.or(fallback.memory_per_node),
            shared_cpus: self.shared_cpus.or(fallback.shared_cpus),
            shared_memory: self.shared_memory.or(fallback.shared_memory),
        }
    }
}

impl NodeShape {
    /// Whether the two are the same kind of node, however many there are of each.
    pub fn is_like(&self, other: &Self) -> bool {
        *self == Self { count: self.count, ..other.clone() }
    }
}

impl Partition {
    /// Returns what one GPU of this type adds to a job's bill, if the site has said.
    pub fn gpu_weight(&self, kind: &str) -> Option<f64> {
        let weights =
            self.gpu_weights.iter().filter(|(name, _)| name.is_empty() || name.eq_ignore_ascii_case(kind));
        weights.map(|&(_, weight)| weight).reduce(|a, b| a + b)
    }

    pub fn add_nodes(&mut self, shape: NodeShape) {
        match self.shapes.iter_mut().find(|known| known.is_like(&shape)) {
            Some(known) => known.count += shape.count,
            None => self.shapes.push(shape),
        }
    }
}

impl Inventory {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }
}
