//! The one path from a group's evidence to its request: need, proposal, gate.

use super::facts::Facts;
use super::fit;
use super::gate::{self, Passed};
use super::need::Needs;
use super::outcome::{Advice, Basis, Finding, Risk};
use super::request::Proposal;
use crate::model::{Bytes, Cuts, Resource, Seconds};

pub struct Decision {
    pub needs: Needs,
    pub proposal: Proposal,
    pub passed: Passed,
}

/// The whole next request, changed or not, for tools that want every figure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shape {
    pub cpus_per_task: Option<u32>,
    pub memory_per_node: Option<Bytes>,
    pub time: Option<Seconds>,
    pub gpus: Option<u32>,
}

/// What the advice rests on.
#[derive(Clone, Copy)]
pub struct Grounds {
    pub basis: Basis,
    pub runs: u32,
    /// The length of all those runs together.
    pub elapsed: Seconds,
}

impl Decision {
    /// The request will be for a job like the one that `facts` are of.
    pub fn of(facts: &Facts<'_>, needs: &Needs) -> Self {
        let proposal = Proposal::of(facts, needs);
        Self { needs: *needs, passed: gate::pass(facts, needs, &proposal), proposal }
    }

    pub fn risk(&self) -> Risk {
        let next = self.passed.grant().sizes;
        let is_cut = |resource| next.is_below(self.proposal.now, resource);
        let margins = &self.needs.margins;
        Risk {
            memory: next
                .memory
                .filter(|_| is_cut(Resource::Memory))
                .and_then(|given| margins.memory_risk(given)),
            time: next.time.filter(|_| is_cut(Resource::Time)).and_then(|given| margins.time_risk(given)),
        }
    }

    pub fn advice(&self, facts: &Facts<'_>, grounds: Grounds, findings: Vec<Finding>) -> Advice {
        let job = facts.job;
        let grant = self.passed.grant();
        let freed = |before: Option<u32>, after: Option<u32>| {
            before.zip(after).map_or(0.0, |(before, after)| {
                f64::from(before.saturating_sub(after)) * grounds.elapsed.hours()
            })
        };
        // Slurm allocates whole cores, so a core's unused thread is freed no more than before.
        let cpus_per_core = facts.limits.threads_per_core / facts.cpus_per_core();
        let cores_are_cut = grant.sizes.cores < self.proposal.now.cores;
        let cpus_after = if cores_are_cut {
            grant.cpus_per_node.map(|cpus| cpus * cpus_per_core * job.node_count())
        } else {
            None
        };
        let cut = |resource| {
            grant.sizes.number(resource).filter(|_| grant.sizes.is_below(self.proposal.now, resource))
        };
        let cuts = Cuts {
            gpus: grant.all_gpus.filter(|&gpus| Some(gpus) < job.allocation.gpus).map(f64::from),
            cores: cpus_after.map(f64::from),
            memory: cut(Resource::Memory).map(|per_node| per_node * f64::from(job.node_count())),
            time: cut(Resource::Time),
        };
        Advice {
            cuts,
            basis: grounds.basis,
            findings,
            next_request: self.passed.options().to_vec(),
            tool_request: None,
            held_back: self.passed.held_back().to_vec(),
            based_on_runs: grounds.runs,
            like_runs: self.needs.margins.time.runs.max(self.needs.margins.memory.runs),
            risk: self.risk(),
            unread_history: None,
            fits: fit::fits(facts, &self.needs, &self.proposal),
            ranks_may_spin: fit::ranks_may_spin(facts),
            cpus_are_threads: facts
                .physical_cores()
                .zip(job.allocation.cpus)
                .is_some_and(|(cores, cpus)| cpus / 2 >= cores),
            stage_split: None,
            freed_gpu_hours: freed(job.allocation.gpus, grant.all_gpus),
            freed_core_hours: freed(job.allocation.cpus, cpus_after),
            portal_url: None,
        }
    }

    /// An export sets every figure for every run, so even a size that could not be raised covers them all.
    pub fn shape(&self, facts: &Facts<'_>) -> Shape {
        let grant = self.passed.grant();
        let one_nodes_cpus = if facts.job.node_count() == 1 { facts.job.allocation.cpus } else { None };
        let needs = &self.needs;
        Shape {
            cpus_per_task: grant
                .sizes
                .cores
                .or(one_nodes_cpus)
                .map(|cpus| cpus.max(needs.cores.seen.unwrap_or(0))),
            memory_per_node: grant
                .sizes
                .memory
                .map(|memory| memory.max(needs.memory.seen.unwrap_or_default())),
            time: grant.sizes.time.map(|time| time.max(needs.time.seen.unwrap_or_default())),
            gpus: grant.all_gpus,
        }
    }
}
