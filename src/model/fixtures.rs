//! Made-up runs for the unit tests and benchmarks.

#[allow(clippy::wildcard_imports, reason = "it builds every type of the model")]
use super::*;

/// A request, and the work that ran under it on each node.
#[derive(Clone, Debug)]
pub struct Spec {
    pub nodes: u32,
    pub tasks_per_node: u32,
    pub cpus_per_task: u32,
    pub memory: MemoryRequest,
    pub default_memory: bool,
    pub gpus_per_node: u32,
    pub time_limit: Seconds,
    pub state: JobState,
    /// Phases: how long each takes on enough cores, and how many it can keep busy.
    pub work: Vec<(Seconds, f64)>,
    pub peak: Bytes,
    /// The utilisation of the GPUs that are used.
    pub gpu_loads: Vec<f32>,
}

pub const HOUR: Seconds = Seconds(3600.0);

impl Spec {
    /// A well-sized job: an hour on 4 cores.
    pub fn new() -> Self {
        Self {
            nodes: 1,
            tasks_per_node: 1,
            cpus_per_task: 4,
            memory: MemoryRequest::PerNode(Bytes::gib(8)),
            default_memory: false,
            gpus_per_node: 0,
            time_limit: HOUR * 1.5,
            state: JobState::Completed,
            work: vec![(HOUR, 3.5)],
            peak: Bytes::gib(5),
            gpu_loads: Vec::new(),
        }
    }

    pub fn with_gpus(count: u32, loads: &[f32]) -> Self {
        Self { gpus_per_node: count, gpu_loads: loads.into(), work: vec![(HOUR, 2.5)], ..Self::new() }
    }

    pub fn cpus_per_node(&self) -> u32 {
        self.tasks_per_node * self.cpus_per_task
    }

    pub fn memory_per_node(&self) -> Bytes {
        match self.memory {
            MemoryRequest::PerNode(all) => all,
            MemoryRequest::PerCpu(each) => each.times(self.cpus_per_node()),
            MemoryRequest::PerGpu(each) => each.times(self.gpus_per_node),
            MemoryRequest::WholeNode => inventory().partitions[0].shapes[0].memory,
        }
    }

    fn phases(&self) -> impl Iterator<Item = (Seconds, f64)> {
        let cpus = f64::from(self.cpus_per_node());
        self.work.iter().map(move |&(length, cores)| (length * (cores / cpus).max(1.0), cores.min(cpus)))
    }

    pub fn elapsed(&self) -> Seconds {
        self.phases().map(|(length, _)| length).sum()
    }

    pub fn node_usage(&self) -> NodeUsage {
        let elapsed = self.elapsed();
        let mut levels = std::collections::BTreeMap::new();
        for (length, cores) in self.phases() {
            let level = levels.entry(cores.ceil() as u16).or_insert((Seconds::ZERO, Seconds::ZERO));
            *level = (level.0 + length, level.1 + length * cores);
        }
        NodeUsage {
            started_at: UnixTime(1.8e9),
            watched: elapsed,
            suspended: Seconds::ZERO,
            complete: true,
            missed_start: false,
            unread_messages: 0,
            task_failed: false,
            steps: 1,
            first_step: Seconds::ZERO,
            memory_allocated: Some(self.memory_per_node()),
            cpu: Measured::Value(CpuUsage {
                source: Source::Cgroup,
                time: self.phases().map(|(length, cores)| length * cores).sum(),
                peak_cores: self.phases().map(|(_, cores)| cores as f32).fold(0.0, f32::max),
                threads: Some(ThreadUsage {
                    runnable: self.phases().map(|(length, cores)| (cores.floor() as u16, length)).collect(),
                    blocked: Seconds::ZERO,
                    workers: Some(1),
                }),
                levels: levels
                    .into_iter()
                    .map(|(cores, (during, cpu_time))| CoreLevel { cores, during, cpu_time })
                    .collect(),
                series: series(self.phases()),
            }),
            memory: Measured::Value(MemoryUsage {
                peak_with_cache: Some(self.peak),
                cache_peak: Some(Bytes::ZERO),
                files: Some(FileNeed::default()),
                series: series([
                    (elapsed * 0.1, self.peak.as_f64() / 2.0),
                    (elapsed * 0.9, self.peak.as_f64()),
                ]),
                ..MemoryUsage::peak(Source::Cgroup, self.peak)
            }),
            io: None,
            gpus: Measured::Value(
                (0..self.gpus_per_node)
                    .map(|index| gpu(index, self.gpu_loads.get(index as usize).copied(), elapsed))
                    .collect(),
            ),
            sampled_steps: Vec::new(),
            programs: None,
        }
    }

    pub fn run(&self) -> Run {
        let usage = self.node_usage();
        let node = |number| JobNode {
            name: format!("gpu-a{number:02}"),
            cpus: Some(self.cpus_per_node()),
            report: NodeReport::Sampled(Box::new(usage.clone())),
        };
        let cpus = Some(self.nodes * self.cpus_per_node());
        let has_gpus = self.gpus_per_node > 0;
        Run {
            id: JobId::plain(81_422),
            submission: Submission {
                name: Some("train".into()),
                partition: Some("main".into()),
                ..Submission::default()
            },
            state: self.state,
            exit: None,
            started_at: usage.started_at,
            elapsed: self.elapsed(),
            request: Measured::Value(Request {
                time_limit: Some(self.time_limit),
                cpus,
                tasks: Some(self.nodes * self.tasks_per_node),
                cpus_per_task: Some(self.cpus_per_task),
                memory: Some(self.memory),
                default_memory: self.default_memory,
                gpus: has_gpus.then(|| GpuRequest {
                    scope: GpuScope::Gres,
                    kind: Some("a100".into()),
                    count: self.gpus_per_node,
                }),
                ..Request::default()
            }),
            allocation: Allocation {
                billing: None,
                cpus,
                memory: Some(self.memory_per_node().times(self.nodes)),
                gpus: Some(self.nodes * self.gpus_per_node),
                gpu_kind: has_gpus.then(|| "a100".into()),
                shares_gpu: false,
            },
            nodes: (7..7 + self.nodes).map(node).collect(),
            script: Some(ScriptFacts { body_hash: "5c819".into(), ..ScriptFacts::default() }),
            ..Run::blank()
        }
    }

    /// The run, with `change` made to what was measured on its last node.
    pub fn run_with(&self, change: impl FnOnce(&mut NodeUsage)) -> Run {
        let mut job = self.run();
        let mut usage = self.node_usage();
        change(&mut usage);
        job.nodes.last_mut().unwrap().report = NodeReport::Sampled(Box::new(usage));
        job
    }
}

pub fn known<T>(figure: &mut Measured<T>) -> &mut T {
    match figure {
        Measured::Value(value) => value,
        Measured::Missing(reason) => panic!("{reason}"),
    }
}

pub fn series(phases: impl IntoIterator<Item = (Seconds, f64)>) -> Series {
    let mut timeline = Timeline::of_means();
    let mut now = Seconds::ZERO;
    for (length, value) in phases {
        now += length;
        timeline.add(now, length, value);
    }
    timeline.series()
}

/// A program of one process that ran between two `hours` of the run.
pub fn program(name: &str, hours: std::ops::Range<f64>, cores: f64, memory_peak: Bytes) -> Program {
    let (from, to) = (HOUR * hours.start, HOUR * hours.end);
    let stint = Stint { from, to, paused: Seconds::ZERO, cpu_time: (to - from) * cores, memory_peak };
    Program {
        name: name.into(),
        stints: vec![stint],
        longest_life: to - from,
        processes: 1,
        ..Program::default()
    }
}

fn gpu(index: u32, load: Option<f32>, elapsed: Seconds) -> GpuUsage {
    let busy = load.unwrap_or(0.0);
    let memory = load.map_or(Bytes::ZERO, |_| Bytes::mib(31_950));
    let watts = 60.0 + busy * 284.0;
    GpuUsage {
        identity: GpuIdentity {
            uuid: format!("GPU-51a00000-0000-4000-8000-{index:012}"),
            name: "NVIDIA A100-SXM4-80GB".into(),
            index,
            vendor: Some(GpuVendor::Nvidia),
            memory_total: Some(Bytes::gib(80)),
            memory_usable: Some(Bytes::mib(81_051)),
            power_limit_w: Some(400.0),
            ..GpuIdentity::default()
        },
        utilization: Measured::Value(busy),
        sampled: elapsed,
        observed: elapsed,
        memory_peak: Measured::Value(memory),
        had_process: load.is_some(),
        power_w: Some(watts),
        energy_j: Some((f64::from(watts) * elapsed.0).round()),
        utilization_series: series([(elapsed, busy.into())]),
        memory_series: series([(elapsed, memory.as_f64())]),
        power_series: series([(elapsed, watts.into())]),
        ..GpuUsage::blank(GpuIdentity::default(), Reason::NotSampled)
    }
}

/// One partition of large GPU nodes.
pub fn inventory() -> Inventory {
    let shape = NodeShape {
        count: 8192,
        cpus: 128,
        threads_per_core: 1,
        memory: Bytes::mib(500_000),
        gpus: vec![("a100".into(), 8)],
        ..NodeShape::default()
    };
    let partition = Partition {
        name: "main".into(),
        open_to_all: true,
        max_time: Some(HOUR * 48.0),
        shapes: vec![shape],
        ..Partition::default()
    };
    Inventory {
        partitions: vec![partition],
        qos: Some(Vec::new()),
        associations: Some(Vec::new()),
        ..Inventory::default()
    }
}
