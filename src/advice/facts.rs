//! One run's figures, in the forms that evidence, the request and the rules all need.

use once_cell::unsync::OnceCell;

use super::gpu_catalog::{self, GpuType};
use super::layout::{Layout, is_whole_node};
use super::policy::Policy;
use super::threshold::Threshold;
use crate::model::{
    Bytes, CpuTotal, GpuSharing, GpuUsage, GpuUse, Inventory, JobNode, JobProgram, MemoryTotal, Request,
    Resource, Run, Seconds, Stage, Tie, TieKind,
};
use crate::slurm::limits::Limits;

/// A log without times is judged from this many samples on.
const FEWEST_SAMPLES: f64 = 10.0;

pub struct Facts<'a> {
    pub job: &'a Run,
    pub inventory: &'a Inventory,
    pub policy: &'a Policy,
    pub limits: Limits,
    pub layout: Option<Layout>,
    pub cpu: Option<CpuTotal>,
    pub memory: Option<MemoryTotal>,
    /// These GPUs worked, and their figures are the job's alone.
    pub used_gpus: Vec<(&'a JobNode, &'a GpuUsage)>,
    /// The run is too short to be judged. A short run that is one of many is not.
    pub is_too_short: bool,
    /// `gpu_effort` keeps its answer here, since every GPU asks the same of all the others.
    pub are_gpus_alike: OnceCell<bool>,
    pub is_session: bool,
    /// The job is still running, although it may be judged as if it had ended.
    pub is_live: bool,
    /// The request is for a part of the script that starts no program with a heap, or none that uses a GPU.
    pub leaves_out_heaps: bool,
    pub leaves_out_gpus: bool,
    programs: OnceCell<Vec<JobProgram>>,
}

/// The samples of a log without times count as a second each, but say nothing of how long the run was.
fn has_no_clock(job: &Run) -> bool {
    job.elapsed == Seconds::ZERO && job.is_only_a_gpu_log()
}

pub fn is_short(job: &Run, policy: &Policy) -> bool {
    if has_no_clock(job) { job.run_length().0 < FEWEST_SAMPLES } else { job.elapsed < policy.min_runtime }
}

impl<'a> Facts<'a> {
    pub fn of(job: &'a Run, inventory: &'a Inventory, policy: &'a Policy) -> Self {
        let limits = Limits::of(job, inventory);
        let is_used =
            |gpu: &GpuUsage| gpu.sharing == GpuSharing::Exclusive && gpu.use_seen() == Some(GpuUse::Worked);
        Self {
            job,
            inventory,
            policy,
            layout: Layout::of(job, &limits),
            limits,
            cpu: job.cpu().value().copied(),
            memory: job.memory().value().copied(),
            used_gpus: job.gpus().filter(|(_, gpu)| is_used(gpu)).collect(),
            is_too_short: is_short(job, policy),
            are_gpus_alike: OnceCell::new(),
            is_session: job.is_session(),
            is_live: !job.state.has_ended(),
            leaves_out_heaps: false,
            leaves_out_gpus: false,
            programs: OnceCell::new(),
        }
    }

    pub fn get(&self, threshold: &Threshold) -> f64 {
        self.policy.get(threshold)
    }

    pub fn request(&self) -> Option<&'a Request> {
        self.job.request()
    }

    /// Returns the lines that tie the request. Where Java was measured, its figures take the place of its line.
    pub fn ties(&self) -> impl Iterator<Item = &'a Tie> {
        let was_java_seen = || self.job.node_programs().any(|(.., program)| program.is_java());
        let binds = move |tie: &&Tie| match (tie.kind, tie.resource) {
            (TieKind::Size, _) if self.is_rewritten_by_dask(tie) => false,
            (TieKind::DefaultHeap, _) => !was_java_seen(),
            (TieKind::Size, Resource::Memory) if tie.text.starts_with("-Xm") => {
                !self.leaves_out_heaps || !was_java_seen()
            }
            (TieKind::Size | TieKind::PossibleSize, Resource::Gpus) => !self.leaves_out_gpus,
            _ => true,
        };
        self.job.script.iter().flat_map(|script| &script.ties).filter(binds)
    }

    /// Whether the tie is in the workers' own command, which dask writes anew from the settings that it is advised.
    /// Automatic sizing changes no command, so for a job that has yet to start it binds.
    fn is_rewritten_by_dask(&self, tie: &Tie) -> bool {
        let options = ["--memory-limit", "--nthreads", "--nworkers", "--nprocs"];
        tie.file.is_none()
            && options.iter().any(|option| tie.text.starts_with(option))
            && self.job.state.has_ended()
            && self.job.dask_workers().is_some()
    }

    pub fn programs(&self) -> &[JobProgram] {
        self.programs.get_or_init(|| self.job.programs())
    }

    pub fn stages(&self) -> Vec<Stage<'_>> {
        self.job.stages(self.programs())
    }

    pub fn has_whole_nodes(&self) -> bool {
        self.request().is_some_and(|request| is_whole_node(request, &self.limits))
    }

    pub fn has_default_memory(&self) -> bool {
        self.request().is_some_and(|request| request.default_memory)
    }

    /// Returns the mean utilisation of the used GPUs, if it is known for each.
    pub fn gpu_utilization(&self) -> Option<f64> {
        let was_cut_short =
            |(node, gpu): &(&JobNode, &GpuUsage)| gpu.interrupted.is_some() && !node.sampled_so_far(gpu);
        if self.used_gpus.is_empty() || self.used_gpus.iter().any(was_cut_short) {
            return None;
        }
        let sum: f64 = self.used_gpus.iter().map(|(_, gpu)| gpu.busy()).sum::<Option<f64>>()?;
        Some(sum / self.used_gpus.len() as f64)
    }

    pub fn has_no_clock(&self) -> bool {
        has_no_clock(self.job)
    }

    /// Looks a GPU up by its driver's name for it, or else by Slurm's.
    pub fn gpu_type(&self, gpu: &GpuUsage) -> Option<GpuType> {
        let look_up = |name: &str| gpu_catalog::look_up(name, self.policy);
        // The parts of some GPUs have the name of the whole.
        let by_driver = look_up(&gpu.identity.name).filter(|kind| kind.is_slice || !gpu.identity.is_slice);
        let by_slurm = || {
            look_up(self.job.allocation.gpu_kind.as_deref()?)
                .filter(|kind| kind.is_slice || !gpu.identity.is_slice)
        };
        by_driver.or_else(by_slurm)
    }

    pub fn gpus_per_node(&self) -> Option<u32> {
        Some(self.job.allocation.gpus?.div_ceil(self.job.node_count()))
    }

    /// Returns the share of the cores asked for that was busy. A core's second thread is not counted as idle.
    pub fn core_efficiency(&self) -> Option<f64> {
        let cpu = self.cpu.filter(|cpu| cpu.complete)?;
        Some(cpu.cores / f64::from(self.physical_cores()?))
    }

    pub fn physical_cores(&self) -> Option<u32> {
        let allocated = self.job.allocation.cpus?;
        let cores = allocated.div_ceil(self.limits.threads_per_core);
        // Without an inventory, twice the request is how hardware threads show.
        match self.request().and_then(|request| request.cpus) {
            Some(asked) if allocated <= asked.saturating_mul(2) && !self.has_whole_nodes() => {
                Some(asked.min(cores).max(1))
            }
            _ => Some(cores.max(1)),
        }
    }

    /// Returns how many of the CPUs that the job's options count make one core.
    pub fn cpus_per_core(&self) -> u32 {
        let chosen = self.request().and_then(|request| request.threads_per_core);
        chosen.unwrap_or(u32::MAX).clamp(1, self.limits.threads_per_core)
    }

    /// Returns the memory that the job had on the node where it had most.
    pub fn memory_allocated(&self) -> Option<Bytes> {
        self.job.nodes.iter().filter_map(|node| self.job.memory_on(node)).max()
    }

    /// Returns the most memory that the cluster would give the job on a node.
    pub fn most_memory(&self) -> Option<Bytes> {
        // Beyond the limit per core Slurm adds cores, for as long as the node has any.
        let by_cores =
            self.limits.memory_per_cpu.zip(self.limits.cpus_per_node).map(|(each, cpus)| each.times(cpus));
        self.limits.memory_per_node.into_iter().chain(by_cores).min()
    }
}
