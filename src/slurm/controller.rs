//! The controller's record of a job, from the fields that the epilogue's shim reports.

use super::tres::Tres;
use super::{gres, hostlist};
use crate::model::{
    Allocation, Bytes, Exit, GpuRequest, GpuScope, JobId, JobState, MemoryRequest, Request, Seconds,
    Submission, UnixTime,
};

#[derive(Clone, Copy)]
pub struct JobRecord<'a>(&'a [(String, String)]);

/// The controller answers with every task of an array, or every component of a heterogeneous job.
pub fn records(fields: &[(String, String)]) -> impl Iterator<Item = JobRecord<'_>> {
    fields.chunk_by(|_, (key, _)| key != "JobIDRaw").map(JobRecord)
}

impl<'a> JobRecord<'a> {
    fn text(self, key: &str) -> Option<&'a str> {
        self.0.iter().find(|(name, value)| name == key && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    fn number<T: std::str::FromStr>(self, key: &str) -> Option<T> {
        self.text(key)?.parse().ok()
    }

    fn flag(self, key: &str) -> bool {
        self.text(key) == Some("1")
    }

    fn time(self, key: &str) -> Option<UnixTime> {
        self.number(key).filter(|&time| time > 0.0).map(UnixTime)
    }

    pub fn id(self) -> JobId {
        JobId {
            raw: self.number("JobIDRaw").unwrap_or(0),
            array: self.number("ArrayJobID").zip(self.number("ArrayTaskID")),
            het: self.number("HetJobID").zip(self.number("HetJobOffset")),
        }
    }

    pub fn state(self) -> Option<JobState> {
        JobState::parse(self.text("State")?)
    }

    pub fn exit(self) -> Option<Exit> {
        self.number("WaitStatus").map(Exit::from_wait_status)
    }

    /// The run's start and its length without suspensions. A requeued job's record has lost both.
    pub fn run_time(self) -> Option<(UnixTime, Seconds)> {
        self.state().filter(|state| state.has_ended())?;
        let start = self.time("Start")?;
        let end = self.time("End")?;
        let before = Seconds(self.number("SecsPreSuspend").unwrap_or(0.0));
        Some((
            start,
            self.time("SuspendTime").map_or(end.since(start), |resumed| before + end.since(resumed)),
        ))
    }

    pub fn nodes(self) -> Option<Vec<String>> {
        hostlist::expand(self.text("NodeList")?)
    }

    /// Unlike [`Self::nodes`], it stays whole while the job is completing.
    pub fn node_count(self) -> Option<u32> {
        Tres(self.text("AllocTRES")?).count("node")
    }

    /// The node with the output file. In a heterogeneous job only the first component's is real.
    pub fn batch_host(self) -> Option<&'a str> {
        self.text("BatchHost").filter(|_| self.is_batch())
    }

    pub fn is_batch(self) -> bool {
        self.flag("BatchFlag")
    }

    /// Where arguments follow the path, only a space within the working directory is taken as part of it.
    fn script(self) -> Option<&'a str> {
        let Some(line) = self.text("CommandLine") else { return self.text("Command") };
        let known = self.text("WorkDir").filter(|folder| line.starts_with(folder)).map_or(0, str::len);
        Some(line[known..].find(' ').map_or(line, |space| &line[..known + space]))
    }

    pub fn submission(self) -> Submission {
        let text = |key| self.text(key).map(str::to_owned);
        Submission {
            name: text("JobName"),
            cluster: text("Cluster"),
            account: text("Account"),
            partition: text("Partition"),
            qos: text("QOS"),
            script: self.script().map(str::to_owned),
            work_dir: text("WorkDir"),
            comment: text("Comment"),
            interactive: !self.is_batch(),
            ..Submission::default()
        }
    }

    pub fn allocation(self) -> Allocation {
        let mut allocation = Tres(self.text("AllocTRES").unwrap_or_default()).allocation();
        // TRES lists GPUs only if the site tracks them.
        let held = gres::parse(self.text("GresTotal").unwrap_or_default());
        let gpus: Vec<_> = held.iter().filter(|gres| gres.name == "gpu").collect();
        if allocation.cpus.is_some() && (!gpus.is_empty() || self.gpu_request().is_none()) {
            allocation.gpus = allocation
                .gpus
                .or(Some(gpus.iter().map(|gres| gres.count as u32).fold(0, u32::saturating_add)));
        }
        if let [only] = gpus.as_slice() {
            allocation.gpu_kind = allocation.gpu_kind.or(only.kind.map(str::to_owned));
        }
        let asked = gres::parse(self.text("TresPerNode").unwrap_or_default());
        allocation.shares_gpu |= held.iter().chain(&asked).any(|gres| matches!(gres.name, "shard" | "mps"));
        allocation
    }

    fn gpus_in(self, key: &str) -> Vec<gres::Gres<'a>> {
        gres::parse(self.text(key).unwrap_or_default())
            .into_iter()
            .filter(|gres| gres.name == "gpu" && gres.count > 0)
            .collect()
    }

    /// `Some(None)` if GPUs were asked for in more ways than one option can replace.
    #[allow(clippy::option_option)]
    fn gpu_request(self) -> Option<Option<GpuRequest>> {
        let scopes = [
            ("TresPerNode", GpuScope::Gres),
            ("TresPerJob", GpuScope::PerJob),
            ("TresPerTask", GpuScope::PerTask),
            ("TresPerSocket", GpuScope::PerSocket),
        ];
        let mut requests = scopes.into_iter().flat_map(|(key, scope)| {
            self.gpus_in(key).into_iter().map(move |gres| GpuRequest {
                scope,
                kind: gres.kind.map(str::to_owned),
                count: gres.count as u32,
            })
        });
        let first = requests.next()?;
        Some(requests.next().is_none().then_some(first))
    }

    pub fn request(self) -> Request {
        let per_gpu = |key| self.gpus_in(key).first().map(|gres| gres.count);
        let memory = match (per_gpu("MemPerTres"), self.number("MemPerCPU"), self.number("MemPerNode")) {
            (Some(mib), ..) => Some(MemoryRequest::PerGpu(Bytes::mib(mib))),
            (_, Some(0), _) | (_, _, Some(0)) => Some(MemoryRequest::WholeNode),
            (_, Some(mib), _) => Some(MemoryRequest::PerCpu(Bytes::mib(mib))),
            (_, _, per_node) => per_node.map(|mib| MemoryRequest::PerNode(Bytes::mib(mib))),
        };
        let tasks_per_node = self.number::<u32>("NTasksPerNode").filter(|&tasks| tasks > 0);
        let nodes = self.node_count().unwrap_or(1);
        // When no count was given, the controller reports one task a node.
        let tasks = match (self.number::<u32>("NTasks"), tasks_per_node) {
            (Some(tasks), Some(per_node)) if tasks == nodes => Some(nodes.saturating_mul(per_node)),
            (tasks, _) => tasks.filter(|&tasks| tasks > 0),
        };
        let other_gres = gres::parse(self.text("TresPerNode").unwrap_or_default())
            .into_iter()
            .filter(|gres| gres.name != "gpu");
        Request {
            time_limit: self.number("TimelimitMinutes").map(Seconds::minutes),
            unlimited: self.text("TimelimitMinutes").is_none(),
            cpus: Tres(self.text("ReqTRES").unwrap_or_default()).count("cpu"),
            tasks,
            tasks_per_node,
            cpus_per_task: self.number("CPUsPerTask").filter(|&cpus| cpus > 0),
            cpus_per_gpu: per_gpu("CpusPerTres").map(|cpus| cpus as u32),
            default_memory: !self.flag("MemorySet") && !matches!(memory, Some(MemoryRequest::PerGpu(_))),
            memory,
            gpus: self.gpu_request().flatten(),
            other_gres: other_gres.map(|gres| gres.text).collect(),
            exclusive: self.flag("Exclusive"),
            constraint: self.text("Features").map(str::to_owned),
        }
    }
}
