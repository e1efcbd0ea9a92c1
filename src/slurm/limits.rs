//! The bounds that the cluster puts on a job's next request.

use crate::model::{Bytes, Inventory, NodeShape, Run, Seconds};

/// `None` is no bound, or none that is known.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub time: Option<Seconds>,
    pub memory_per_node: Option<Bytes>,
    pub memory_per_cpu: Option<Bytes>,
    pub cpus_per_node: Option<u32>,
    /// A node's cores divided among its GPUs.
    pub cpus_per_gpu: Option<u32>,
    pub min_cpus: u32,
    pub min_memory_per_node: Bytes,
    pub min_gpus: u32,
    pub whole_nodes: bool,
    pub threads_per_core: u32,
}

fn least<T: PartialOrd>(bounds: impl IntoIterator<Item = Option<T>>) -> Option<T> {
    bounds.into_iter().flatten().reduce(|a, b| if b < a { b } else { a })
}

impl Limits {
    pub fn of(job: &Run, inventory: &Inventory) -> Self {
        let Some(partition) = job.submission.partition.as_deref().and_then(|name| inventory.partition(name))
        else {
            return Self { threads_per_core: 1, ..Self::default() };
        };
        let nodes = job.node_count();
        let named = [partition.qos.as_ref(), job.submission.qos.as_ref()];
        let qos = || inventory.qos.iter().filter(|qos| named.contains(&Some(&qos.name)));

        // The roomiest kind of node that there are enough of, so that the bounds hold together.
        let mut shapes: Vec<&NodeShape> =
            partition.shapes.iter().filter(|shape| could_run(job, shape)).collect();
        shapes.sort_by_key(|shape| std::cmp::Reverse((shape.memory, shape.cpus)));
        let mut enough = 0;
        let needed = shapes.iter().position(|shape| {
            enough += shape.count;
            enough >= nodes
        });
        let roomiest = &shapes[..needed.map_or(shapes.len(), |last| last + 1)];
        let cpus = roomiest.iter().map(|shape| shape.cpus).min();
        let memory = roomiest.iter().map(|shape| shape.memory).min();
        let gpu_share =
            |shape: &&NodeShape| shape.cpus.checked_div(shape.gpus.iter().map(|(_, count)| count).sum());

        let memory_of_qos = qos().flat_map(|qos| {
            [qos.max_memory_per_node, qos.max_memory.map(|all| Bytes(all.0 / u64::from(nodes)))]
        });
        let cpus_of_qos = qos().flat_map(|qos| [qos.max_cpus_per_node, qos.max_cpus.map(|all| all / nodes)]);
        Self {
            time: least(qos().map(|qos| qos.max_time).chain([partition.max_time])),
            memory_per_node: least(memory_of_qos.chain([memory, partition.max_memory_per_node])),
            memory_per_cpu: partition.max_memory_per_cpu,
            cpus_per_node: least(cpus_of_qos.chain([cpus, partition.max_cpus_per_node])),
            cpus_per_gpu: shapes.iter().filter_map(gpu_share).min(),
            min_cpus: qos().filter_map(|qos| qos.min_cpus).max().unwrap_or(0),
            min_memory_per_node: qos()
                .filter_map(|qos| qos.min_memory)
                .max()
                .unwrap_or_default()
                .split(nodes),
            min_gpus: qos().filter_map(|qos| qos.min_gpus).max().unwrap_or(0),
            whole_nodes: partition.whole_nodes,
            threads_per_core: shapes.iter().map(|shape| shape.threads_per_core).max().unwrap_or(1).max(1),
        }
    }
}

fn could_run(job: &Run, shape: &NodeShape) -> bool {
    let request = job.request();
    let kind = request.and_then(|request| request.gpus.as_ref()?.kind.as_deref());
    let gpus: u32 = shape
        .gpus
        .iter()
        .filter(|(name, _)| kind.is_none_or(|kind| name == kind))
        .map(|(_, count)| count)
        .sum();
    // Of Slurm's constraint language, "or" of "and"s; anything richer rules out the nodes that lack a named feature.
    let has_features = |constraint: &str| {
        constraint.split('|').any(|option| {
            let names = option
                .split(['&', ','])
                .filter_map(|name| name.trim_matches(['[', ']', '(', ')']).split('*').next());
            names.into_iter().all(|name| shape.features.iter().any(|feature| feature == name))
        })
    };
    gpus >= job.allocation.gpus.unwrap_or(0).div_ceil(job.node_count())
        && shape.cpus >= job.allocation.cpus.unwrap_or(0).div_ceil(job.node_count())
        && request.and_then(|request| request.constraint.as_deref()).is_none_or(has_features)
}
