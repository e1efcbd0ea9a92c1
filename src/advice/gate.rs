//! The one check that every request passes before anyone sees it.
//!
//! It takes nothing on trust from the code that chose the sizes. It works out what Slurm would give the job
//! for the options as they are written, and holds that against the need, the ties and the cluster's limits.
//! A part that fails is dropped with its reason, and the rest is written and checked again.

use super::facts::Facts;
use super::need::Needs;
use super::option::NewOption;
use super::outcome::{Doubt, HeldBack, Hold};
use super::request::{Bounds, Grant, Proposal, granted, is_layout_loose, soft_limit, spell};
use super::sizes::Sizes;
use crate::model::Resource;
use crate::slurm::limits::Knowledge;
use crate::slurm::options::OptionName;

/// On fewer cores a run may take this many times as long.
const SLOWER: f64 = 1.1;

/// A request that has passed. Only [`pass`] can make one.
pub struct Passed {
    options: Vec<NewOption>,
    grant: Grant,
    held_back: Vec<HeldBack>,
}

impl Passed {
    pub fn options(&self) -> &[NewOption] {
        &self.options
    }

    pub fn grant(&self) -> &Grant {
        &self.grant
    }

    pub fn held_back(&self) -> &[HeldBack] {
        &self.held_back
    }
}

pub fn pass(facts: &Facts<'_>, needs: &Needs, proposal: &Proposal) -> Passed {
    let mut plan = proposal.plan;
    let mut held_back = proposal.held_back.clone();
    // Each round drops a part of the plan, and an empty plan has no options to fail.
    loop {
        let mut options = spell(facts, plan, proposal);
        let grant = granted(facts, &options);
        let candidate = Candidate {
            facts,
            needs,
            bounds: &proposal.bounds,
            now: proposal.now,
            options: &options,
            grant: &grant,
        };
        let failure =
            Resource::ALL.into_iter().find_map(|resource| Some((resource, candidate.objection(resource)?)));
        let Some((cause, reason)) =
            failure.and_then(|(failed, reason)| Some((cause_of(failed, plan)?, reason)))
        else {
            if let Some(soft) = soft_limit(facts, needs, &grant.request) {
                options.retain(|option| option.name() != soft.name());
                options.push(soft);
            }
            held_back.sort_by_key(|held| held.resource);
            return Passed { options, grant, held_back };
        };
        plan.clear(cause);
        held_back.retain(|held| held.resource != cause);
        held_back.push(HeldBack { resource: cause, reason });
    }
}

/// Returns the part of the plan to drop when `failed` would be wrong. A resource that is not in the plan
/// changed only because it follows the cores or the GPUs.
fn cause_of(failed: Resource, plan: Sizes) -> Option<Resource> {
    let suspects = [failed, Resource::Cores, Resource::Gpus, Resource::Memory, Resource::Time];
    suspects.into_iter().find(|&resource| plan.number(resource).is_some())
}

struct Candidate<'a> {
    facts: &'a Facts<'a>,
    needs: &'a Needs,
    bounds: &'a Bounds,
    now: Sizes,
    options: &'a [NewOption],
    grant: &'a Grant,
}

impl Candidate<'_> {
    fn objection(&self, resource: Resource) -> Option<Hold> {
        let next = self.grant.sizes;
        let is_named = self.options.iter().any(|option| option.name().resource() == Some(resource));
        if !is_named && next.number(resource) == self.now.number(resource) {
            return None;
        }
        let is_raise = self.now.is_below(next, resource);
        let is_cut = next.is_below(self.now, resource);
        if is_named && let Some(line) = Bounds::overriding_line(self.facts, resource, is_raise) {
            Some(Hold::Line(line.clone()))
        } else if next.number(resource).is_none() || next.is_below(self.needs.floors(self.now), resource) {
            Some(Hold::BelowNeed)
        } else if let Some((_, line)) =
            self.bounds.on(resource).filter(|&(least, _)| next.number(resource) < Some(least))
        {
            Some(line.clone())
        } else if let Some(option) = self.conflicting_option(resource) {
            Some(Hold::Option(option))
        } else if is_raise && next.number(resource) == self.needs.restored(self.now).number(resource) {
            // The cluster has already granted this.
            None
        } else if self.depends_on_unread_limits(resource, is_raise) {
            Some(Hold::LimitsUnread)
        } else if (is_raise && self.is_above_limits(resource)) || (is_cut && self.is_below_limits(resource)) {
            Some(Hold::ClusterLimit)
        } else if is_cut && resource == Resource::Memory && is_layout_loose(self.facts, &self.grant.request) {
            Some(Hold::LooseLayout)
        } else if is_cut && resource == Resource::Cores && self.could_time_out() {
            Some(Hold::CloseToTimeLimit)
        } else {
            None
        }
    }

    /// Finds one of the job's other options that would be refused with the new size, or would defeat it.
    fn conflicting_option(&self, resource: Resource) -> Option<OptionName> {
        let request = &self.grant.request;
        let next = self.grant.sizes;
        match resource {
            Resource::Gpus if next.gpus == Some(0) => Bounds::needs_a_gpu(self.facts),
            Resource::Gpus => {
                let tasks = request.tasks_per_gpu?.checked_mul(self.grant.all_gpus?);
                (tasks != request.tasks).then_some(OptionName::TasksPerGpu)
            }
            // Without --ntasks-per-node, which Slurm refuses beside it, smaller tasks may be packed otherwise.
            Resource::Cores => (request.tasks_per_gpu.is_some() && self.facts.job.node_count() > 1)
                .then_some(OptionName::TasksPerGpu),
            Resource::Memory => None,
            Resource::Time if request.time_min > next.time => Some(OptionName::TimeMin),
            Resource::Time => {
                let needed = self.needs.floors(self.now).time? + self.bounds.time_reserve;
                (next.time < self.now.time && next.time < Some(needed)).then_some(OptionName::Signal)
            }
        }
    }

    /// Slurm has no least time limit, so a shorter one is safe whatever the limits are.
    fn depends_on_unread_limits(&self, resource: Resource, is_raise: bool) -> bool {
        match self.facts.limits.knowledge {
            Knowledge::Unreadable => is_raise || resource != Resource::Time,
            Knowledge::WithoutUpperBounds => is_raise && self.was_wanted(resource),
            Knowledge::NoCluster | Knowledge::Whole => false,
        }
    }

    /// Whether a raise is more than rounding, as when memory is only written anew for fewer cores.
    fn was_wanted(&self, resource: Resource) -> bool {
        const ROUNDING: f64 = 1.01;
        self.grant.sizes.number(resource) > self.now.number(resource).map(|now| now * ROUNDING)
    }

    fn is_above_limits(&self, resource: Resource) -> bool {
        fn exceeds<T: Copy + PartialOrd>(amount: Option<T>, limit: Option<T>) -> bool {
            limit.is_some() && amount > limit
        }
        let limits = &self.facts.limits;
        let next = self.grant.sizes;
        let cpu_time = next.time.zip(self.all_cpus()).map(|(time, cpus)| time * f64::from(cpus));
        match resource {
            // No advice asks for more GPUs, but to undo a cut.
            Resource::Gpus => true,
            Resource::Cores => {
                exceeds(self.grant.cpus_per_node, limits.cpus_per_node) || exceeds(cpu_time, limits.cpu_time)
            }
            Resource::Memory => exceeds(next.memory, self.facts.most_memory()),
            Resource::Time => exceeds(next.time, limits.time) || exceeds(cpu_time, limits.cpu_time),
        }
    }

    fn is_below_limits(&self, resource: Resource) -> bool {
        let limits = &self.facts.limits;
        match resource {
            Resource::Gpus => self.grant.all_gpus < Some(limits.min_gpus),
            Resource::Cores => self.all_cpus() < Some(limits.min_cpus.max(1)),
            Resource::Memory => self.grant.sizes.memory < Some(limits.min_memory_per_node),
            Resource::Time => false,
        }
    }

    fn all_cpus(&self) -> Option<u32> {
        self.grant.cpus_per_node.map(|cpus| cpus.saturating_mul(self.facts.job.node_count()))
    }

    /// Whether the work finished so close to its time limit that a slightly slower run would miss it.
    fn could_time_out(&self) -> bool {
        let time = &self.needs.time;
        let longest = time.seen.zip(self.grant.sizes.time);
        matches!(time.objection(), None | Some(Doubt::VariedTimes | Doubt::Running))
            && longest.is_some_and(|(seen, limit)| seen * SLOWER + self.bounds.time_reserve > limit)
    }
}
