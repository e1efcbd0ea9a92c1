//! The form of the file in which a host keeps the cluster's inventory for a while.
//!
//! A file that lacks a limit is unreadable, and is fetched anew.

use super::frozen::{Frozen, Lenient, frozen_struct};
use crate::model::{Association, Bytes, Caps, Inventory, NodeShape, Partition, Qos, Seconds, SiteRules};

frozen_struct!(InventoryForm for Inventory {
    "partitions" partitions: Vec<Partition>,
    "qualities_of_service" qos: Option<Vec<Qos>>,
    "associations" associations: Option<Vec<Association>>,
    "site" site: SiteRules,
    "is_unreadable" is_unreadable: bool,
});

frozen_struct!(SiteForm for SiteRules {
    "cluster" cluster: Option<String>,
    "poll_interval" poll_interval: Option<Seconds>,
    "limits_other_memory" limits_other_memory: bool,
    "has_soft_limits" has_soft_limits: bool = false,
});

frozen_struct!(PartitionForm for Partition {
    "name" name: String,
    "open_to_all" open_to_all: bool,
    "whole_nodes" whole_nodes: bool,
    "qos" qos: Option<String>,
    "max_time" max_time: Option<Seconds>,
    "max_cpus_per_node" max_cpus_per_node: Option<u32>,
    "max_memory_per_node" max_memory_per_node: Option<Bytes>,
    "max_memory_per_cpu" max_memory_per_cpu: Option<Bytes>,
    "shapes" shapes: Vec<NodeShape>,
    "has_unseen_nodes" has_unseen_nodes: bool = false,
    "gpu_weights" gpu_weights: Vec<(String, f64)> = Vec::new(),
});

frozen_struct!(ShapeForm for NodeShape {
    "count" count: u32,
    "cpus" cpus: u32,
    "threads_per_core" threads_per_core: u32,
    "memory" memory: Bytes,
    "gpus" gpus: Vec<(String, u32)>,
    "features" features: Vec<String>,
    "architecture" architecture: Option<String>,
});

frozen_struct!(QosForm for Qos {
    "name" name: String,
    "caps" caps: Caps,
    "min_cpus" min_cpus: Option<u32>,
    "min_memory" min_memory: Option<Bytes>,
    "min_gpus" min_gpus: Option<u32>,
    "overrides_partition_qos" is_above_partitions: bool,
    "overrides_partition_time" overrides_partition_time: bool,
});

frozen_struct!(AssociationForm for Association {
    "account" account: String,
    "parent_account" parent_account: Option<String>,
    "user" user: Option<String>,
    "partition" partition: Option<String>,
    "caps" caps: Caps,
});

frozen_struct!(CapsForm for Caps {
    "time" time: Option<Seconds>,
    "cpu_time" cpu_time: Option<Seconds>,
    "cpus" cpus: Option<u32>,
    "cpus_per_node" cpus_per_node: Option<u32>,
    "shared_cpus" shared_cpus: Option<u32>,
    "memory" memory: Option<Bytes>,
    "memory_per_node" memory_per_node: Option<Bytes>,
    "shared_memory" shared_memory: Option<Bytes>,
});
