//! Follows the processes that `pam_slurm_adopt` has put into the job's extern step, where no cgroup counts them.
//!
//! They are not below any slurmstepd, so the steps' own process trees miss them.

use std::collections::{BTreeMap, BTreeSet};

use super::processes::{self, Tree};
use crate::model::counters::StepCgroups;
use crate::model::{Bytes, Seconds};

pub struct Adopted {
    extern_step: StepCgroups,
    stepd: u32,
    /// The process at the top of each login, and the CPU time last seen in and below it.
    logins: BTreeMap<u32, Seconds>,
    ended_logins: Seconds,
}

impl Adopted {
    pub fn new(extern_step: StepCgroups, stepd: u32) -> Self {
        Self { extern_step, stepd, logins: BTreeMap::new(), ended_logins: Seconds::ZERO }
    }

    /// Takes a sample, and returns the memory that the processes hold now.
    pub fn sample(&mut self) -> Bytes {
        let members: BTreeSet<u32> = self.extern_step.step_processes().into_iter().collect();
        let is_known = |pid: u32| pid == self.stepd || members.contains(&pid);
        let is_top = |&&pid: &&u32| {
            pid != self.stepd && processes::parent(pid).is_some_and(|parent| !is_known(parent))
        };

        let mut earlier = std::mem::take(&mut self.logins);
        let mut memory = Bytes::ZERO;
        for &top in members.iter().filter(is_top) {
            let tree = Tree::starting_at(top);
            let seen = earlier.remove(&top).unwrap_or_default();
            self.logins.insert(top, seen.max(tree.own_cpu_time()));
            memory = memory + tree.memory();
        }
        self.ended_logins += earlier.into_values().sum();
        memory
    }

    pub fn cpu_time(&self) -> Seconds {
        self.ended_logins + self.logins.values().copied().sum()
    }
}
