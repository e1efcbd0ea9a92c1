//! Which of a job's sizes the figures show to be right. Having nothing to say against a size does not show that.

use super::evidence::cores;
use super::facts::Facts;
use super::need::Needs;
use super::request::Proposal;
use super::threshold;
use crate::model::{Bytes, Resource, Source};

/// Returns each resource that the job had, and whether it is shown to fit.
pub fn fits(facts: &Facts<'_>, needs: &Needs, proposal: &Proposal) -> Vec<(Resource, bool)> {
    let is_shown_to_fit = |resource| {
        let shown = match resource {
            Resource::Gpus => gpus_fit(facts),
            Resource::Cores => cores_fit(facts),
            Resource::Memory => memory_fits(facts, needs),
            Resource::Time => time_fits(facts, needs),
        };
        shown == Some(true)
            && proposal.wish.number(resource).is_none()
            && proposal.hold_on(resource).is_none()
    };
    let had =
        Resource::ALL.into_iter().filter(|&resource| resource != Resource::Gpus || facts.job.has_gpus());
    had.map(|resource| (resource, is_shown_to_fit(resource))).collect()
}

fn gpus_fit(facts: &Facts<'_>) -> Option<bool> {
    let job = facts.job;
    let working =
        job.gpus().filter(|(node, gpu)| node.watched(gpu) && gpu.busy() >= Some(facts.policy.busy_gpu));
    Some(working.count() as u32 >= job.allocation.gpus?.max(1))
}

fn cores_fit(facts: &Facts<'_>) -> Option<bool> {
    let job = facts.job;
    let needed = cores::needed(facts, facts.get(&threshold::cores::SLOWDOWN) / 2.0)?;
    let had = facts.physical_cores()?;
    let with_spare = (needed + u32::from(job.has_gpus())).saturating_mul(job.node_count());
    let are_busy = facts.core_efficiency()? >= facts.get(&threshold::cores::BELOW);
    Some(!has_ranks(facts) && (are_busy || !facts.policy.is_worthwhile_cut(had.into(), with_spare.into())))
}

/// Tasks that wait for each other spin, and then look as busy as tasks that work.
fn has_ranks(facts: &Facts<'_>) -> bool {
    let job = facts.job;
    job.accounting().is_some_and(|rows| rows.steps.iter().any(|step| step.tasks > Some(1)))
        || facts.programs().iter().any(|program| program.ranks > 1)
}

/// Whether the cores look well used only on the word of ranks that may have been spinning.
pub fn ranks_may_spin(facts: &Facts<'_>) -> bool {
    facts.core_efficiency() >= Some(facts.get(&threshold::cores::BELOW)) && has_ranks(facts)
}

fn memory_fits(facts: &Facts<'_>, needs: &Needs) -> Option<bool> {
    let now = facts.memory_allocated()?;
    let need = needs.memory.enough?.with_noise;
    let is_measured = needs.memory.objection().is_none() && facts.memory?.source != Source::Accounting;
    let is_full = needs.memory.seen? >= now * facts.get(&threshold::memory::BELOW);
    let saves_little = now - need < Bytes::mib(facts.get(&threshold::memory::MIN_SAVING) as u64)
        || !facts.policy.is_worthwhile_cut(now.as_f64(), need.as_f64());
    Some(is_measured && (is_full || saves_little))
}

fn time_fits(facts: &Facts<'_>, needs: &Needs) -> Option<bool> {
    let now = facts.job.time_limit()?;
    let is_full = needs.time.seen? >= now * facts.get(&threshold::time::BELOW);
    let saves_little = !facts.policy.is_worthwhile_cut(now.0, needs.time.enough?.with_noise.0);
    Some(needs.time.objection().is_none() && (is_full || saves_little))
}
