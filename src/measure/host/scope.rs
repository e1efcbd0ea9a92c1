//! Where a job's processes are found: in its cgroups, or else below the processes that started its steps.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use super::processes::Tree;
use crate::model::counters::StepCgroups;

#[derive(Clone, Default)]
pub struct Scope {
    pub cgroups: Option<StepCgroups>,
    /// The process at the top of each running step, which is not the job's own.
    pub roots: BTreeMap<u32, Root>,
    /// A process of ours below a root.
    pub helper: Option<u32>,
}

/// What a root's children are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    Command,
    Ranks,
    /// The extern step's child only holds the job's place.
    Placeholder,
}

impl Scope {
    pub fn processes(&self) -> Vec<u32> {
        let listed = self.cgroups.as_ref().and_then(StepCgroups::job_processes);
        listed.unwrap_or_else(|| self.trees().flat_map(|tree| tree.processes).collect())
    }

    pub fn threads(&self) -> Vec<u32> {
        let listed = self.cgroups.as_ref().and_then(StepCgroups::job_threads);
        listed.unwrap_or_else(|| self.trees().flat_map(|tree| tree.threads).collect())
    }

    fn trees(&self) -> impl Iterator<Item = Tree> {
        self.roots.keys().map(|&root| Tree::below(root, self.helper))
    }
}
