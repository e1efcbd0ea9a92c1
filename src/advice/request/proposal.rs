//! Chooses the sizes that should change: those far from the need, as far as the ties let them move.

use std::ops::Mul;

use super::memory::{self, Rounding};
use super::spelling::{count_in_scope, gpus_and_cores};
use super::ties::Bounds;
use crate::advice::evidence::time::round_up;
use crate::advice::facts::Facts;
use crate::advice::margin::Purpose;
use crate::advice::need::{Need, Needs, larger};
use crate::advice::outcome::{Doubt, HeldBack, Hold};
use crate::advice::policy::Policy;
use crate::advice::sizes::Sizes;
use crate::advice::threshold;
use crate::model::{Bytes, GpuScope, Resource, RuleId, Seconds};
use crate::slurm::options::OptionName;

/// A limit that only so short a warning keeps from being cut fits well enough, and nothing is said of it.
const SLIGHT_RESERVE: Seconds = Seconds::minutes(5.0);

/// If some run used more than this share of what the job now has, the job gets what that run needed.
const TOO_CLOSE: f64 = 0.9;
/// Many runs make a cut of this share of the memory worth pasting, or worth making automatically.
const MIN_PASTED_CHANGE: f64 = 0.1;
const MIN_FORESEEN_CHANGE: f64 = 0.05;

#[derive(Clone, Debug, Default)]
pub struct Proposal {
    pub now: Sizes,
    /// The changes that the runs justify, whatever ties the request. Findings go by these.
    pub wish: Sizes,
    /// The changes that the ties allow too.
    pub plan: Sizes,
    pub bounds: Bounds,
    /// What a node must not lose if its memory follows its cores or GPUs.
    pub memory_to_keep: Option<Bytes>,
    pub rounding: Rounding,
    pub held_back: Vec<HeldBack>,
}

/// What became of one resource.
#[derive(Default)]
struct Choice<T> {
    wish: Option<T>,
    plan: Option<T>,
    hold: Option<Hold>,
}

impl<T: Copy> Choice<T> {
    fn of(amount: T) -> Self {
        Self { wish: Some(amount), plan: Some(amount), hold: None }
    }
}

impl Proposal {
    /// GPUs come first and then cores, since cores can be asked for by the GPU, and memory by either.
    pub fn of(facts: &Facts<'_>, needs: &Needs) -> Self {
        let now = Sizes::of(facts);
        let bounds = Bounds::of(facts, now);
        let memory_to_keep = now.memory.map(|now| {
            let tied = bounds.memory.as_ref().map_or(Bytes::ZERO, |&(amount, _)| amount);
            if facts.has_default_memory() { needs.memory.floor(now).max(tied) } else { now }
        });
        let rounding = if needs.restored(now).memory.is_some() {
            Rounding::Exact
        } else if needs.margins.is_memory_tight() {
            Rounding::Fine
        } else {
            Rounding::Round
        };
        let mut proposal = Self { now, bounds, memory_to_keep, rounding, ..Self::default() };
        if facts.request().is_none() || facts.is_session {
            return proposal;
        }

        let gpus = proposal.choose_gpus(facts, &needs.gpus).unwrap_or_default();
        proposal.wish.gpus = gpus.wish;
        proposal.plan.gpus = gpus.plan;

        let memory_alone = proposal.choose_memory(facts, needs).and_then(|choice| choice.plan);
        let cores =
            proposal.choose_cores(facts, &needs.cores, memory_alone.or(memory_to_keep)).unwrap_or_default();
        proposal.wish.cores = cores.wish;
        proposal.plan.cores = cores.plan;

        let memory = proposal.choose_memory(facts, needs).unwrap_or_default();
        proposal.wish.memory = memory.wish;
        proposal.plan.memory = memory.plan;

        let time = proposal.choose_time(facts, &needs.time).unwrap_or_default();
        proposal.wish.time = time.wish;
        proposal.plan.time = time.plan;

        let holds = Resource::ALL.into_iter().zip([gpus.hold, cores.hold, memory.hold, time.hold]);
        proposal.held_back =
            holds.filter_map(|(resource, hold)| Some(HeldBack { resource, reason: hold? })).collect();
        proposal
    }

    pub fn wishes_cut(&self, resource: Resource) -> bool {
        self.wish.is_below(self.now, resource)
    }

    pub fn wishes_raise(&self, resource: Resource) -> bool {
        self.now.is_below(self.wish, resource)
    }

    pub fn hold_on(&self, resource: Resource) -> Option<&Hold> {
        self.held_back.iter().find(|held| held.resource == resource).map(|held| &held.reason)
    }

    fn choose_gpus(&self, facts: &Facts<'_>, need: &Need<u32>) -> Option<Choice<u32>> {
        let asked = facts.request()?.gpus.as_ref()?;
        let now = self.now.gpus?;
        if let Some(restored) = need.restored_at(now) {
            return Some(Choice::of(restored));
        }
        if facts.has_whole_nodes() || !facts.policy.is_on(RuleId::UnusedGpu) {
            return None;
        }
        let at_least = u32::from(Bounds::needs_a_gpu(facts).is_some())
            .max(facts.limits.min_gpus.div_ceil(facts.job.node_count()));
        let count_for = |per_node| count_in_scope(asked.scope, facts.layout?, per_node);
        let is_worthwhile = |per_node: u32| match count_for(per_node) {
            Some(count) => facts.policy.is_worthwhile_cut(asked.count.into(), count.into()),
            None => facts.policy.is_worthwhile_cut(now.into(), per_node.into()),
        };
        let Some(choice) = cut(need, at_least, self.bounds.gpus.as_ref(), is_worthwhile) else {
            let has_spare = asked.scope == GpuScope::PerTask
                && facts.policy.is_worthwhile_cut(now.into(), need.enough?.amount.max(at_least).into());
            return has_spare
                .then(|| Choice { hold: Some(Hold::Doubt(Doubt::GpusOfTasks)), ..Choice::default() });
        };
        if choice.plan.is_some_and(|per_node| count_for(per_node).is_none()) {
            return Some(Choice { plan: None, hold: Some(Hold::LooseLayout), ..choice });
        }
        Some(choice)
    }

    /// `memory` is what each node will have, for which a limit on memory per core can take more cores.
    fn choose_cores(
        &self,
        facts: &Facts<'_>,
        need: &Need<u32>,
        memory: Option<Bytes>,
    ) -> Option<Choice<u32>> {
        let layout = facts.layout?;
        let now = layout.cpus_per_task;
        let per_core = facts.cpus_per_core();
        if facts.has_whole_nodes() {
            return None;
        }
        if let Some(more) = need.shortage_at(now) {
            let in_whole_cores = more / per_core * per_core;
            return (in_whole_cores > now).then(|| Choice::of(in_whole_cores));
        }

        let for_memory = match (memory, facts.limits.memory_per_cpu) {
            (Some(memory), Some(most)) => {
                memory.split(layout.tasks_per_node).0.div_ceil(most.0.max(1)) as u32
            }
            _ => 0,
        };
        let at_least = for_memory.max(facts.limits.min_cpus.div_ceil(layout.tasks())).max(1);
        let in_whole_cores = |cpus: u32| cpus.div_ceil(per_core).saturating_mul(per_core);
        let is_worthwhile = |cpus| facts.policy.is_worthwhile_cut(now.into(), in_whole_cores(cpus).into());
        let choice = cut(need, at_least, self.bounds.cores.as_ref(), is_worthwhile)?;

        // Cores that were fairly busy on average are no cut withheld.
        let busy_share = f64::from(need.seen.unwrap_or(0).saturating_mul(per_core)) / f64::from(now);
        if need.objection().is_some() && busy_share >= facts.get(&threshold::cores::BELOW) {
            return None;
        }
        Some(Choice { plan: choice.plan.map(in_whole_cores), ..choice })
    }

    fn choose_memory(&self, facts: &Facts<'_>, needs: &Needs) -> Option<Choice<Bytes>> {
        let choice = self.choose_memory_as_asked(facts, needs)?;
        // A run that had all that it asked for can still show the ceiling to be too low.
        let is_ours_to_size = facts
            .job
            .auto
            .zip(choice.plan)
            .is_some_and(|(auto, plan)| auto.is_cut() || Some(plan) < self.now.memory);
        Some(if is_ours_to_size {
            Choice { hold: Some(Hold::SizedAutomatically), ..Choice::default() }
        } else {
            choice
        })
    }

    fn choose_memory_as_asked(&self, facts: &Facts<'_>, needs: &Needs) -> Option<Choice<Bytes>> {
        let need = &needs.memory;
        let now = self.now.memory?;
        let others = gpus_and_cores(facts, self.plan);
        let spelled =
            |amount| memory::option(facts, &others, amount, self.rounding).map(|(_, per_node)| per_node);
        if let Some(more) = more(need, now, facts.policy) {
            return Some(if spelled(more)? > now {
                Choice::of(more)
            } else {
                Choice { wish: Some(more), plan: None, hold: Some(Hold::ClusterLimit) }
            });
        }
        // A user is not blamed for the site's default, nor for memory that comes with the node.
        if facts.has_default_memory() || facts.limits.whole_nodes || !facts.policy.is_on(RuleId::ExcessMemory)
        {
            return None;
        }
        let is_tight = needs.margins.is_memory_tight();
        let below = &threshold::memory::BELOW;
        if need.seen? >= now * facts.get(below) && (!is_tight || facts.policy.has_set(below)) {
            return None;
        }
        let min_saving = Bytes::mib(facts.get(&threshold::memory::MIN_SAVING) as u64);
        let is_large_enough = |next: Bytes| match needs.margins.purpose {
            _ if !is_tight => facts.policy.is_worthwhile_cut(now.as_f64(), next.as_f64()),
            Purpose::Pasted => facts.policy.is_cut_of(MIN_PASTED_CHANGE, now.as_f64(), next.as_f64()),
            Purpose::Foreseen { .. } => {
                facts.policy.is_cut_of(MIN_FORESEEN_CHANGE, now.as_f64(), next.as_f64())
            }
        };
        let is_worthwhile =
            |amount| spelled(amount).is_some_and(|next| is_large_enough(next) && now - next >= min_saving);
        cut(need, facts.policy.min_memory, self.bounds.memory.as_ref(), is_worthwhile)
    }

    fn choose_time(&self, facts: &Facts<'_>, need: &Need<Seconds>) -> Option<Choice<Seconds>> {
        let now = self.now.time?;
        if let Some(more) = more(need, now, facts.policy) {
            let allowed = self.longest_allowed(facts).map_or(more, |longest| more.min(longest));
            return Some(if allowed > now {
                Choice::of(allowed)
            } else {
                Choice { wish: Some(more), plan: None, hold: Some(Hold::ClusterLimit) }
            });
        }
        if !facts.policy.is_on(RuleId::ExcessTime) {
            return None;
        }
        let far_below = now * facts.get(&threshold::time::BELOW);
        if need.seen? >= far_below {
            // A short last leg looks like waste, so the reason that it is not is given.
            let is_last_leg =
                matches!(need.must_keep, Some((_, Doubt::Resumed))) && facts.job.elapsed < far_below;
            return is_last_leg
                .then(|| Choice { hold: Some(Hold::Doubt(Doubt::Resumed)), ..Choice::default() });
        }
        let is_worthwhile = |time: Seconds| facts.policy.is_worthwhile_cut(now.0, time.0);
        let choice = cut(need, Seconds::ZERO, None, is_worthwhile)?;
        let Some(time) = choice.plan else { return Some(choice) };
        let with_reserve = round_up(time + self.bounds.time_reserve);
        if is_worthwhile(with_reserve) {
            Some(Choice { plan: Some(with_reserve), ..choice })
        } else if self.bounds.time_reserve <= SLIGHT_RESERVE {
            None
        } else {
            Some(Choice { plan: None, hold: Some(Hold::Option(OptionName::Signal)), ..choice })
        }
    }

    fn longest_allowed(&self, facts: &Facts<'_>) -> Option<Seconds> {
        let planned_cpus =
            self.plan.cores.zip(facts.layout).map(|(cores, layout)| cores.saturating_mul(layout.tasks()));
        let cpus = planned_cpus.max(facts.job.allocation.cpus).unwrap_or(1).max(1);
        let by_cpu_time =
            facts.limits.cpu_time.map(|all| Seconds::minutes((all.0 / 60.0 / f64::from(cpus)).floor()));
        facts.limits.time.into_iter().chain(by_cpu_time).reduce(Seconds::min)
    }
}

/// Returns what to ask for if some run was short of `now`, came too close to it, or lacks the user's own headroom.
fn more<T: Copy + PartialOrd + Mul<f64, Output = T>>(need: &Need<T>, now: T, policy: &Policy) -> Option<T> {
    let of_a_larger_run = if need.seen > Some(now * TOO_CLOSE) { need.had_and_needed } else { None };
    let lacks_headroom =
        policy.asked_headroom.is_some_and(|headroom| need.seen.map(|seen| seen * headroom) > Some(now));
    let as_asked = need.enough.filter(|_| lacks_headroom).map(|enough| enough.amount);
    larger(need.shortage_at(now), larger(of_a_larger_run, as_asked)).filter(|&amount| amount > now)
}

/// Goes down towards the need as far as the runs' doubts, the site's `at_least`, and the `tied` amount allow.
/// Returns `None` if the figures suggest no cut at all.
fn cut<T: Copy + PartialOrd>(
    need: &Need<T>,
    at_least: T,
    tied: Option<&(T, Hold)>,
    is_worthwhile: impl Fn(T) -> bool,
) -> Option<Choice<T>> {
    let enough = need.enough?;
    if !is_worthwhile(larger(enough.with_noise, at_least)) {
        return None;
    }
    if let Some(doubt) = need.objection() {
        return Some(Choice { wish: None, plan: None, hold: Some(Hold::Doubt(doubt)) });
    }
    let mut amount = larger(enough.amount, at_least);
    let mut hold = None;
    if let Some((kept, doubt)) = need.must_keep.filter(|&(kept, _)| kept > amount) {
        amount = kept;
        hold = Some(Hold::Doubt(doubt));
    }
    let wish = is_worthwhile(amount).then_some(amount);
    if let Some((tied, line)) = tied.filter(|(tied, _)| *tied > amount) {
        amount = *tied;
        hold = Some(line.clone());
    }
    Some(Choice { wish, plan: is_worthwhile(amount).then_some(amount), hold })
}
