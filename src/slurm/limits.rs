//! The bounds that the cluster puts on a job's next request.

use crate::model::{Association, Bytes, Caps, Inventory, NodeShape, Partition, Qos, Run, Seconds};

/// How much is known of the cluster's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Knowledge {
    /// There is no cluster to ask: the run is from a saved file, or from another cluster.
    #[default]
    NoCluster,
    Unreadable,
    /// What is unknown can only bound a request from above: the user's associations, or the sizes of enough nodes.
    WithoutUpperBounds,
    Whole,
}

/// A bound of `None` is no bound, or none that is known.
#[derive(Clone, Debug, Default)]
pub struct Limits {
    pub knowledge: Knowledge,
    pub time: Option<Seconds>,
    /// The most that the job's CPUs times its time limit may come to.
    pub cpu_time: Option<Seconds>,
    pub memory_per_node: Option<Bytes>,
    pub memory_per_cpu: Option<Bytes>,
    pub cpus_per_node: Option<u32>,
    /// A node's cores divided among its GPUs.
    pub cpus_per_gpu: Option<u32>,
    pub min_cpus: u32,
    pub min_memory_per_node: Bytes,
    pub min_gpus: u32,
    pub whole_nodes: bool,
    /// The most threads that Slurm counts for a core, on any node where the job could run.
    pub threads_per_core: u32,
    /// Whether every such node is known to have that many.
    pub has_uniform_threads: bool,
}

impl Limits {
    pub fn of(job: &Run, inventory: &Inventory) -> Self {
        let unknown = |knowledge| Self { knowledge, threads_per_core: 1, ..Self::default() };
        let clusters = job.submission.cluster.as_ref().zip(inventory.site.cluster.as_ref());
        if inventory.is_unreadable {
            return unknown(Knowledge::Unreadable);
        }
        if inventory.partitions.is_empty() || clusters.is_some_and(|(its, ours)| its != ours) {
            return unknown(Knowledge::NoCluster);
        }
        let Some(partition) = job.submission.partition.as_deref().and_then(|name| inventory.partition(name))
        else {
            return unknown(Knowledge::Unreadable);
        };

        let nodes = job.node_count();
        let find_qos =
            |name: Option<&String>| inventory.qos.iter().flatten().find(|qos| Some(&qos.name) == name);
        let jobs_qos = find_qos(job.submission.qos.as_ref());
        let qos = in_order_of_precedence(find_qos(partition.qos.as_ref()), jobs_qos);
        let caps = qos.iter().rfold(association_caps(job, inventory), |later, qos| qos.caps.or(later));
        let overrides_time = qos.iter().any(|qos| qos.overrides_partition_time);
        let partition_time = if overrides_time { None } else { partition.max_time };

        let shapes: Vec<&NodeShape> = partition.shapes.iter().filter(|shape| could_run(job, shape)).collect();
        let seen: u32 = shapes.iter().map(|shape| shape.count).sum();
        let roomiest = roomiest(&shapes, nodes);
        let threads_per_core = shapes.iter().map(|shape| shape.threads_per_core).max().unwrap_or(1).max(1);
        let gpu_share =
            |shape: &&NodeShape| shape.cpus.checked_div(shape.gpus.iter().map(|(_, count)| count).sum());
        Self {
            knowledge: match (&inventory.qos, &inventory.associations) {
                (None, _) => Knowledge::Unreadable,
                (_, None) => Knowledge::WithoutUpperBounds,
                _ if partition.has_unseen_nodes && seen < nodes => Knowledge::WithoutUpperBounds,
                _ => Knowledge::Whole,
            },
            time: tightest(job.time_limit(), [caps.time, partition_time]),
            cpu_time: caps.cpu_time,
            memory_per_node: memory_per_node(job, partition, caps, &roomiest),
            memory_per_cpu: partition.max_memory_per_cpu,
            cpus_per_node: cpus_per_node(job, partition, caps, &roomiest),
            cpus_per_gpu: shapes.iter().filter_map(gpu_share).min(),
            min_cpus: qos.iter().find_map(|qos| qos.min_cpus).unwrap_or(0),
            min_memory_per_node: qos.iter().find_map(|qos| qos.min_memory).unwrap_or_default().split(nodes),
            min_gpus: qos.iter().find_map(|qos| qos.min_gpus).unwrap_or(0),
            whole_nodes: partition.whole_nodes,
            threads_per_core,
            has_uniform_threads: (seen > 0 || !partition.has_unseen_nodes)
                && shapes.iter().all(|shape| shape.threads_per_core == threads_per_core),
        }
    }
}

/// For each limit, Slurm takes the first that is set: the partition's QOS, the job's QOS, then the association.
/// The flag `OverPartQOS` puts the job's QOS first.
fn in_order_of_precedence<'a>(partitions: Option<&'a Qos>, jobs: Option<&'a Qos>) -> Vec<&'a Qos> {
    let is_jobs_first = jobs.is_some_and(|qos| qos.is_above_partitions);
    let order = if is_jobs_first { [jobs, partitions] } else { [partitions, jobs] };
    order.into_iter().flatten().collect()
}

/// Returns the caps of the job's association. The shared limits of every account above it hold too.
fn association_caps(job: &Run, inventory: &Inventory) -> Caps {
    let all = inventory.associations.as_deref().unwrap_or_default();
    let submission = &job.submission;
    let is_jobs = |association: &&Association| {
        association.user.is_some()
            && association.user == submission.user
            && submission.account.as_ref() == Some(&association.account)
            && (association.partition.is_none() || association.partition == submission.partition)
    };
    let Some(own) = all.iter().filter(is_jobs).max_by_key(|association| association.partition.is_some())
    else {
        return Caps::default();
    };
    let account = |name: &str| all.iter().find(|other| other.user.is_none() && other.account == name);
    let above = std::iter::successors(account(&own.account), |child| account(child.parent_account.as_ref()?));
    above.take(all.len()).fold(own.caps, |caps, account| Caps {
        shared_cpus: tightest(None, [caps.shared_cpus, account.caps.shared_cpus]),
        shared_memory: tightest(None, [caps.shared_memory, account.caps.shared_memory]),
        ..caps
    })
}

/// Returns the least of `bounds`. One that is below what the job `had` plainly does not apply to it.
fn tightest<T: PartialOrd + Copy>(had: Option<T>, bounds: impl IntoIterator<Item = Option<T>>) -> Option<T> {
    let binding = bounds.into_iter().flatten().filter(|&bound| Some(bound) >= had);
    binding.reduce(|a, b| if b < a { b } else { a })
}

/// Returns the roomiest kinds of node that there are `nodes` of between them, so that the bounds hold together.
fn roomiest<'a>(shapes: &[&'a NodeShape], nodes: u32) -> Vec<&'a NodeShape> {
    let mut shapes = shapes.to_vec();
    shapes.sort_by_key(|shape| std::cmp::Reverse((shape.memory, shape.cpus)));
    let mut found = 0;
    shapes.retain(|shape| {
        let is_needed = found < nodes;
        found = found.saturating_add(shape.count);
        is_needed
    });
    shapes
}

fn memory_per_node(job: &Run, partition: &Partition, caps: Caps, shapes: &[&NodeShape]) -> Option<Bytes> {
    let on_each_node = |all: Option<Bytes>| all.map(|all| Bytes(all.0 / u64::from(job.node_count())));
    let bounds = [
        shapes.iter().map(|shape| shape.memory).min(),
        partition.max_memory_per_node,
        caps.memory_per_node,
        on_each_node(caps.memory),
        on_each_node(caps.shared_memory),
    ];
    tightest(on_each_node(job.allocation.memory), bounds)
}

fn cpus_per_node(job: &Run, partition: &Partition, caps: Caps, shapes: &[&NodeShape]) -> Option<u32> {
    let on_each_node = |all: Option<u32>| all.map(|all| all / job.node_count());
    let bounds = [
        shapes.iter().map(|shape| shape.cpus).min(),
        partition.max_cpus_per_node,
        caps.cpus_per_node,
        on_each_node(caps.cpus),
        on_each_node(caps.shared_cpus),
    ];
    tightest(on_each_node(job.allocation.cpus), bounds)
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
