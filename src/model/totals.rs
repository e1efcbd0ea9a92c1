//! A job's figures over all its nodes, from the best source there is.

use super::{
    Accounting, Bytes, Certainty, GpuUsage, GpuVendor, IoUsage, JobNode, JobState, Measured, MemoryUsage,
    NodeReport, NodeUsage, Reason, Request, Run, Seconds, Source, UnixTime,
};

/// Accounting that shows the cores busier than this is wrong, or the job was not confined to them.
const IMPOSSIBLE: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CpuTotal {
    pub time: Seconds,
    pub source: Source,
    /// Whether every node is counted, for the whole run.
    pub complete: bool,
    /// Mean busy cores, over the nodes and time that were measured.
    pub cores: f64,
    /// The share of the allocated cores that is, where those are known.
    pub efficiency: Option<f64>,
    /// The sum of each node's peak.
    pub peak_cores: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MemoryTotal {
    /// The fullest node's peak, and what the job had there.
    pub peak: Bytes,
    pub allocated: Option<Bytes>,
    /// The sum of each node's peak.
    pub all_nodes: Bytes,
    pub certainty: Certainty,
    pub source: Source,
    pub complete: bool,
    pub cache: Option<Bytes>,
}

impl CpuTotal {
    pub fn is_suspect(&self) -> bool {
        self.source == Source::Accounting && !self.complete
    }
}

impl MemoryTotal {
    /// False if accounting gave one task's peak but not how many tasks there were.
    pub fn is_known(&self) -> bool {
        self.source != Source::Accounting || self.certainty != Certainty::AtLeast
    }

    pub fn share(&self) -> Option<f64> {
        self.peak.share_of(self.allocated?)
    }
}

impl Run {
    pub fn request(&self) -> Option<&Request> {
        self.request.value()
    }

    pub fn time_limit(&self) -> Option<Seconds> {
        self.request()?.time_limit
    }

    pub fn accounting(&self) -> Option<&Accounting> {
        self.accounting.as_ref()?.value()
    }

    pub fn node_count(&self) -> u32 {
        self.nodes.len().max(1) as u32
    }

    pub fn sampled_nodes(&self) -> impl Iterator<Item = (&JobNode, &NodeUsage)> + Clone {
        self.nodes.iter().filter_map(|node| Some((node, node.usage()?)))
    }

    pub fn gpus(&self) -> impl Iterator<Item = (&JobNode, &GpuUsage)> {
        self.sampled_nodes()
            .flat_map(|(node, usage)| usage.gpus.value().into_iter().flatten().map(move |gpu| (node, gpu)))
    }

    /// "GPU 0", counting the job's own GPUs as its programs do; with the node's name if the job has several.
    pub fn gpu_name(&self, node: &JobNode, gpu: &GpuUsage) -> String {
        let on_node = node.usage().and_then(|usage| usage.gpus.value()).into_iter().flatten();
        let number = on_node.take_while(|other| !std::ptr::eq(*other, gpu)).count();
        if self.nodes.len() > 1 { format!("GPU {number} on {}", node.name) } else { format!("GPU {number}") }
    }

    /// The time that the nodes' series cover together. Slurm's own figure is in whole seconds and counts the prolog.
    pub fn run_length(&self) -> Seconds {
        let is_whole = self.nodes.iter().any(|node| node.usage().is_some_and(|usage| usage.complete));
        let ends = self.sampled_nodes().map(|(node, usage)| self.start_of(node) + usage.watched);
        ends.fold(if is_whole { Seconds::ZERO } else { self.elapsed }, Seconds::max)
    }

    pub fn suspended(&self) -> Seconds {
        self.sampled_nodes().map(|(_, usage)| usage.suspended).fold(Seconds::ZERO, Seconds::max)
    }

    pub fn ended_at(&self) -> UnixTime {
        UnixTime(self.started_at.0 + self.elapsed.0 + self.suspended().0)
    }

    /// When the node's series begin. Without `PrologFlags=Contain` that is at its first step.
    pub fn start_of(&self, node: &JobNode) -> Seconds {
        // A second or two is only the launch, or the clocks.
        // A node whose clock is ahead cannot have begun later than the length of its figures allows.
        let late = node.usage().map_or(Seconds::ZERO, |usage| {
            usage.started_at.since(self.started_at).min(self.elapsed - usage.watched)
        });
        if late > Seconds(3.0) { late } else { Seconds::ZERO }
    }

    /// A node's mean, over the whole run or as much of it as was sampled.
    pub fn busy_cores(&self, usage: &NodeUsage) -> Option<f64> {
        // Slurm's elapsed time is in whole seconds, so it wins only by more than that.
        let span = if usage.complete && self.elapsed > usage.watched + Seconds(1.5) {
            self.elapsed
        } else {
            usage.watched
        };
        usage.cpu.value()?.time.share_of(span)
    }

    pub fn memory_on(&self, node: &JobNode) -> Option<Bytes> {
        let average = || Some(self.allocation.memory?.split(self.node_count()));
        node.usage().and_then(|usage| usage.memory_allocated).or_else(average)
    }

    /// Returns the memory figures of each node that has them.
    pub fn node_memories(&self) -> impl Iterator<Item = &MemoryUsage> {
        self.sampled_nodes().filter_map(|(_, usage)| usage.memory.value())
    }

    pub fn oom_kills(&self) -> u32 {
        let kills = self.sampled_nodes().filter_map(|(_, usage)| Some(usage.memory.value()?.oom_kills));
        kills.fold(0, u32::saturating_add)
    }

    pub fn ran_out_of_memory(&self) -> bool {
        self.state == JobState::OutOfMemory
            || self.oom_kills() > 0
            || self.accounting().is_some_and(|rows| rows.out_of_memory)
    }

    pub fn has_gpus(&self) -> bool {
        self.allocation.gpus.is_some_and(|gpus| gpus > 0)
            || self.allocation.shares_gpu
            || self.gpus().next().is_some()
    }

    /// The nodes that have a figure, and whether they and the idle nodes make up the whole run.
    fn collect<'a, T: 'a>(
        &'a self,
        figure: fn(&NodeUsage) -> &Measured<T>,
    ) -> (Vec<(&'a JobNode, &'a NodeUsage, &'a T)>, bool) {
        let found: Vec<_> = self
            .sampled_nodes()
            .filter_map(|(node, usage)| Some((node, usage, figure(usage).value()?)))
            .collect();
        let complete =
            found.len() == self.sampled_nodes().count() && self.nodes.iter().all(JobNode::is_complete);
        (found, complete && !self.nodes.is_empty())
    }

    /// Why no node has a figure.
    fn why_missing<'a, T: 'a>(&'a self, figure: fn(&NodeUsage) -> &Measured<T>) -> Option<Reason> {
        self.nodes.iter().find_map(|node| match &node.report {
            NodeReport::Sampled(usage) => figure(usage).reason().cloned(),
            NodeReport::NoStep => None,
            NodeReport::Unsampled => Some(Reason::NotSampled),
            NodeReport::Missing(reason) => Some(reason.clone()),
        })
    }

    fn missing<T, U>(&self, figure: fn(&NodeUsage) -> &Measured<T>) -> Measured<U> {
        Measured::missing(self.why_missing(figure).unwrap_or(Reason::NoStep))
    }

    /// Returns the CPU time, which is known even where the run's length, and so its busy cores, is not.
    pub fn cpu_time(&self) -> Option<Seconds> {
        let accounted = || self.accounting().filter(|rows| rows.settled)?.cpu_time;
        self.cpu().value().map(|cpu| cpu.time).or_else(accounted)
    }

    pub fn cpu(&self) -> Measured<CpuTotal> {
        if self.lacks_elapsed {
            return Measured::missing(Reason::NotSampled);
        }
        let (found, complete) = self.collect(|usage| &usage.cpu);
        let accounted = self.accounting().filter(|rows| rows.settled).and_then(|rows| rows.cpu_time);
        if let Some(time) = accounted
            && (!complete || found.is_empty())
        {
            let cores = time.share_of(self.elapsed).unwrap_or(0.0);
            let efficiency =
                self.allocation.cpus.filter(|&cpus| cpus > 0).map(|cpus| cores / f64::from(cpus));
            let source = Source::Accounting;
            let complete = !efficiency.is_some_and(|share| share > IMPOSSIBLE);
            return Measured::Value(CpuTotal { time, source, complete, cores, efficiency, peak_cores: None });
        }
        let Some(source) = found.iter().map(|(_, _, cpu)| cpu.source).max() else {
            return self.missing(|usage| &usage.cpu);
        };
        let cores = found.iter().filter_map(|(_, usage, _)| self.busy_cores(usage)).sum();
        let idle = self.nodes.iter().filter(|node| node.report == NodeReport::NoStep);
        let counted = found.iter().map(|&(node, ..)| node).chain(idle).map(|node| node.cpus.map(f64::from));
        let allocated = if complete { self.allocation.cpus.map(f64::from) } else { counted.sum() };
        Measured::Value(CpuTotal {
            time: found.iter().map(|(_, _, cpu)| cpu.time).sum(),
            source,
            complete,
            cores,
            efficiency: allocated.filter(|&cpus| cpus > 0.0).map(|cpus| cores / cpus),
            peak_cores: found
                .iter()
                .map(|(_, _, cpu)| cpu.peak())
                .sum::<Option<f64>>()
                .map(|peak| peak.max(cores)),
        })
    }

    pub fn memory(&self) -> Measured<MemoryTotal> {
        let (found, complete) = self.collect(|usage| &usage.memory);
        let fullness = |&(node, _, memory): &(&JobNode, &NodeUsage, &MemoryUsage)| {
            self.memory_on(node)
                .and_then(|allocated| memory.peak.share_of(allocated))
                .unwrap_or(memory.peak.as_f64())
        };
        let Some(&(node, _, fullest)) = found.iter().max_by(|a, b| fullness(a).total_cmp(&fullness(b)))
        else {
            return self
                .accounted_memory()
                .map_or_else(|| self.missing(|usage| &usage.memory), Measured::Value);
        };
        let cache_filled_limit =
            found.iter().any(|&(node, _, memory)| memory.cache_filled(self.memory_on(node)));
        let may_be_higher =
            found.iter().any(|(_, _, memory)| memory.lacks_high_water_mark || memory.has_huge_pages());
        let source = found.iter().map(|(_, _, memory)| memory.source).fold(fullest.source, Ord::max);
        let exact = complete && source == Source::Cgroup && !cache_filled_limit && !may_be_higher;
        Measured::Value(MemoryTotal {
            peak: fullest.peak,
            allocated: self.memory_on(node),
            all_nodes: found.iter().map(|(_, _, memory)| memory.peak).sum(),
            certainty: if exact { Certainty::Exact } else { Certainty::AtLeast },
            source,
            complete,
            cache: found.iter().filter_map(|(_, _, memory)| memory.cache_peak).max(),
        })
    }

    fn accounted_memory(&self) -> Option<MemoryTotal> {
        let rows = self.accounting()?;
        let tasks_known = rows.steps.iter().all(|step| {
            step.memory().is_none()
                || step.all_tasks.is_some()
                || step.tasks.is_some()
                || step.step >= super::StepId::INTERACTIVE
        });
        // One core has room for only one task.
        let tasks_known = tasks_known || self.allocation.cpus == Some(1);
        Some(MemoryTotal {
            peak: rows.node_memory?,
            allocated: self.allocation.memory.map(|memory| memory.split(self.node_count())),
            all_nodes: rows.memory?,
            certainty: if tasks_known && !rows.lacks_steps { Certainty::Rough } else { Certainty::AtLeast },
            source: Source::Accounting,
            complete: rows.settled && tasks_known && !rows.lacks_steps,
            cache: None,
        })
    }

    /// Slurm's own peaks for each GPU, on average: utilisation and memory.
    pub fn accounted_gpu_peaks(&self) -> (Option<f64>, Option<Bytes>) {
        let (Some(rows), Some(gpus @ 1..)) = (self.accounting(), self.allocation.gpus) else {
            return (None, None);
        };
        // On AMD's GPUs Slurm records a count of occupied compute units in the place of the load.
        let is_a_load =
            self.allocation.gpu_kind.as_deref().and_then(GpuVendor::named_in) != Some(GpuVendor::Amd);
        let percent = rows.steps.iter().filter_map(|step| step.gpu_percent).max().filter(|_| is_a_load);
        let memory = rows.steps.iter().filter_map(|step| step.gpu_memory).max();
        (
            percent.map(|percent| (f64::from(percent) / 100.0 / f64::from(gpus)).min(1.0)),
            memory.map(|memory| memory.split(gpus)),
        )
    }

    pub fn io(&self) -> Option<IoUsage> {
        self.sampled_nodes().filter_map(|(_, usage)| usage.io).reduce(|a, b| IoUsage {
            read: a.read + b.read,
            written: a.written + b.written,
            stalled: a.stalled.zip(b.stalled).map(|(a, b)| a.max(b)),
        })
    }
}
