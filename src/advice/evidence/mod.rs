//! What one run proves, for each resource on its own.

pub mod cores;
mod dask;
mod ending;
mod gpus;
pub mod heap;
pub mod memory;
pub mod time;

pub use ending::Stop;
use memory::MemoryUse;

use super::facts::Facts;
use super::outcome::{Basis, Doubt};
use super::sizes::Sizes;
use crate::model::{Bytes, Seconds};

/// A run may be this much larger next time for no reason.
const NOISE: f64 = 1.1;

#[derive(Clone, Copy, Debug)]
pub struct Evidence {
    /// Why the run as a whole may not show all that its work needs. Other runs can settle some doubts.
    pub doubt: Option<Doubt>,
    pub basis: Basis,
    pub stop: Option<Stop>,
    /// GPUs on a node.
    pub gpus: Proof<u32>,
    /// CPUs for a task, counted as `--cpus-per-task` counts them.
    pub cores: Proof<u32>,
    /// Memory on a node.
    pub memory: Proof<Bytes>,
    /// What the memory's `enough` is made of, so that it can be given other room.
    pub memory_use: Option<MemoryUse>,
    pub time: Proof<Seconds>,
    /// Whether its programs were seen, and the smallest share of the memory that one of them takes for its heap.
    pub has_programs: bool,
    pub heap_share: Option<f32>,
}

/// What a run's figures say of one resource.
#[derive(Clone, Copy, Debug, Default)]
pub struct Proof<T> {
    pub had: Option<T>,
    /// The most that the run was seen to use.
    pub seen: Option<T>,
    /// What would do for the work that was seen. It is `None` if that was not measured.
    pub enough: Option<Enough<T>>,
    /// More than `enough` must stay, since something that the figures leave out may depend on it.
    pub must_keep: Option<(T, Doubt)>,
    /// What it had was too little, and this is what to try in its place.
    pub instead: Option<T>,
}

#[derive(Clone, Copy, Debug)]
pub struct Enough<T> {
    /// This includes headroom.
    pub amount: T,
    /// The same for a slightly larger run. A cut is made only if this is a cut too, so that it is made once.
    pub with_noise: T,
}

impl<T: Copy> Enough<T> {
    pub fn exactly(amount: T) -> Self {
        Self { amount, with_noise: amount }
    }
}

impl Evidence {
    pub fn had(&self) -> Sizes {
        Sizes { gpus: self.gpus.had, cores: self.cores.had, memory: self.memory.had, time: self.time.had }
    }

    pub fn of(facts: &Facts<'_>) -> Self {
        let doubt = ending::doubt(facts);
        let stop = ending::stop(facts);
        let memory_use = MemoryUse::of(facts, stop.is_some());
        let mut evidence = Self {
            doubt,
            basis: ending::basis(facts, doubt),
            stop,
            gpus: gpus::proof(facts),
            cores: cores::proof(facts),
            memory: memory::proof(facts, memory_use),
            memory_use,
            time: time::proof(facts),
            has_programs: facts.job.has_programs(),
            heap_share: facts
                .job
                .node_programs()
                .filter_map(|(.., program)| program.heap.share_of_limit)
                .reduce(f32::min),
        };
        dask::amend(&mut evidence, facts);
        evidence
    }
}
