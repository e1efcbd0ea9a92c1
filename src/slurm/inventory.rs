//! Asks Slurm what the cluster offers and allows.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use super::tres::Tres;
use super::{command, gres, values};
use crate::format::{decode, encode};
use crate::model::{Association, Bytes, Caps, Inventory, NodeShape, Partition, Qos, Seconds, SiteRules};
use crate::sys::clock::{Deadline, Started};
use crate::sys::files;

const FRESH_FOR: Duration = Duration::from_secs(15 * 60);

/// The epilogue's shim gives a QOS in these columns too.
const QOS_COLUMNS: &str =
    "format=Name,Flags,MaxWall,MaxTRES,MaxTRESPerNode,MaxTRESMins,MaxTRESPU,GrpTRES,MinTRES";

/// Returns the inventory in `file` if that is fresh, or else asks Slurm for all of it and saves the answer there.
/// An old copy is better than none. `user` is whose associations are wanted.
pub fn cached(file: Option<&Path>, user: Option<&str>, deadline: Deadline) -> Inventory {
    let kept = file.and_then(kept);
    let is_fresh = file.and_then(files::age).is_some_and(|age| age < FRESH_FOR);
    let is_enough = |kept: &Inventory| kept.qos.is_some() && (kept.associations.is_some() || user.is_none());
    if is_fresh && let Some(kept) = kept.as_ref().filter(|kept| is_enough(kept)) {
        return kept.clone();
    }
    match query(user, deadline) {
        Ok(mut fresh) => {
            fresh.qos = fresh.qos.or(kept.and_then(|kept| kept.qos));
            if let Some(file) = file {
                let _ = files::replace(file, &encode(&fresh));
            }
            fresh
        }
        // A host without Slurm's commands is no cluster's.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Inventory::default(),
        Err(_) => kept.unwrap_or(Inventory { is_unreadable: true, ..Inventory::default() }),
    }
}

pub fn kept(file: &Path) -> Option<Inventory> {
    decode(&fs::read(file).ok()?).ok()
}

pub(super) fn show(what: &[&str], deadline: Deadline) -> io::Result<String> {
    command::run("scontrol", &[&["--all", "--oneliner", "show"], what].concat(), deadline)
}

fn query(user: Option<&str>, deadline: Deadline) -> io::Result<Inventory> {
    let qos = Started::new(move || command::run("sacctmgr", &["-nP", "show", "qos", QOS_COLUMNS], deadline));
    let config = show(&["config"], deadline)?;
    let mut inventory = parse(&config, &show(&["partition"], deadline)?, &show(&["node"], deadline)?);
    if has_slurmdbd(&config) {
        inventory.associations = user.and_then(|user| associations(user, deadline).ok());
        let rows = qos.wait(deadline).and_then(Result::ok);
        inventory.qos = rows.map(|rows| rows.lines().filter_map(parse_qos).collect());
    } else {
        inventory.associations = Some(Vec::new());
        inventory.qos = Some(Vec::new());
    }
    Ok(inventory)
}

pub(super) fn has_slurmdbd(config: &str) -> bool {
    setting(config, "AccountingStorageType").is_some_and(|storage| storage.ends_with("slurmdbd"))
}

/// Asks the controller whether the cluster hands out a generic resource of this name.
pub fn has_resource(name: &str, deadline: Deadline) -> io::Result<bool> {
    let config = show(&["config"], deadline)?;
    Ok(setting(&config, "GresTypes").is_some_and(|types| types.split(',').any(|known| known == name)))
}

/// Asks the controller for a user's associations and those of the accounts above them.
pub fn associations(user: &str, deadline: Deadline) -> io::Result<Vec<Association>> {
    let rows = show(&["assoc_mgr", &format!("users={user}"), "flags=assoc"], deadline)?;
    Ok(rows.lines().filter_map(parse_association).collect())
}

pub fn partition_names(deadline: Deadline) -> io::Result<Vec<String>> {
    Ok(show(&["partition"], deadline)?
        .lines()
        .filter_map(|line| field(line, "PartitionName").map(Into::into))
        .collect())
}

/// Asks slurmdbd for each account and each of its coordinators.
pub fn coordinators(deadline: Deadline) -> io::Result<Vec<(String, String)>> {
    let rows = command::run(
        "sacctmgr",
        &["-nP", "show", "account", "withcoord", "format=Account,Coordinators"],
        deadline,
    )?;
    let accounts = rows.lines().filter_map(|row| row.split_once('|'));
    let pairs = accounts.flat_map(|(account, users)| {
        users.split_terminator(',').map(move |user| (account.into(), user.into()))
    });
    Ok(pairs.collect())
}

/// Returns a value from `scontrol show config`, whose lines are `Key = value`.
fn setting<'a>(config: &'a str, key: &str) -> Option<&'a str> {
    config.lines().find_map(|line| Some(line.strip_prefix(key)?.trim_start().strip_prefix('=')?.trim()))
}

fn site_rules(config: &str) -> SiteRules {
    let value = |key| setting(config, key).unwrap_or_default();
    let task_interval = value("JobAcctGatherFrequency")
        .split(',')
        .find_map(|part| part.trim_start_matches("task=").parse::<u32>().ok());
    let has_vsize_factor = value("VSizeFactor").starts_with(|digit| ('1'..='9').contains(&digit));
    SiteRules {
        cluster: setting(config, "ClusterName").map(str::to_owned),
        // An interval of zero turns polling off.
        poll_interval: task_interval
            .map(|seconds| Seconds(if seconds == 0 { u32::MAX } else { seconds }.into())),
        limits_other_memory: has_vsize_factor
            || value("JobAcctGatherParams").to_ascii_lowercase().contains("overmemorykill"),
        // An earlier release passes over the parameter, and lets `--time-min` lower the hard limit.
        has_soft_limits: value("SchedulerParameters").to_ascii_lowercase().contains("time_min_as_soft_limit")
            && value("SLURM_VERSION") >= "23.11",
    }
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

pub(super) fn parse(config: &str, partitions: &str, nodes: &str) -> Inventory {
    let mut partitions: Vec<Partition> = partitions.lines().filter_map(partition).collect();
    for line in nodes.lines() {
        let Some(shape) = shape(line) else { continue };
        let names: Vec<_> = field(line, "Partitions").unwrap_or_default().split(',').collect();
        for partition in partitions.iter_mut().filter(|partition| names.contains(&partition.name.as_str())) {
            partition.add_nodes(shape.clone());
        }
    }
    if setting(config, "SelectType") == Some("select/linear") {
        for partition in &mut partitions {
            partition.whole_nodes = true;
        }
    }
    Inventory { partitions, site: site_rules(config), ..Inventory::default() }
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
            || matches!(field(line, "Exclusive"), Some("NODE" | "TOPO")),
        qos: field(line, "QoS").map(str::to_owned),
        max_time: field(line, "MaxTime").and_then(values::duration),
        max_cpus_per_node: number(line, "MaxCPUsPerNode"),
        max_memory_per_node: memory(line, "MaxMemPerNode"),
        max_memory_per_cpu: memory(line, "MaxMemPerCPU"),
        gpu_weights: Tres(field(line, "TRESBillingWeights").unwrap_or_default()).gpu_weights(),
        shapes: Vec::new(),
        has_unseen_nodes: false,
    })
}

pub(super) fn shape(line: &str) -> Option<NodeShape> {
    let gpus =
        gres::parse(field(line, "Gres").unwrap_or_default()).into_iter().filter(|gres| gres.name == "gpu");
    // A site may have Slurm count a core as one CPU, although it has several threads.
    let cores =
        number(line, "Sockets").zip(number(line, "CoresPerSocket")).map(|(sockets, each)| sockets * each);
    let counts_threads = number(line, "CPUTot") != cores;
    Some(NodeShape {
        count: 1,
        cpus: number(line, "CPUEfctv").or_else(|| number(line, "CPUTot"))?,
        threads_per_core: if counts_threads { number(line, "ThreadsPerCore").unwrap_or(1) } else { 1 },
        memory: memory(line, "RealMemory")? - memory(line, "MemSpecLimit").unwrap_or_default(),
        gpus: gpus.map(|gres| (gres.kind.unwrap_or_default().to_owned(), gres.count as u32)).collect(),
        features: field(line, "AvailableFeatures")
            .map(|list| list.split(',').map(str::to_owned).collect())
            .unwrap_or_default(),
        architecture: field(line, "Arch").filter(|&kind| kind != "x86_64").map(str::to_owned),
    })
}

fn caps(
    time: Option<Seconds>,
    per_job: Tres<'_>,
    per_node: Tres<'_>,
    minutes: Tres<'_>,
    shared: &[Tres<'_>],
) -> Caps {
    Caps {
        time,
        cpu_time: minutes.count("cpu").map(|minutes| Seconds::minutes(minutes.into())),
        cpus: per_job.count("cpu"),
        memory: per_job.memory(),
        cpus_per_node: per_node.count("cpu"),
        memory_per_node: per_node.memory(),
        shared_cpus: shared.iter().filter_map(|tres| tres.count("cpu")).min(),
        shared_memory: shared.iter().filter_map(|tres| tres.memory()).min(),
    }
}

pub(super) fn parse_qos(line: &str) -> Option<Qos> {
    let [name, flags, time, per_job, per_node, minutes, per_user, group, least] =
        line.split('|').collect::<Vec<_>>().try_into().ok()?;
    let has_flag = |wanted| flags.split(',').any(|flag| flag == wanted);
    Some(Qos {
        name: name.into(),
        caps: caps(
            values::duration(time),
            Tres(per_job),
            Tres(per_node),
            Tres(minutes),
            &[Tres(per_user), Tres(group)],
        ),
        min_cpus: Tres(least).count("cpu"),
        min_memory: Tres(least).memory(),
        min_gpus: Tres(least).gpus(),
        is_above_partitions: has_flag("OverPartQOS"),
        overrides_partition_time: has_flag("PartitionTimeLimit"),
    })
}

/// The controller has already filled in the limits for each job that an association inherits.
fn parse_association(line: &str) -> Option<Association> {
    // Names are followed by their ids, and shared limits by their present use, in parentheses.
    let bare = |text: &str| text.split('(').next().unwrap_or_default().to_owned();
    let tres = |key| Tres(field(line, key).unwrap_or_default());
    let group = tres("GrpTRES").0.split(',').map(bare).collect::<Vec<_>>().join(",");
    let time = number(line, "MaxWallPJ").map(|minutes| Seconds::minutes(minutes.into()));
    Some(Association {
        account: field(line, "Account")?.into(),
        parent_account: field(line, "ParentAccount").map(bare),
        user: field(line, "UserName").map(bare),
        partition: field(line, "Partition").map(str::to_owned),
        caps: caps(time, tres("MaxTRESPJ"), tres("MaxTRESPN"), tres("MaxTRESMinsPJ"), &[Tres(&group)]),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_nodes_become_one_shape() {
        let node = "CPUEfctv=30 CPUTot=32 Gres=gpu:a100:4(S:0,1) RealMemory=64000 MemSpecLimit=4000 ThreadsPerCore=2 Partitions=gpu,other Reason=RealMemory=1\n";
        let partition = "PartitionName=gpu AllowGroups=ALL QoS=N/A MaxTime=2-00:00:00 OverSubscribe=NO State=UP MaxMemPerNode=UNLIMITED";
        let inventory = parse("", partition, &node.repeat(2));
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
            ..NodeShape::default()
        };
        assert_eq!(partition.shapes, [shape]);
    }

    #[test]
    fn threads_count_only_where_slurm_counts_them() {
        let threads = |cpus| {
            shape(&format!("CPUTot={cpus} Sockets=2 CoresPerSocket=8 ThreadsPerCore=2 RealMemory=9"))
                .unwrap()
                .threads_per_core
        };
        assert_eq!([16, 32].map(threads), [1, 2]);
    }

    #[test]
    fn every_way_of_giving_whole_nodes_is_known() {
        let is_whole =
            |config, more| parse(config, &format!("PartitionName=p {more}"), "").partitions[0].whole_nodes;
        assert!(is_whole("", "Exclusive=TOPO") && is_whole("SelectType    = select/linear", ""));
        assert!(!is_whole("SelectType = select/cons_tres", "Exclusive=NO"));
    }

    #[test]
    fn other_limits_on_memory_and_the_polling_interval_are_read() {
        let site = site_rules("JobAcctGatherFrequency = energy=5,task=15\nVSizeFactor = 0 percent");
        assert_eq!((site.poll_interval, site.limits_other_memory), (Some(Seconds(15.0)), false));
        assert!(site_rules("VSizeFactor = 110 percent").limits_other_memory);
        assert!(site_rules("JobAcctGatherParams = UsePss,OverMemoryKill").limits_other_memory);
    }

    #[test]
    fn limits_of_a_qos_and_of_an_association_are_read() {
        let qos = parse_qos("short|DenyOnLimit,OverPartQOS|04:00:00|cpu=8,mem=1G|||cpu=6|cpu=90|gres/gpu=1")
            .unwrap();
        assert_eq!(
            (qos.caps.memory, qos.caps.shared_cpus, qos.min_gpus),
            (Some(Bytes::gib(1)), Some(6), Some(1))
        );
        assert!(qos.is_above_partitions && !qos.overrides_partition_time);

        let line = "ClusterName=c Account=lab UserName=ana(2001) Partition= GrpTRES=cpu=N(0),mem=2048(7) MaxWallPJ=180 MaxTRESPJ=cpu=8 MaxTRESPN=";
        let Association { user, caps, .. } = parse_association(line).unwrap();
        assert_eq!((user.as_deref(), caps.time, caps.cpus), (Some("ana"), Some(Seconds(10_800.0)), Some(8)));
        assert_eq!((caps.shared_cpus, caps.shared_memory), (None, Some(Bytes::gib(2))));
    }
}
