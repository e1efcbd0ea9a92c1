//! How few cores would have done. The rules about idle cores share it.

use super::rules::{excess_cpus, excess_memory};
use super::{Case, Plan};
use crate::model::{CpuUsage, GpuSharing, GpuUsage, JobNode, Seconds, StepId};

/// A sample this little above a whole number of cores is measuring noise.
const NOISE: f64 = 1.04;
/// A step that did this share of the work, with no task this far above the mean, shows that the tasks are alike.
const MAIN_STEP: f64 = 0.9;
const EVEN_TASKS: f64 = 1.25;

/// The share of the run that it would take to do, on `cores`, all the work done while more were busy.
///
/// That overstates the slowdown, but unlike the true figure it stays the same once the cut is made,
/// so the next summary does not cut again.
fn slowdown(cpu: &CpuUsage, cores: f64, allocated: f64) -> f64 {
    let cost = |busy: f64| match busy / cores {
        ratio if ratio > NOISE => ratio,
        ratio => (ratio - 1.0).max(0.0),
    };
    let total: Seconds = cpu.levels.iter().map(|level| level.during).sum();
    let added: Seconds = cpu
        .levels
        .iter()
        .map(|level| level.during * cost(level.cpu_time.share_of(level.during).unwrap_or(0.0)))
        .sum();
    let in_bursts =
        cpu.threads.as_ref().map_or(0.0, |threads| threads.mean(|runnable| cost(runnable.min(allocated))));
    added.share_of(total).unwrap_or(f64::INFINITY).max(in_bursts)
}

impl Case<'_> {
    /// The share of the cores asked for that was busy. A core's second hardware thread is not counted as idle.
    pub(super) fn core_efficiency(&self) -> Option<f64> {
        let cpu = self.cpu.filter(|cpu| cpu.complete)?;
        Some(cpu.cores / f64::from(self.physical_cores()?))
    }

    pub(super) fn physical_cores(&self) -> Option<u32> {
        let allocated = self.job.allocation.cpus?;
        // Without an inventory, twice the request is how hardware threads show.
        let asked = self
            .request()
            .and_then(|request| request.cpus)
            .filter(|&asked| allocated <= asked * 2 && !self.has_whole_nodes());
        Some(asked.unwrap_or(allocated).min(allocated.div_ceil(self.limits.threads_per_core)).max(1))
    }

    /// Whether the job's cores sat idle for no reason that the guards excuse.
    pub(super) fn has_idle_cores(&self) -> bool {
        let gpus_are_fed = || {
            let is_fed = |(node, gpu): (&JobNode, &GpuUsage)| {
                let is_busy = gpu.sharing != GpuSharing::Unconfirmed
                    && gpu.busy().is_some_and(|busy| busy >= self.policy.busy_gpu);
                is_busy || (gpu.was_used() == Some(false) && node.watched(gpu))
            };
            self.job.gpus().count() as u32 >= self.job.allocation.gpus.unwrap_or(0).max(1)
                && self.job.gpus().all(is_fed)
        };
        self.can_cut()
            && !self.limits.whole_nodes
            && self.physical_cores().is_some_and(|cores| cores > self.job.node_count())
            && self.core_efficiency().is_some_and(|efficiency| efficiency < self.get(&excess_cpus::BELOW))
            && (!self.job.has_gpus() || gpus_are_fed())
    }

    /// The fewest cores on any node at which the run is slower by less than `tolerance`. `None` without samples.
    pub(super) fn cores_needed(&self, tolerance: f64) -> Option<u32> {
        let needed = self.job.sampled_nodes().map(|(node, usage)| {
            let cpu = usage.cpu.value().filter(|cpu| !cpu.levels.is_empty())?;
            let allocated = node.cpus?;
            Some(
                (1..allocated)
                    .find(|&cores| slowdown(cpu, cores.into(), allocated.into()) < tolerance)
                    .unwrap_or(allocated),
            )
        });
        needed.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// A smaller `--cpus-per-task` that is safe, if there is one.
    pub(super) fn fewer_cores(&self) -> Option<Plan> {
        let layout = self.layout.filter(|_| self.has_idle_cores() && !self.has_whole_nodes())?;
        let keeps_gpus = self.job.has_gpus() && self.plan.gpus != Some(0);
        let per_task = |tolerance| {
            // Unless the tasks are known to be alike, any one of them may have needed all that the node did.
            let cores = self.cores_needed(tolerance)?.div_ceil(if self.tasks_are_alike() {
                layout.tasks_per_node
            } else {
                1
            });
            let for_memory = self.limits.memory_per_cpu.and_then(|limit| {
                Some(
                    excess_memory::memory_to_keep(self)?
                        .0
                        .div_ceil(limit.0 * u64::from(layout.tasks_per_node)) as u32,
                )
            });
            let floor = self.limits.min_cpus.div_ceil(layout.tasks()).max(for_memory.unwrap_or(0));
            Some(((cores + u32::from(keeps_gpus)) * self.limits.threads_per_core).max(floor))
        };
        // Deciding at half the tolerance keeps noise from bringing a further cut next time.
        let tolerance = self.get(&excess_cpus::SLOWDOWN);
        let is_worthwhile =
            self.is_worthwhile_cut(layout.cpus_per_task.into(), per_task(tolerance / 2.0)?.into());
        is_worthwhile.then(|| Plan { cpus_per_task: per_task(tolerance), ..Plan::default() })
    }

    /// Whether idle cores are worth a word although no smaller request can be promised.
    pub(super) fn could_try_fewer_cores(&self) -> bool {
        let Some(cores) = self.physical_cores() else { return false };
        let spare = u32::from(self.job.has_gpus()) * self.layout.map_or(1, |layout| layout.tasks_per_node);
        let sampled = self.cores_needed(self.get(&excess_cpus::SLOWDOWN) / 2.0);
        let is_promised_elsewhere = sampled.is_some()
            && self.layout.is_some_and(|layout| layout.tasks_per_node == 1)
            && !self.has_whole_nodes();
        let needed = (sampled.unwrap_or(1) + spare).saturating_mul(self.job.node_count());
        !is_promised_elsewhere && self.has_idle_cores() && self.is_worthwhile_cut(cores.into(), needed.into())
    }

    fn tasks_are_alike(&self) -> bool {
        let (Some(rows), Some(layout)) = (self.job.accounting(), self.layout) else { return false };
        rows.steps
            .iter()
            .filter(|step| step.step < StepId::INTERACTIVE && step.tasks == Some(layout.tasks()))
            .any(|step| {
                let (Some(time), Some(busiest), Some(all)) = (step.cpu_time, step.busiest_task_cpu, self.cpu)
                else {
                    return false;
                };
                time >= all.time * MAIN_STEP && busiest <= time / f64::from(layout.tasks()) * EVEN_TASKS
            })
    }

    pub(super) fn cost_of_idle_cores(&self) -> f64 {
        self.cost_of_cores(
            f64::from(self.physical_cores().unwrap_or(0)) - self.cpu.map_or(0.0, |cpu| cpu.cores),
        )
    }
}
