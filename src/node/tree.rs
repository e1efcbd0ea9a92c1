//! The tree through which a job's nodes pass their figures to the first, so that no slurmd gets many messages.
//!
//! It follows from the order of the job's nodes alone: the first has the next 32 as its children, the second the
//! 32 after those, and so on.

use std::iter;

use crate::model::messages::Origin;
use crate::slurm::hostlist;

/// A dead relay's children go to its parent, and a slow delivery is made twice. Either can double this.
const FAN_OUT: usize = 32;

/// Returns the job's nodes as a step has named them. If it named only the first, this node goes straight there.
pub fn nodes_named_by(origin: &Origin, here: &str) -> Option<Vec<String>> {
    let listed = origin.node_list.as_deref().and_then(hostlist::expand);
    listed.filter(|nodes| nodes.iter().any(|node| node == here)).or_else(|| {
        let mut nodes =
            vec![origin.first_node.clone().filter(|first| hostlist::is_one_name(first))?, here.into()];
        nodes.dedup();
        Some(nodes)
    })
}

/// One node's place among a job's nodes.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    nodes: &'a [String],
    position: usize,
}

impl<'a> Place<'a> {
    pub fn of(node: &str, nodes: &'a [String]) -> Option<Self> {
        Some(Self { nodes, position: nodes.iter().position(|name| name == node)? })
    }

    pub fn position(self) -> usize {
        self.position
    }

    /// Returns the node's parent, that one's parent, and so on up to the first node.
    pub fn ancestors(self) -> impl Iterator<Item = &'a String> {
        let parent = |&position: &usize| Some(position.checked_sub(1)? / FAN_OUT);
        iter::successors(parent(&self.position), parent).map(move |position| &self.nodes[position])
    }

    /// Returns all the nodes whose figures pass through this one.
    pub fn descendants(self) -> impl Iterator<Item = &'a String> {
        let own_level = self.position..self.position + 1;
        let levels = iter::successors(Some(own_level), move |level| {
            let next = level.start * FAN_OUT + 1..(level.end * FAN_OUT + 1).min(self.nodes.len());
            (!next.is_empty()).then_some(next)
        });
        levels.skip(1).flat_map(move |level| &self.nodes[level])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn every_node_is_awaited_by_exactly_those_that_it_passes_through() {
        for (count, depth) in [(1, 0), (2, 1), (33, 1), (34, 2), (1057, 2), (4096, 3)] {
            let nodes: Vec<String> = (0..count).map(|number| format!("n{number}")).collect();
            let places = || (0..count).map(|position| Place { nodes: &nodes, position });
            let mut passing: HashMap<&String, Vec<&String>> = HashMap::new();
            let mut children: HashMap<&String, usize> = HashMap::new();
            for place in places() {
                place
                    .ancestors()
                    .for_each(|above| passing.entry(above).or_default().push(&nodes[place.position]));
                place.ancestors().take(1).for_each(|parent| *children.entry(parent).or_default() += 1);
            }
            for place in places() {
                let passes = passing.remove(&nodes[place.position]).unwrap_or_default();
                assert_eq!(place.descendants().collect::<Vec<_>>(), passes);
            }
            assert!(children.values().all(|&children| children <= FAN_OUT));
            assert_eq!(places().map(|place| place.ancestors().count()).max(), Some(depth));
        }
    }
}
