//! What the cluster offers and allows.

use serde::{Deserialize, Serialize};

use super::{Bytes, Seconds};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub partitions: Vec<Partition>,
    pub qos: Vec<Qos>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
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
    pub shapes: Vec<NodeShape>,
}

/// One kind of node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeShape {
    pub count: u32,
    pub cpus: u32,
    pub threads_per_core: u32,
    /// What jobs can have.
    pub memory: Bytes,
    /// Each GPU type's name (empty if it has none), and how many of it.
    pub gpus: Vec<(String, u32)>,
    pub features: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Qos {
    pub name: String,
    pub max_time: Option<Seconds>,
    pub max_cpus: Option<u32>,
    pub max_memory: Option<Bytes>,
    pub max_cpus_per_node: Option<u32>,
    pub max_memory_per_node: Option<Bytes>,
    pub min_cpus: Option<u32>,
    pub min_memory: Option<Bytes>,
    pub min_gpus: Option<u32>,
}

impl Inventory {
    pub fn partition(&self, name: &str) -> Option<&Partition> {
        self.partitions.iter().find(|partition| partition.name == name)
    }
}
