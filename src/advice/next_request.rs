//! Spells a plan out as options, in the user's own spelling, so that they are consistent as a whole.

use super::rules::excess_memory;
use super::{Advice, Case, Finding};
use crate::model::{Bytes, GpuScope, MemoryRequest, Seconds, StepId};

/// What should change. `None` leaves a thing as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    /// In the scope of the user's own option.
    pub gpus: Option<u32>,
    pub cpus_per_task: Option<u32>,
    /// What each node needs, before rounding.
    pub memory: Option<Bytes>,
    pub time: Option<Seconds>,
}

impl Plan {
    pub fn or(self, other: Self) -> Self {
        Self {
            gpus: self.gpus.or(other.gpus),
            cpus_per_task: self.cpus_per_task.or(other.cpus_per_task),
            memory: self.memory.or(other.memory),
            time: self.time.or(other.time),
        }
    }
}

pub fn round_time(time: Seconds) -> Seconds {
    time.round_up_to(Seconds::minutes(if time <= Seconds::minutes(60.0) { 5.0 } else { 15.0 }))
}

fn round_memory(memory: Bytes) -> Bytes {
    let rounded = memory.max(Bytes(1)).round_up_to(Bytes::mib(100));
    if rounded < Bytes::gib(2) { rounded } else { memory.round_up_to(Bytes::gib(1)) }
}

fn size_option(name: &str, size: Bytes) -> String {
    match size.whole_mib() {
        mib if mib.is_multiple_of(1024) => format!("{name}={}G", mib / 1024),
        mib => format!("{name}={mib}M"),
    }
}

/// A memory option: its name, its value, and how many of that a node gets.
pub struct MemoryOption {
    name: &'static str,
    each: Bytes,
    units: u32,
}

impl MemoryOption {
    pub fn per_node(&self) -> Bytes {
        self.each.times(self.units)
    }
}

impl Case<'_> {
    pub(super) fn total_gpus(&self, plan: &Plan) -> Option<u32> {
        let planned =
            plan.gpus.and_then(|count| self.layout?.gpus_for(self.request()?.gpus.as_ref()?.scope, count));
        planned.or(self.job.allocation.gpus)
    }

    /// The `--cpus-per-gpu` that gives each task its cores, if that is how the user asks for them.
    fn cpus_per_gpu(&self, plan: &Plan) -> Option<u32> {
        let layout = self.layout?;
        self.request()?.cpus_per_gpu?;
        let gpus = self.total_gpus(plan).filter(|&gpus| gpus > 0)?;
        Some((plan.cpus_per_task.unwrap_or(layout.cpus_per_task) * layout.tasks()).div_ceil(gpus))
    }

    fn cpus_per_node(&self, plan: &Plan) -> Option<u32> {
        let Some(layout) = self.layout else {
            return self.job.allocation.cpus.map(|cpus| cpus / self.job.node_count());
        };
        Some(match (self.cpus_per_gpu(plan), plan.cpus_per_task) {
            (Some(each), _) => each * self.total_gpus(plan)? / layout.nodes,
            (None, Some(cpus)) => cpus.next_multiple_of(self.limits.threads_per_core) * layout.tasks_per_node,
            (None, None) => layout.cpus_per_node,
        })
    }

    /// The option that gives each node at least `need` under `plan`, or as much as the cluster allows.
    pub(super) fn memory_option(&self, plan: &Plan, need: Bytes, rounds: bool) -> Option<MemoryOption> {
        let request = self.request()?;
        let has_several_tasks = self.layout.is_some_and(|layout| layout.tasks_per_node > 1);
        let (name, units) = match request.memory {
            Some(MemoryRequest::PerGpu(_)) => {
                ("--mem-per-gpu", self.total_gpus(plan)? / self.job.node_count())
            }
            // With --mem each step would take all of it, and steps that ran side by side would queue.
            Some(MemoryRequest::PerCpu(_))
                if !request.default_memory || has_several_tasks || self.layout.is_none() =>
            {
                ("--mem-per-cpu", self.cpus_per_node(plan)?)
            }
            _ => ("--mem", 1),
        };
        let each = need.max(self.limits.min_memory_per_node).split(units);
        let each = if rounds { round_memory(each) } else { each.round_up_to(Bytes::mib(1)) };
        // Beyond the limit per core Slurm adds cores, for as long as the node has any.
        let by_cores =
            self.limits.memory_per_cpu.zip(self.limits.cpus_per_node).map(|(each, cpus)| each.times(cpus));
        let ceiling = self.limits.memory_per_node.into_iter().chain(by_cores).min();
        let ceiling = ceiling.map(|ceiling| Bytes::mib((ceiling.0 >> 20) / u64::from(units.max(1))));
        (units > 0).then(|| MemoryOption {
            name,
            each: ceiling.map_or(each, |ceiling| each.min(ceiling)),
            units,
        })
    }

    /// With memory per core, a step narrower than the job gets only its own cores' part, so each task's part
    /// must hold the largest of them. This is what a node then needs.
    pub(super) fn memory_for_narrow_steps(&self) -> Bytes {
        let is_per_cpu =
            matches!(self.request().and_then(|request| request.memory), Some(MemoryRequest::PerCpu(_)));
        let Some(layout) = self.layout.filter(|layout| is_per_cpu && layout.tasks_per_node > 1) else {
            return Bytes::ZERO;
        };
        let processes =
            self.job.sampled_nodes().filter_map(|(_, usage)| Some(usage.memory.value()?.largest_process));
        let largest_process = processes.max().unwrap_or_default();
        let largest = match self
            .job
            .accounting()
            .filter(|rows| rows.steps.len() as u32 == rows.step_count && rows.step_count > 0)
        {
            Some(rows) => {
                let narrow = rows
                    .steps
                    .iter()
                    .filter(|step| step.step < StepId::INTERACTIVE && step.tasks != Some(layout.tasks()));
                narrow.map(|step| step.largest_task.unwrap_or_default().max(largest_process)).max()
            }
            None => self.job.sampled_nodes().any(|(_, usage)| usage.steps > 1).then_some(largest_process),
        };
        let peak = self.memory.map_or(Bytes::ZERO, |memory| memory.peak);
        largest.unwrap_or_default().min(peak).times(layout.tasks_per_node)
    }

    /// Where memory follows cores or GPUs, changing those must not take away memory that the job needs.
    fn memory_kept(&self, plan: &Plan) -> Option<MemoryOption> {
        let request = self.request()?;
        let now = self.memory_allocated()?;
        if plan.cpus_per_task.is_none() && plan.gpus.is_none() {
            return None;
        }
        let next = match request.memory {
            Some(MemoryRequest::PerCpu(each)) => Some(each.times(self.cpus_per_node(plan)?)),
            Some(MemoryRequest::PerGpu(each)) => {
                Some(each.times(self.total_gpus(plan)? / self.job.node_count()))
            }
            Some(MemoryRequest::PerNode(all)) => Some(all),
            Some(MemoryRequest::WholeNode) if !request.default_memory => return None,
            // A default that we cannot work out.
            _ => None,
        };
        let keep = if request.default_memory { excess_memory::memory_to_keep(self)? } else { now };
        let fits = |next: Bytes| next <= now || self.limits.memory_per_node.is_none_or(|limit| next <= limit);
        if next.is_some_and(|next| next >= keep && fits(next) && (next <= now || request.default_memory)) {
            return None;
        }
        self.memory_option(plan, keep, keep < now)
    }

    /// On the fullest node.
    pub(super) fn memory_allocated(&self) -> Option<Bytes> {
        self.job.nodes.iter().filter_map(|node| self.job.memory_on(node)).max()
    }

    fn options(&self, plan: &Plan) -> Vec<String> {
        let Some(request) = self.request() else { return Vec::new() };
        let mut options = Vec::new();
        if let (Some(count), Some(gpus)) = (plan.gpus, &request.gpus) {
            let value = gpus
                .kind
                .as_ref()
                .filter(|_| count > 0)
                .map_or_else(|| count.to_string(), |kind| format!("{kind}:{count}"));
            options.push(if gpus.scope == GpuScope::Gres {
                let all: Vec<_> =
                    [format!("gpu:{value}")].into_iter().chain(request.other_gres.iter().cloned()).collect();
                format!("--gres={}", all.join(","))
            } else {
                format!("{}={value}", gpus.scope.option())
            });
        }
        if let Some(layout) = self.layout {
            let kept_cpus = (layout.cpus_follow_gpus && plan.gpus.is_some()).then_some(layout.cpus_per_task);
            match (self.cpus_per_gpu(plan), plan.cpus_per_task.or(kept_cpus)) {
                (Some(each), Some(_)) if Some(each) != request.cpus_per_gpu => {
                    options.push(format!("--cpus-per-gpu={each}"))
                }
                (None, Some(cpus)) => options.push(format!("--cpus-per-task={cpus}")),
                _ => {}
            }
        }
        let memory =
            plan.memory.map_or_else(|| self.memory_kept(plan), |need| self.memory_option(plan, need, true));
        options.extend(memory.map(|memory| size_option(memory.name, memory.each)));
        // Smaller tasks could be packed onto fewer nodes, each with one node's memory and GPUs.
        if let Some(layout) =
            self.layout.filter(|layout| layout.nodes > 1 && request.tasks_per_node.is_none())
            && (plan.cpus_per_task.is_some() || plan.memory.is_some())
        {
            options.push(format!("--ntasks-per-node={}", layout.tasks_per_node));
        }
        options.extend(plan.time.map(|time| format!("--time={}", time.slurm_form())));
        options
    }
}

pub fn advice(case: &Case<'_>, plan: &Plan, findings: Vec<Finding>) -> Advice {
    let job = case.job;
    let hours = case.job.elapsed.hours();
    let freed = |before: Option<u32>, after: Option<u32>| {
        before.zip(after).map_or(0.0, |(a, b)| f64::from(a.saturating_sub(b)) * hours)
    };
    let cpus =
        case.cpus_per_node(plan).filter(|_| plan.cpus_per_task.is_some()).map(|cpus| cpus * job.node_count());
    Advice {
        portal_url: None,
        basis: case.basis,
        findings,
        next_request: case.options(plan),
        freed_gpu_hours: freed(job.allocation.gpus, case.total_gpus(plan)),
        freed_core_hours: freed(job.allocation.cpus, cpus),
    }
}
