//! Asks Slurm what the cluster offers and allows.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use super::tres::Tres;
use super::{command, gres, values};
use crate::model::{Bytes, Inventory, NodeShape, Partition, Qos};
use crate::sys::clock::Deadline;
use crate::sys::files;

const FRESH_FOR: Duration = Duration::from_secs(15 * 60);

/// From `file` if that is fresh and knows `partition`; else from Slurm, and saved there. An old copy is better than none.
pub fn cached(file: Option<&Path>, partition: Option<&str>, with_qos: bool, deadline: Deadline) -> Inventory {
    let kept: Inventory =
        file.and_then(|file| serde_json::from_slice(&fs::read(file).ok()?).ok()).unwrap_or_default();
    let is_fresh =
        file.and_then(files::age).is_some_and(|age| age < FRESH_FOR) && !kept.partitions.is_empty();
    if is_fresh && partition.is_none_or(|name| kept.partition(name).is_some()) {
        return kept;
    }
    let Ok(mut fresh) = query(with_qos, deadline) else { return kept };
    if fresh.qos.is_empty() {
        fresh.qos = kept.qos;
    }
    if let (Some(file), Ok(json)) = (file, serde_json::to_vec(&fresh)) {
        let _ = files::replace(file, &json);
    }
    fresh
}

/// Without `with_qos`, or on a site with no slurmdbd, only the partitions' own limits are known.
fn query(with_qos: bool, deadline: Deadline) -> io::Result<Inventory> {
    let show = |what| command::run("scontrol", &["--all", "--oneliner", "show", what], deadline);
    let partitions = show("partition")?;
    let nodes = show("node")?;
    let format = "format=Name,MaxWall,MaxTRES,MaxTRESPerNode,MinTRES";
    let qos =
        with_qos.then(|| command::run("sacctmgr", &["-nP", "show", "qos", format], deadline).ok()).flatten();
    Ok(parse(&partitions, &nodes, &qos.unwrap_or_default()))
}

/// The first `Key=value` word of a line. Free text such as a drain reason comes later.
pub(super) fn field<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let value = line.split(' ').find_map(|word| word.strip_prefix(key)?.strip_prefix('='))?;
    (!matches!(value, "" | "N/A" | "(null)" | "UNLIMITED")).then_some(value)
}

fn number(line: &str, key: &str) -> Option<u32> {
    field(line, key)?.parse().ok()
}

fn memory(line: &str, key: &str) -> Option<Bytes> {
    values::size(field(line, key)?, Bytes::mib(1)).filter(|&memory| memory > Bytes::ZERO)
}

fn parse(partitions: &str, nodes: &str, qos: &str) -> Inventory {
    let mut partitions: Vec<Partition> = partitions.lines().filter_map(partition).collect();
    for line in nodes.lines() {
        let Some(shape) = shape(line) else { continue };
        let names: Vec<_> = field(line, "Partitions").unwrap_or_default().split(',').collect();
        for partition in partitions.iter_mut().filter(|partition| names.contains(&partition.name.as_str())) {
            match partition
                .shapes
                .iter_mut()
                .find(|known| NodeShape { count: 1, ..(*known).clone() } == shape)
            {
                Some(known) => known.count += 1,
                None => partition.shapes.push(shape.clone()),
            }
        }
    }
    Inventory { partitions, qos: qos.lines().filter_map(parse_qos).collect() }
}

fn partition(line: &str) -> Option<Partition> {
    let allows_all = ["AllowGroups", "AllowAccounts"]
        .iter()
        .all(|key| field(line, key).is_none_or(|allowed| allowed == "ALL"));
    Some(Partition {
        name: field(line, "PartitionName")?.into(),
        open_to_all: allows_all
            && field(line, "State") == Some("UP")
            && field(line, "Hidden") != Some("YES")
            && field(line, "RootOnly") != Some("YES"),
        whole_nodes: field(line, "OverSubscribe") == Some("EXCLUSIVE")
            || field(line, "Exclusive") == Some("NODE"),
        qos: field(line, "QoS").map(str::to_owned),
        max_time: field(line, "MaxTime").and_then(values::duration),
        max_cpus_per_node: number(line, "MaxCPUsPerNode"),
        max_memory_per_node: memory(line, "MaxMemPerNode"),
        max_memory_per_cpu: memory(line, "MaxMemPerCPU"),
        shapes: Vec::new(),
    })
}

fn shape(line: &str) -> Option<NodeShape> {
    let gpus =
        gres::parse(field(line, "Gres").unwrap_or_default()).into_iter().filter(|gres| gres.name == "gpu");
    Some(NodeShape {
        count: 1,
        cpus: number(line, "CPUEfctv").or_else(|| number(line, "CPUTot"))?,
        threads_per_core: number(line, "ThreadsPerCore").unwrap_or(1),
        memory: memory(line, "RealMemory")? - memory(line, "MemSpecLimit").unwrap_or_default(),
        gpus: gpus.map(|gres| (gres.kind.unwrap_or_default().to_owned(), gres.count as u32)).collect(),
        features: field(line, "AvailableFeatures")
            .map(|list| list.split(',').map(str::to_owned).collect())
            .unwrap_or_default(),
    })
}

fn parse_qos(line: &str) -> Option<Qos> {
    let [name, time, per_job, per_node, least] = line.split('|').collect::<Vec<_>>().try_into().ok()?;
    let per_job = Tres(per_job);
    let per_node = Tres(per_node);
    let least = Tres(least);
    Some(Qos {
        name: name.into(),
        max_time: values::duration(time),
        max_cpus: per_job.count("cpu"),
        max_memory: per_job.memory(),
        max_cpus_per_node: per_node.count("cpu"),
        max_memory_per_node: per_node.memory(),
        min_cpus: least.count("cpu"),
        min_memory: least.memory(),
        min_gpus: least.gpus(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Seconds;

    #[test]
    fn like_nodes_become_one_shape() {
        let node = "CPUEfctv=30 CPUTot=32 Gres=gpu:a100:4(S:0,1) RealMemory=64000 MemSpecLimit=4000 ThreadsPerCore=2 Partitions=gpu,other Reason=RealMemory=1\n";
        let partition = "PartitionName=gpu AllowGroups=ALL QoS=N/A MaxTime=2-00:00:00 OverSubscribe=NO State=UP MaxMemPerNode=UNLIMITED";
        let inventory = parse(partition, &node.repeat(2), "short|04:00:00|cpu=8,mem=1G||gres/gpu=1");
        let partition = inventory.partition("gpu").unwrap();
        assert_eq!(
            (partition.max_time, partition.max_memory_per_node, partition.open_to_all),
            (Some(Seconds(172_800.0)), None, true)
        );
        let shape = NodeShape {
            count: 2,
            cpus: 30,
            threads_per_core: 2,
            memory: Bytes::mib(60_000),
            gpus: vec![("a100".into(), 4)],
            features: vec![],
        };
        assert_eq!(partition.shapes, [shape]);
        assert_eq!((inventory.qos[0].max_memory, inventory.qos[0].min_gpus), (Some(Bytes::gib(1)), Some(1)));
    }
}
