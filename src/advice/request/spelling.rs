//! Writes a plan as options in the user's own spelling, together with the options that must change with them.

use super::grant::granted;
use super::memory::{self, Rounding};
use super::proposal::Proposal;
use crate::advice::evidence::time::round_up;
use crate::advice::facts::Facts;
use crate::advice::layout::Layout;
use crate::advice::need::Needs;
use crate::advice::option::NewOption;
use crate::advice::outcome::Doubt;
use crate::advice::sizes::Sizes;
use crate::advice::threshold::time::BELOW;
use crate::model::{Bytes, GpuRequest, GpuScope, MemoryRequest, Request, Resource, RuleId, Seconds};

/// `plan` is the proposal's, or what the gate has left of it.
pub fn spell(facts: &Facts<'_>, plan: Sizes, proposal: &Proposal) -> Vec<NewOption> {
    let Some(request) = facts.request() else { return Vec::new() };
    let mut options = gpus_and_cores(facts, plan);
    let memory = match plan.memory {
        Some(amount) => memory::option(facts, &options, amount, proposal.rounding),
        None if options.is_empty() => None,
        None => proposal.memory_to_keep.and_then(|amount| kept_memory(facts, &options, amount)),
    };
    let tasks_shrink = plan.cores.is_some() || memory.is_some();
    options.extend(memory.map(|(option, _)| option));

    // Smaller tasks could be packed onto fewer nodes, each with one node's memory and GPUs.
    let can_pin = request.tasks_per_node.is_none() && request.tasks_per_gpu.is_none();
    if let Some(layout) = facts.layout
        && layout.nodes > 1
        && tasks_shrink
        && can_pin
    {
        options.push(NewOption::TasksPerNode(layout.tasks_per_node));
    }
    if let Some(time) = plan.time {
        options.push(NewOption::Time(time));
        if request.time_min > Some(time) {
            options.push(NewOption::TimeMin(time));
        }
    }
    options
}

/// Returns the options for the plan's GPUs and cores, on which the memory option can depend.
pub fn gpus_and_cores(facts: &Facts<'_>, plan: Sizes) -> Vec<NewOption> {
    let (Some(request), Some(layout)) = (facts.request(), facts.layout) else { return Vec::new() };
    let mut options =
        plan.gpus.and_then(|per_node| gpu_options(request, layout, per_node)).unwrap_or_default();
    let kept_cores = (layout.cpus_follow_gpus && !options.is_empty()).then_some(layout.cpus_per_task);
    let Some(cores) = plan.cores.or(kept_cores) else { return options };

    let per_node = cores.saturating_mul(layout.tasks_per_node);
    if request.cpus_per_gpu.is_some() {
        let gpus = granted(facts, &options).sizes.gpus.unwrap_or(1).max(1);
        let each = per_node.div_ceil(gpus);
        if request.cpus_per_gpu != Some(each) {
            options.push(NewOption::CpusPerGpu(each));
        }
    } else {
        options.push(NewOption::CpusPerTask(cores));
    }
    if request.min_cpus_per_node > Some(per_node) {
        options.push(NewOption::MinCpus(per_node));
    }
    options
}

fn gpu_options(request: &Request, layout: Layout, per_node: u32) -> Option<Vec<NewOption>> {
    let asked = request.gpus.as_ref()?;
    let gpus = GpuRequest { count: count_in_scope(asked.scope, layout, per_node)?, ..asked.clone() };
    let mut options = vec![NewOption::Gpus { gpus, other_gres: request.other_gres.clone() }];
    // --ntasks-per-gpu sets the number of tasks, which must stay the same.
    if request.tasks_per_gpu.is_some()
        && layout.nodes == 1
        && per_node > 0
        && layout.tasks().is_multiple_of(per_node)
    {
        options.push(NewOption::TasksPerGpu(layout.tasks() / per_node));
    }
    Some(options)
}

/// Returns the count for the user's own option that gives every node `per_node` GPUs, if any count does.
pub fn count_in_scope(scope: GpuScope, layout: Layout, per_node: u32) -> Option<u32> {
    match scope {
        // Any one task may have used all that its node did.
        GpuScope::Gres | GpuScope::PerNode | GpuScope::PerTask => Some(per_node),
        // Slurm promises each node only one of a job's total.
        GpuScope::PerJob if layout.nodes == 1 || per_node == 1 => Some(per_node * layout.nodes),
        GpuScope::PerJob | GpuScope::PerSocket => None,
    }
}

/// Returns a memory option if `others` would otherwise take memory away, or add more than is wanted or allowed.
fn kept_memory(facts: &Facts<'_>, others: &[NewOption], amount: Bytes) -> Option<(NewOption, Bytes)> {
    let now = facts.memory_allocated()?;
    if let Some(next) = granted(facts, others).sizes.memory {
        let may_grow = facts.has_default_memory() && facts.most_memory().is_none_or(|most| next <= most);
        if next >= amount && (next <= now || may_grow) {
            return None;
        }
    }
    memory::option(facts, others, amount, if amount < now { Rounding::Round } else { Rounding::Exact })
}

/// Whether, under `request`, Slurm could put more on one node next time than the memory figure is for.
pub fn is_layout_loose(facts: &Facts<'_>, request: &Request) -> bool {
    let job = facts.job;
    if job.node_count() == 1 {
        return false;
    }
    if facts.layout.is_some() {
        return request.tasks_per_node.is_none()
            && !matches!(request.memory, Some(MemoryRequest::PerCpu(_) | MemoryRequest::PerGpu(_)));
    }
    // A sampled peak is that of a node with an unknown share of the tasks.
    if job.sampled_nodes().next().is_some() {
        return true;
    }
    let has_one_task_a_node = request.has_fixed_nodes && request.cpus == Some(job.node_count());
    let is_fixed = request.tasks_per_node.is_some() || has_one_task_a_node || request.exclusive;
    !is_fixed && !matches!(request.memory, Some(MemoryRequest::PerCpu(_)))
}

/// Returns a `--time-min` for a job that will have `next`, where the scheduler only plans with it.
pub fn soft_limit(facts: &Facts<'_>, needs: &Needs, next: &Request) -> Option<NewOption> {
    let is_shown = matches!(needs.time.objection(), None | Some(Doubt::VariedTimes));
    let is_wanted = facts.inventory.site.has_soft_limits && facts.policy.is_on(RuleId::ExcessTime);
    if !is_wanted || !is_shown || facts.is_session || facts.ties().any(|tie| tie.resource == Resource::Time) {
        return None;
    }
    let usual = round_up(needs.usual_time?.max(Seconds(1.0)));
    let planned_with = next.time_min.or(next.time_limit)?;
    (usual < planned_with * facts.get(&BELOW)).then_some(NewOption::TimeMin(usual))
}
