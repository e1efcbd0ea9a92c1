//! One run as the rules see it: its figures, the guards that come before every rule, and the plan so far.

use super::layout::{Layout, is_whole_node};
use super::rule::Threshold;
use super::{Basis, Finding, Plan, Policy, RULES, Severity};
use crate::model::{
    Bytes, CpuTotal, GpuSharing, GpuUsage, Inventory, JobNode, JobState, MemoryTotal, NodeReport, Request,
    Run,
};
use crate::slurm::limits::Limits;

/// For ranking only: what a GPU and a GiB are worth, in cores.
pub const CORES_PER_GPU: f64 = 32.0;
pub const CORES_PER_GIB: f64 = 0.25;

pub struct Case<'a> {
    pub job: &'a Run,
    pub inventory: &'a Inventory,
    pub policy: &'a Policy,
    pub limits: Limits,
    pub layout: Option<Layout>,
    pub cpu: Option<CpuTotal>,
    pub memory: Option<MemoryTotal>,
    pub basis: Basis,
    /// The GPUs that were used, and whose figures are the job's alone.
    pub used_gpus: Vec<(&'a JobNode, &'a GpuUsage)>,
    pub plan: Plan,
    fired: Vec<&'static str>,
}

impl<'a> Case<'a> {
    /// Many short runs of one array are evidence, as one is not: `one_of_many` lifts that guard.
    pub fn new(job: &'a Run, inventory: &'a Inventory, policy: &'a Policy, one_of_many: bool) -> Self {
        let limits = Limits::of(job, inventory);
        let cpu = job.cpu().value().copied();
        let memory = job.memory().value().copied();
        // A job known from accounting alone is judged on that; one whose sampling failed is not judged.
        let has_no_gaps =
            job.nodes.iter().all(|node| node.is_complete() || node.report == NodeReport::Unsampled);
        let has_figures = cpu.is_some_and(|cpu| cpu.complete) && memory.is_some_and(|memory| memory.complete);
        let hit_a_limit = job.hit_a_limit();
        let basis = if job.elapsed < policy.min_runtime && !one_of_many && !hit_a_limit {
            Basis::TooShort
        } else if job.state != JobState::Completed || hit_a_limit {
            Basis::Unfinished
        } else if has_figures && job.request().is_some() && has_no_gaps {
            Basis::Whole
        } else {
            Basis::PartlyMeasured
        };
        let used_gpus = job
            .gpus()
            .filter(|(_, gpu)| gpu.sharing == GpuSharing::Exclusive && gpu.was_used() == Some(true))
            .collect();
        let layout = Layout::of(job, &limits);
        Self {
            job,
            inventory,
            policy,
            limits,
            layout,
            cpu,
            memory,
            basis,
            used_gpus,
            plan: Plan::default(),
            fired: Vec::new(),
        }
    }

    /// Runs the rules. Returns the findings, problems first and then by cost.
    pub fn judge(&mut self) -> Vec<Finding> {
        let is_short = self.job.elapsed < self.policy.min_runtime;
        let mut found = Vec::new();
        for rule in RULES.iter().filter(|rule| self.job.has_run() && self.policy.is_on(rule.name)) {
            let is_heard =
                self.basis == Basis::Whole || !is_short || matches!(rule.name, "out-of-memory" | "timeout");
            if !is_heard || rule.yields_to.iter().any(|other| self.fired(other)) {
                continue;
            }
            let Some(verdict) = (rule.check)(self) else { continue };
            self.fired.push(rule.name);
            self.plan = self.plan.or(verdict.change);
            let finding = self.policy.finding(rule.name, verdict.severity, verdict.message);
            found.push((verdict.severity == Severity::Problem, verdict.cost, finding));
        }
        found.sort_by(|a, b| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
        found.into_iter().map(|(.., finding)| finding).collect()
    }

    pub fn fired(&self, rule: &str) -> bool {
        self.fired.contains(&rule)
    }

    pub fn get(&self, threshold: &Threshold) -> f64 {
        self.policy.get(threshold)
    }

    pub fn request(&self) -> Option<&'a Request> {
        self.job.request()
    }

    pub fn can_cut(&self) -> bool {
        self.basis == Basis::Whole
    }

    pub fn has_whole_nodes(&self) -> bool {
        self.request().is_some_and(|request| is_whole_node(request, &self.limits))
    }

    pub fn is_worthwhile_cut(&self, from: f64, to: f64) -> bool {
        to <= from * (1.0 - self.policy.min_change) + 1e-9
    }

    pub fn waste_if(&self, share: f64, threshold: &Threshold) -> Severity {
        if share < self.get(threshold) { Severity::Waste } else { Severity::Tip }
    }

    /// The mean utilisation of the used GPUs, if it is known for each.
    pub fn gpu_utilization(&self) -> Option<f64> {
        let busy = |(_, gpu): &(_, &GpuUsage)| gpu.busy().filter(|_| gpu.interrupted.is_none());
        let sum: f64 = self.used_gpus.iter().map(busy).sum::<Option<f64>>()?;
        (!self.used_gpus.is_empty()).then(|| sum / self.used_gpus.len() as f64)
    }

    pub fn cost_of_cores(&self, cores: f64) -> f64 {
        cores * self.job.elapsed.hours()
    }

    pub fn cost_of_gpus(&self, gpus: f64) -> f64 {
        self.cost_of_cores(gpus * CORES_PER_GPU)
    }

    /// Of the idle share of the used GPUs.
    pub fn cost_of_idle_gpus(&self, idle_share: f64) -> f64 {
        self.cost_of_gpus(self.used_gpus.len() as f64 * idle_share)
    }

    pub fn cost_of_memory(&self, per_node: Bytes) -> f64 {
        self.cost_of_cores(
            per_node.as_f64() / Bytes::gib(1).as_f64() * CORES_PER_GIB * f64::from(self.job.node_count()),
        )
    }

    /// Of a run that was lost altogether.
    pub fn cost_of_run(&self) -> f64 {
        self.cost_of_cores(self.job.allocation.cpus.unwrap_or(1).into())
            + self.cost_of_gpus(self.job.allocation.gpus.unwrap_or(0).into())
    }
}

impl Policy {
    pub(super) fn finding(&self, rule: &str, severity: Severity, message: String) -> Finding {
        let message = self.note(rule).map(|note| format!("{message} {note}")).unwrap_or(message);
        Finding { rule: rule.into(), severity, message }
    }
}
