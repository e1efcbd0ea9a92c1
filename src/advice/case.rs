//! What the rules are given to look at.

use std::ops::Deref;

use super::evidence::cores;
use super::facts::Facts;
use super::need::HarmDone;
use super::outcome::{Basis, Severity};
use super::request::Proposal;
use super::threshold::{self, Threshold};
use crate::model::{Bytes, Resource, RuleId, Spread};

/// For ranking only, a GPU and a GiB are worth this many cores.
pub const CORES_PER_GPU: f64 = 32.0;
pub const CORES_PER_GIB: f64 = 0.25;

/// One run.
pub struct Case<'a> {
    pub facts: &'a Facts<'a>,
    pub proposal: &'a Proposal,
    pub basis: Basis,
    /// The run shows what its work needs, so what it left idle is waste.
    pub is_telling: bool,
    pub harm: Option<HarmDone>,
    /// These rules have found something already.
    pub fired: Vec<RuleId>,
}

/// Several runs, of which `latest` is the one that the request starts from.
pub struct GroupCase<'a> {
    pub latest: &'a Facts<'a>,
    pub proposal: &'a Proposal,
    pub harm: Option<HarmDone>,
    pub runs: usize,
    pub elapsed: Option<Spread>,
    pub memory: Option<Spread>,
}

impl<'a> Deref for Case<'a> {
    type Target = Facts<'a>;

    fn deref(&self) -> &Self::Target {
        self.facts
    }
}

impl Case<'_> {
    pub fn waste_if(&self, share: f64, threshold: &Threshold) -> Severity {
        if share < self.get(threshold) { Severity::Waste } else { Severity::Tip }
    }

    /// Returns the job's cores in words, with its hardware threads where those are more.
    pub fn cores_in_words(&self) -> Option<String> {
        let cores = self.physical_cores()?;
        Some(match self.job.allocation.cpus {
            Some(threads) if threads > cores => format!("{cores} cores ({threads} threads)"),
            _ => format!("{cores} cores"),
        })
    }

    /// Returns a sentence, led by a space, that says why the job needs more than the `busy` cores. It may be empty.
    pub fn why_more_cores_than(&self, busy: f64) -> &'static str {
        let is_one_task = self.layout.is_some_and(|layout| layout.tasks() == 1);
        let cpus =
            self.proposal.wish.cores.filter(|_| is_one_task && self.proposal.wishes_cut(Resource::Cores));
        let Some(cpus) = cpus.map(f64::from).filter(|&cpus| cpus > busy) else { return "" };
        let spare_cores = cpus / f64::from(self.cpus_per_core()) - busy;
        match (spare_cores, self.used_gpus.is_empty()) {
            (..=0.0, _) => " Slurm counts each of a core's threads as a CPU.",
            (..=1.0, false) => " Feeding the GPU takes one more.",
            _ => " Brief bursts or larger runs take some more.",
        }
    }

    pub fn has_idle_cores(&self) -> bool {
        self.is_telling && cores::are_idle(self)
    }

    /// Whether the request has fewer cores, or says why it has not.
    pub fn request_covers_cores(&self) -> bool {
        self.proposal.wishes_cut(Resource::Cores)
            || (self.proposal.hold_on(Resource::Cores).is_some()
                && self.cpu.is_some_and(|cpu| cpu.peak_cores.is_some()))
    }

    /// Whether idle cores are worth a word although no smaller `--cpus-per-task` can be promised.
    pub fn could_try_fewer_cores(&self) -> bool {
        let Some(had) = self.physical_cores() else { return false };
        let sampled = cores::needed(self, self.get(&threshold::cores::SLOWDOWN) / 2.0);
        let tasks_per_node = self.layout.map(|layout| layout.tasks_per_node);
        let would_be_promised = sampled.is_some() && tasks_per_node == Some(1) && !self.has_whole_nodes();
        let to_feed_gpus = u32::from(self.job.has_gpus()) * tasks_per_node.unwrap_or(1);
        let needed = (sampled.unwrap_or(1) + to_feed_gpus).saturating_mul(self.job.node_count());
        !would_be_promised && self.policy.is_worthwhile_cut(had.into(), needed.into())
    }

    /// Returns what holding `cores` for the whole run cost. Every cost is in core-hours.
    pub fn cost_of_cores(&self, cores: f64) -> f64 {
        cores * self.job.elapsed.hours()
    }

    pub fn cost_of_idle_cores(&self) -> f64 {
        let busy = self.cpu.map_or(0.0, |cpu| cpu.cores);
        self.cost_of_cores(f64::from(self.physical_cores().unwrap_or(0)) - busy)
    }

    pub fn cost_of_gpus(&self, gpus: f64) -> f64 {
        self.cost_of_cores(gpus * CORES_PER_GPU)
    }

    /// Returns what it cost that the used GPUs were idle for a share of the run.
    pub fn cost_of_idle_gpus(&self, idle_share: f64) -> f64 {
        self.cost_of_gpus(self.used_gpus.len() as f64 * idle_share)
    }

    pub fn cost_of_memory(&self, per_node: Bytes) -> f64 {
        let gib = per_node.as_f64() / Bytes::gib(1).as_f64();
        self.cost_of_cores(gib * CORES_PER_GIB * f64::from(self.job.node_count()))
    }

    /// Returns what the whole run cost, which is what is lost if it fails.
    pub fn cost_of_run(&self) -> f64 {
        let allocation = &self.job.allocation;
        self.cost_of_cores(allocation.cpus.unwrap_or(1).into())
            + self.cost_of_gpus(allocation.gpus.unwrap_or(0).into())
    }
}
