//! Whether some job waits for GPUs such as a running job holds.

use std::collections::HashMap;
use std::io;

use super::gres::Gres;
use super::queue::{gpu_stock, gpus_asked, table};
use super::{command, hostlist};
use crate::model::GpuStock;
use crate::sys::clock::Deadline;

/// A job that waits for any other reason, such as a hold, a dependency or a limit, would not start on freed GPUs.
const FOR_WANT_OF_ROOM: [&str; 4] =
    ["Resources", "Priority", "Nodes required for job are", "ReqNodeNotAvail, May be reserved"];
const PENDING: [&str; 3] = ["--all", "--local", "--states=PENDING"];
const JOB_FIELDS: [&str; 12] = [
    "Reason",
    "Partition",
    "Feature",
    "ReqNodes",
    "JobID",
    "Reservation",
    "NumNodes",
    "NumTasks",
    "tres-per-node",
    "tres-per-job",
    "tres-per-task",
    "tres-per-socket",
];
const NODE_FIELDS: [&str; 5] = ["NodeList", "PartitionName", "Features", "Gres", "GresUsed"];

/// A node as it is offered in one partition.
struct Offer {
    node: String,
    partition: String,
    features: Vec<String>,
    gpus: Vec<GpuStock>,
}

struct Waiter {
    id: String,
    partitions: Vec<String>,
    constraint: String,
    required_nodes: Vec<String>,
    reservation: String,
    /// Each type that it asks for, with `None` for any, and how many of it on a node.
    gpus: Vec<(Option<String>, u64)>,
}

/// What the running job holds.
pub struct Holdings<'a> {
    pub nodes: &'a [String],
    /// It is `None` if the job has several types, or Slurm does not say.
    pub gpu_kind: Option<&'a str>,
    pub reservation: Option<&'a str>,
}

pub fn is_anyone_waiting(held: &Holdings<'_>, deadline: Deadline) -> io::Result<bool> {
    let waiters = table("squeue", &PENDING, JOB_FIELDS, waiter, deadline)?;
    if waiters.is_empty() {
        return Ok(false);
    }
    let nodes = format!("--nodes={}", held.nodes.join(","));
    let offers = table(
        "sinfo",
        &["--all", "--local", "--Node", &nodes],
        NODE_FIELDS,
        |row| Some(offer(row)),
        deadline,
    )?;
    let usable =
        |waiter: &Waiter| offers.iter().filter(|offer| waiter.could_use(offer, held)).collect::<Vec<_>>();
    let candidates: HashMap<&str, Vec<&Offer>> = waiters
        .iter()
        .map(|waiter| (waiter.id.as_str(), usable(waiter)))
        .filter(|(_, offers)| !offers.is_empty())
        .collect();
    if candidates.is_empty() {
        return Ok(false);
    }
    // Older releases print the nodes that a job excludes only in this form, which lacks the fields above.
    let exclusions =
        command::run("squeue", &[&PENDING[..], &["--noheader", "--format=%A %x"]].concat(), deadline)?;
    Ok(exclusions.lines().any(|line| {
        let (id, excluded) = line.split_once(' ').unwrap_or((line, ""));
        candidates.get(id).is_some_and(|offers| {
            let excluded = node_names(excluded.trim());
            offers.iter().any(|offer| !excluded.contains(&offer.node))
        })
    }))
}

fn unless_null(text: &str) -> &str {
    if text == "(null)" { "" } else { text }
}

fn names(list: &str) -> Vec<String> {
    unless_null(list).split_terminator(',').map(str::to_owned).collect()
}

fn node_names(list: &str) -> Vec<String> {
    hostlist::expand(unless_null(list)).unwrap_or_default()
}

/// Returns `None` unless the job wants GPUs, and waits only for room.
fn waiter(fields: [&str; 12]) -> Option<Waiter> {
    let [reason, partitions, constraint, required, id, reservation, nodes, tasks, asked @ ..] = fields;
    let [per_node, per_job, per_task, per_socket] = asked;
    let [nodes, tasks] = [nodes, tasks]
        .map(|count| count.split('-').next().and_then(|least| least.parse().ok()).unwrap_or(1_u64).max(1));
    let mut gpus = Vec::new();
    for (field, times) in [(per_node, nodes), (per_job, 1), (per_task, tasks), (per_socket, nodes)] {
        let on_a_node = |asked: &Gres<'_>| {
            (asked.kind.map(str::to_owned), asked.count.saturating_mul(times).div_ceil(nodes))
        };
        gpus.extend(gpus_asked(&[field]).iter().map(on_a_node));
    }
    let lacks_room = FOR_WANT_OF_ROOM.iter().any(|start| reason.starts_with(start));
    (lacks_room && !gpus.is_empty()).then(|| Waiter {
        partitions: names(partitions),
        constraint: unless_null(constraint).into(),
        required_nodes: node_names(required),
        id: id.into(),
        reservation: unless_null(reservation).into(),
        gpus,
    })
}

fn offer([node, partition, features, resources, used]: [&str; 5]) -> Offer {
    Offer {
        node: node.into(),
        partition: partition.into(),
        features: names(features),
        gpus: gpu_stock(resources, used),
    }
}

impl Waiter {
    fn could_use(&self, offer: &Offer, held: &Holdings<'_>) -> bool {
        // With enough GPUs free on the node, it is waiting for something else.
        let lacks_held_gpus = |(kind, count): &(Option<String>, u64)| {
            let fitting =
                || offer.gpus.iter().filter(|stock| kind.as_ref().is_none_or(|kind| *kind == stock.kind));
            let is_held_kind = kind.as_deref().zip(held.gpu_kind).is_none_or(|(wanted, held)| wanted == held);
            let free: u64 = fitting().map(|stock| stock.total.saturating_sub(stock.used)).sum();
            is_held_kind && fitting().next().is_some() && free < *count
        };
        self.partitions.contains(&offer.partition)
            && self.reservation == held.reservation.unwrap_or_default()
            && (self.required_nodes.is_empty() || self.required_nodes.contains(&offer.node))
            && self.gpus.iter().any(lacks_held_gpus)
            && satisfies(&offer.features, &self.constraint)
    }
}

/// Evaluates `--constraint` for one node as Slurm does: from left to right, with what is in brackets first. Counts such
/// as `a*2` ask for different nodes, so there any one part will do.
fn satisfies(features: &[String], constraint: &str) -> bool {
    let has_counts = constraint.contains('*');
    // Each open bracket has its value so far, and whether the next part is joined to that by "or".
    let mut levels = vec![(true, false)];
    let join = |levels: &mut Vec<(bool, bool)>, part: bool| {
        if let Some((value, is_or)) = levels.last_mut() {
            *value = if *is_or { *value || part } else { *value && part };
        }
    };
    for piece in constraint.split_inclusive(['&', ',', '|', '(', ')', '[', ']']) {
        let name = piece.split(['*', '&', ',', '|', '(', ')', '[', ']']).next().unwrap_or_default();
        if !name.is_empty() {
            join(&mut levels, features.iter().any(|feature| feature == name));
        }
        match (piece.chars().last(), levels.last_mut()) {
            (Some('(' | '['), _) => levels.push((true, false)),
            (Some(')' | ']'), _) => {
                let inner = levels.pop().is_some_and(|(value, _)| value);
                join(&mut levels, inner);
            }
            (Some(operator @ ('&' | ',' | '|')), Some((_, is_or))) => *is_or = operator == '|' || has_counts,
            _ => {}
        }
    }
    levels.first().is_some_and(|&(value, _)| value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_constraint_is_judged_for_one_node() {
        let features = ["intel".to_owned(), "ib".to_owned()];
        for constraint in
            ["", "ib", "amd|intel", "intel&ib", "intel,ib", "(amd|intel)&ib", "[amd*2&intel*1]", "[amd|ib]"]
        {
            assert!(satisfies(&features, constraint), "{constraint}");
        }
        for constraint in ["amd", "intel&amd", "ib&(amd|arm)", "intel|amd&eth", "[amd*2&arm*1]", "ib)"] {
            assert!(!satisfies(&features, constraint), "{constraint}");
        }
    }

    #[test]
    fn only_a_job_that_could_start_on_those_gpus_waits_for_them() {
        let node =
            offer(["n1", "gpu", "ib", "gpu:a100:2(S:0),gpu:t4:2", "gpu:a100:2(IDX:0-1),gpu:t4:1(IDX:2)"]);
        let held = Holdings { nodes: &[], gpu_kind: Some("a100"), reservation: None };
        let plain = [
            "Priority",
            "short,gpu",
            "(null)",
            "",
            "7",
            "(null)",
            "1",
            "1",
            "gres:gpu:2",
            "N/A",
            "N/A",
            "N/A",
        ];
        let waits = |&(field, value): &(usize, &str)| {
            let mut fields = plain;
            fields[field] = value;
            waiter(fields).is_some_and(|waiter| waiter.could_use(&node, &held))
        };
        for change in [(0, "Resources"), (2, "ib"), (3, "n[1-2]"), (6, "4-8"), (8, "gres/gpu:a100")] {
            assert!(waits(&change), "{change:?}");
        }
        let held_up =
            [(0, "Dependency"), (0, "QOSMaxGRESPerUser"), (1, "cpu"), (2, "eth"), (3, "n2"), (5, "course")];
        let not_for_these = ["gres:gpu:t4:2", "gres:gpu:1", "N/A", "gres:nvme:1"].map(|asked| (8, asked));
        for change in held_up.iter().chain(&not_for_these) {
            assert!(!waits(change), "{change:?}");
        }
    }
}
