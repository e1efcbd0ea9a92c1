//! What the cluster offers and allows, from a few small queries, for a compute node.
//!
//! The table of all nodes is megabytes on a large cluster, and the controller stops scheduling while it packs that.
//! Nodes with one name stem are nearly always alike, so only the ends of each such run are asked about, and the
//! run is halved where they differ. The partition's total memory then shows whether anything was missed.

use std::collections::HashMap;
use std::io;

use super::hostlist;
use super::inventory::{self, field};
use super::tres::Tres;
use crate::model::{Bytes, Inventory, NodeShape, Partition};
use crate::sys::clock::Deadline;

const MAX_NODE_QUERIES: usize = 32;
/// The total includes the memory that a site keeps for the system, which a shape leaves out.
const TOTAL_TOLERANCE: f64 = 0.05;

/// `describe_node` gives a node's line as `scontrol` would, and `describe_qos` a row for each QOS as `sacctmgr` would.
pub fn take(
    here: &str,
    describe_node: impl FnMut(&str) -> io::Result<String>,
    describe_qos: impl FnOnce() -> io::Result<String>,
    deadline: Deadline,
) -> io::Result<Inventory> {
    let config = inventory::show(&["config"], deadline)?;
    let lines = inventory::show(&["partition"], deadline)?;
    let mut inventory = inventory::parse(&config, &lines, "");
    add_shapes(&mut inventory, &lines, here, describe_node)?;
    if inventory::has_slurmdbd(&config) {
        inventory.qos = Some(describe_qos()?.lines().filter_map(inventory::parse_qos).collect());
    } else {
        inventory.qos = Some(Vec::new());
        inventory.associations = Some(Vec::new());
    }
    Ok(inventory)
}

fn add_shapes(
    inventory: &mut Inventory,
    partition_lines: &str,
    here: &str,
    describe: impl FnMut(&str) -> io::Result<String>,
) -> io::Result<()> {
    let mut nodes = Nodes { describe, seen: HashMap::new() };
    nodes.shape(here)?;
    let mut listings: Vec<Listing<'_>> = partition_lines.lines().filter_map(Listing::of).collect();
    // This node's jobs are in its own partitions, so those get the queries first.
    listings.sort_by_key(|listing| !listing.nodes.iter().any(|node| node == here));
    for listing in listings {
        if let Some(partition) =
            inventory.partitions.iter_mut().find(|partition| partition.name == listing.name)
        {
            nodes.fill(partition, &listing)?;
        }
    }
    Ok(())
}

struct Listing<'a> {
    name: &'a str,
    nodes: Vec<String>,
    memory: Option<Bytes>,
}

impl<'a> Listing<'a> {
    fn of(line: &'a str) -> Option<Self> {
        Some(Self {
            name: field(line, "PartitionName")?,
            nodes: field(line, "Nodes").and_then(hostlist::expand).unwrap_or_default(),
            memory: field(line, "TRES").and_then(|list| Tres(list).memory()),
        })
    }
}

struct Nodes<F> {
    describe: F,
    /// A node that the controller hides has no shape.
    seen: HashMap<String, Option<NodeShape>>,
}

impl<F: FnMut(&str) -> io::Result<String>> Nodes<F> {
    fn shape(&mut self, node: &str) -> io::Result<Option<NodeShape>> {
        if !self.seen.contains_key(node) && self.seen.len() < MAX_NODE_QUERIES {
            self.seen.insert(node.into(), inventory::shape(&(self.describe)(node)?));
        }
        Ok(self.seen.get(node).cloned().flatten())
    }

    fn fill(&mut self, partition: &mut Partition, listing: &Listing<'_>) -> io::Result<()> {
        let stem = |node: &'_ str| node.replace(|c: char| c.is_ascii_digit(), "");
        let mut inferred = Vec::new();
        for run in listing.nodes.chunk_by(|a, b| stem(a) == stem(b)) {
            self.infer(run, &mut inferred)?;
        }
        let count: u32 = inferred.iter().map(|shape| shape.count).sum();
        let memory: Bytes = inferred.iter().map(|shape| shape.memory.times(shape.count)).sum();
        let explains_total = listing.memory.is_some_and(|total| {
            (total.as_f64() - memory.as_f64()).abs() <= total.as_f64() * TOTAL_TOLERANCE
        });
        let seen: Vec<NodeShape> =
            listing.nodes.iter().filter_map(|node| self.seen.get(node)?.clone()).collect();
        let is_contradicted = seen.iter().any(|shape| !inferred.iter().any(|known| known.is_like(shape)));
        let is_known = count as usize == listing.nodes.len() && explains_total && !is_contradicted;

        partition.has_unseen_nodes = !is_known && seen.len() < listing.nodes.len();
        for shape in if is_known { inferred } else { seen } {
            partition.add_nodes(shape);
        }
        Ok(())
    }

    /// Adds a shape for each stretch of `run` whose ends are alike.
    fn infer(&mut self, run: &[String], shapes: &mut Vec<NodeShape>) -> io::Result<()> {
        let (Some(first), Some(last)) = (run.first(), run.last()) else { return Ok(()) };
        match (self.shape(first)?, self.shape(last)?) {
            (Some(first), Some(last)) if first == last => {
                shapes.push(NodeShape { count: run.len() as u32, ..first })
            }
            (None, None) => {}
            _ => {
                let (left, right) = run.split_at(run.len() / 2);
                self.infer(left, shapes)?;
                self.infer(right, shapes)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the partition's kinds of node as GiB and count, whether some went unseen, and the number of queries.
    fn survey(list: &str, gib_of: impl Fn(&str) -> u64) -> (Vec<(u64, u32)>, bool, usize) {
        let total: u64 = hostlist::expand(list).unwrap().iter().map(|node| gib_of(node)).sum();
        let line = format!("PartitionName=p Nodes={list} TRES=cpu=1,mem={total}G");
        let mut inventory = inventory::parse("", &line, "");
        let mut queries = 0;
        let describe = |node: &str| {
            queries += 1;
            Ok(format!("CPUTot=8 RealMemory={}", gib_of(node) * 1024))
        };
        add_shapes(&mut inventory, &line, "n7", describe).unwrap();
        let partition = &inventory.partitions[0];
        let shapes = partition.shapes.iter().map(|shape| (shape.memory.whole_mib() / 1024, shape.count));
        (shapes.collect(), partition.has_unseen_nodes, queries)
    }

    fn number(node: &str) -> u32 {
        node.trim_start_matches(char::is_alphabetic).parse().unwrap()
    }

    #[test]
    fn like_nodes_cost_two_queries_however_many_there_are() {
        let gib_of = |node: &str| if node.starts_with("big") { 1024 } else { 64 };
        assert_eq!(survey("big[1-4],n[1-4096]", gib_of), (vec![(1024, 4), (64, 4096)], false, 5));
    }

    #[test]
    fn a_change_within_one_stem_is_found() {
        let (shapes, has_unseen, queries) =
            survey("n[1-4096]", |node| if number(node) > 4000 { 512 } else { 64 });
        assert_eq!((shapes, has_unseen), (vec![(64, 4000), (512, 96)], false));
        assert!(queries <= MAX_NODE_QUERIES);
    }

    #[test]
    fn only_the_nodes_that_were_seen_count_where_the_total_shows_others() {
        let gib_of = |node: &str| if (20..80).contains(&number(node)) { 16 } else { 64 };
        assert_eq!(survey("n[1-100]", gib_of), (vec![(64, 3)], true, 3));
        let (_, has_unseen, queries) = survey("n[1-4096]", |node| number(node).into());
        assert_eq!((has_unseen, queries), (true, MAX_NODE_QUERIES));
    }
}
