//! The controller's record of a job, from the fields that the epilogue's shim reports.

use super::command_line::script_and_arguments;
use super::tres::Tres;
use super::{gres, hostlist};
use crate::model::{
    Allocation, Bytes, Exit, GpuRequest, GpuScope, JobId, JobState, MemoryRequest, Request, Seconds,
    Submission, UnixTime,
};

macro_rules! fields {
    ($($field:ident),* $(,)?) => {
        /// The fields that `shim.c` reports, each under its own name. Nodes pass them on under those names too.
        #[derive(Clone, Copy)]
        #[allow(clippy::upper_case_acronyms, reason = "Slurm's own names")]
        enum Field { $($field,)* }

        const KEYS: &[&str] = &[$(stringify!($field),)*];
    };
}

fields! {
    Account, AdminComment, AllocTRES, ArrayJobID, ArrayTaskID, BatchFlag, BatchHost, CPUsPerTask,
    Cluster, Command, CommandLine, Comment, CpusPerTres, End, Exclusive,
    Features, GresTotal, HetJobID, HetJobOffset, JobIDRaw, JobName, MemPerCPU,
    MemPerNode, MemPerTres, MemorySet, MinCPUsNode, NTasks, NTasksPerNode, NTasksPerTres,
    NodeList, Partition, QOS, ReqTRES, Reservation, ResizeTime, Restarts, SecsPreSuspend,
    Start, State, SuspendTime, ThreadsPerCore, TimeMinMinutes, TimelimitMinutes, TresPerJob,
    TresPerNode, TresPerSocket, TresPerTask, WaitStatus, WorkDir,
}

impl Field {
    fn key(self) -> &'static str {
        KEYS[self as usize]
    }
}

#[derive(Clone, Copy)]
pub struct JobRecord<'a>(&'a [(String, String)]);

/// The controller answers with every task of an array, or every component of a heterogeneous job.
pub fn records(fields: &[(String, String)]) -> impl Iterator<Item = JobRecord<'_>> {
    fields.chunk_by(|_, (key, _)| key != Field::JobIDRaw.key()).map(JobRecord)
}

impl<'a> JobRecord<'a> {
    fn text(self, key: Field) -> Option<&'a str> {
        self.0
            .iter()
            .find(|(name, value)| name == key.key() && !value.is_empty())
            .map(|(_, value)| value.as_str())
    }

    fn number<T: std::str::FromStr>(self, key: Field) -> Option<T> {
        self.text(key)?.parse().ok()
    }

    fn flag(self, key: Field) -> bool {
        self.text(key) == Some("1")
    }

    fn time(self, key: Field) -> Option<UnixTime> {
        self.number(key).filter(|&time| time > 0.0).map(UnixTime)
    }

    pub fn id(self) -> JobId {
        JobId {
            raw: self.number(Field::JobIDRaw).unwrap_or(0),
            array: self.number(Field::ArrayJobID).zip(self.number(Field::ArrayTaskID)),
            het: self.number(Field::HetJobID).zip(self.number(Field::HetJobOffset)),
        }
    }

    pub fn state(self) -> Option<JobState> {
        JobState::parse(self.text(Field::State)?)
    }

    pub fn exit(self) -> Option<Exit> {
        self.number(Field::WaitStatus).map(Exit::from_wait_status)
    }

    /// The run's start and its length without suspensions. A requeued job's record has lost both.
    pub fn run_time(self) -> Option<(UnixTime, Seconds)> {
        self.state().filter(|state| state.has_ended())?;
        let start = self.time(Field::Start)?;
        let end = self.time(Field::End)?;
        let before = Seconds(self.number(Field::SecsPreSuspend).unwrap_or(0.0));
        Some((
            start,
            self.time(Field::SuspendTime).map_or(end.since(start), |resumed| before + end.since(resumed)),
        ))
    }

    pub fn restarts(self) -> Option<u32> {
        self.number(Field::Restarts)
    }

    pub fn reservation(self) -> Option<&'a str> {
        self.text(Field::Reservation)
    }

    pub fn admin_comment(self) -> Option<&'a str> {
        self.text(Field::AdminComment)
    }

    pub fn was_resized(self) -> bool {
        self.time(Field::ResizeTime).is_some()
    }

    pub fn nodes(self) -> Option<Vec<String>> {
        hostlist::expand(self.text(Field::NodeList)?)
    }

    /// Unlike [`Self::nodes`], it stays whole while the job is completing.
    pub fn node_count(self) -> Option<u32> {
        Tres(self.text(Field::AllocTRES)?).count("node")
    }

    /// The node with the output file. In a heterogeneous job only the first component's is real.
    pub fn batch_host(self) -> Option<&'a str> {
        if self.is_batch() { self.text(Field::BatchHost) } else { None }
    }

    pub fn is_batch(self) -> bool {
        self.flag(Field::BatchFlag)
    }

    /// Returns the script's path, and its arguments where the controller gives those.
    fn script(self) -> (Option<&'a str>, Option<&'a str>) {
        let Some(line) = self.text(Field::CommandLine) else { return (self.text(Field::Command), None) };
        let known = self.text(Field::WorkDir).filter(|folder| line.starts_with(folder)).map_or(0, str::len);
        let (script, arguments) = script_and_arguments(line, known, self.text(Field::JobName));
        (Some(script), Some(arguments))
    }

    pub fn submission(self) -> Submission {
        let text = |key| self.text(key).map(str::to_owned);
        let (script, arguments) = self.script();
        Submission {
            name: text(Field::JobName),
            cluster: text(Field::Cluster),
            account: text(Field::Account),
            partition: text(Field::Partition),
            qos: text(Field::QOS),
            script: script.map(str::to_owned),
            arguments: arguments.map(str::to_owned),
            work_dir: text(Field::WorkDir),
            comment: text(Field::Comment),
            interactive: !self.is_batch(),
            ..Submission::default()
        }
    }

    pub fn allocation(self) -> Allocation {
        let mut allocation = Tres(self.text(Field::AllocTRES).unwrap_or_default()).allocation();
        // TRES lists GPUs only if the site tracks them.
        let held = gres::parse(self.text(Field::GresTotal).unwrap_or_default());
        let gpus: Vec<_> = held.iter().filter(|gres| gres.name == "gpu").collect();
        if allocation.cpus.is_some() && (!gpus.is_empty() || self.gpu_request().is_none()) {
            allocation.gpus = allocation
                .gpus
                .or(Some(gpus.iter().map(|gres| gres.count as u32).fold(0, u32::saturating_add)));
        }
        if let [only] = gpus.as_slice() {
            allocation.gpu_kind = allocation.gpu_kind.or(only.kind.map(str::to_owned));
        }
        let asked = gres::parse(self.text(Field::TresPerNode).unwrap_or_default());
        allocation.shares_gpu |= held.iter().chain(&asked).any(|gres| matches!(gres.name, "shard" | "mps"));
        allocation
    }

    fn gpus_in(self, key: Field) -> Vec<gres::Gres<'a>> {
        gres::parse(self.text(key).unwrap_or_default())
            .into_iter()
            .filter(|gres| gres.name == "gpu" && gres.count > 0)
            .collect()
    }

    /// `Some(None)` if GPUs were asked for in more ways than one option can replace.
    #[allow(clippy::option_option)]
    fn gpu_request(self) -> Option<Option<GpuRequest>> {
        let scopes = [
            (Field::TresPerNode, GpuScope::Gres),
            (Field::TresPerJob, GpuScope::PerJob),
            (Field::TresPerTask, GpuScope::PerTask),
            (Field::TresPerSocket, GpuScope::PerSocket),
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
        let memory =
            match (per_gpu(Field::MemPerTres), self.number(Field::MemPerCPU), self.number(Field::MemPerNode))
            {
                (Some(mib), ..) => Some(MemoryRequest::PerGpu(Bytes::mib(mib))),
                (_, Some(0), _) | (_, _, Some(0)) => Some(MemoryRequest::WholeNode),
                (_, Some(mib), _) => Some(MemoryRequest::PerCpu(Bytes::mib(mib))),
                (_, _, per_node) => per_node.map(|mib| MemoryRequest::PerNode(Bytes::mib(mib))),
            };
        let tasks_per_node = self.number::<u32>(Field::NTasksPerNode).filter(|&tasks| tasks > 0);
        let nodes = self.node_count().unwrap_or(1);
        // When no count was given, the controller reports one task a node.
        let tasks = match (self.number::<u32>(Field::NTasks), tasks_per_node) {
            (Some(tasks), Some(per_node)) if tasks == nodes => Some(nodes.saturating_mul(per_node)),
            (tasks, _) => tasks.filter(|&tasks| tasks > 0),
        };
        let other_gres = gres::parse(self.text(Field::TresPerNode).unwrap_or_default())
            .into_iter()
            .filter(|gres| gres.name != "gpu");
        let cpus_per_task = self.number::<u32>(Field::CPUsPerTask).filter(|&cpus| cpus > 0);
        // The controller raises this figure to what the tasks need, so only a larger one shows `--mincpus`.
        let cpus_of_tasks =
            cpus_per_task.unwrap_or(1).saturating_mul(tasks.unwrap_or(1).div_ceil(nodes.max(1)));
        let min_cpus_per_node = self.number(Field::MinCPUsNode).filter(|&cpus| cpus > cpus_of_tasks);
        Request {
            time_limit: self.number(Field::TimelimitMinutes).map(Seconds::minutes),
            unlimited: self.text(Field::TimelimitMinutes).is_none(),
            cpus: Tres(self.text(Field::ReqTRES).unwrap_or_default()).count("cpu"),
            tasks,
            tasks_per_node,
            cpus_per_task,
            min_cpus_per_node,
            time_min: self
                .number(Field::TimeMinMinutes)
                .filter(|&minutes| minutes > 0.0)
                .map(Seconds::minutes),
            tasks_per_gpu: self.number(Field::NTasksPerTres).filter(|&tasks| tasks > 0),
            threads_per_core: self.number(Field::ThreadsPerCore).filter(|&threads| threads > 0),
            cpus_per_gpu: per_gpu(Field::CpusPerTres).map(|cpus| cpus as u32),
            default_memory: !self.flag(Field::MemorySet) && !matches!(memory, Some(MemoryRequest::PerGpu(_))),
            memory,
            gpus: self.gpu_request().flatten(),
            other_gres: other_gres.map(|gres| gres.text).collect(),
            exclusive: self.flag(Field::Exclusive),
            constraint: self.text(Field::Features).map(str::to_owned),
            ..Request::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fields(line: &str) -> Vec<(String, String)> {
        line.split('|')
            .filter_map(|pair| pair.split_once('='))
            .map(|(key, value)| (key.into(), value.into()))
            .collect()
    }

    #[test]
    fn the_shim_reports_every_field() {
        let shim = include_str!("../bin/rightsize-epilog/shim.c");
        for key in KEYS {
            assert!(shim.contains(&format!("\"{key}\"")), "{key}");
        }
    }

    #[test]
    fn only_a_minimum_above_the_tasks_own_cores_is_mincpus() {
        let answer =
            fields("JobIDRaw=1|CPUsPerTask=2|MinCPUsNode=6|JobIDRaw=2|CPUsPerTask=2|NTasks=3|MinCPUsNode=6");
        let minimums: Vec<_> = records(&answer).map(|record| record.request().min_cpus_per_node).collect();
        assert_eq!(minimums, [Some(6), None]);
    }

    #[test]
    fn a_script_is_told_from_its_arguments() {
        let answer = fields("JobIDRaw=1|WorkDir=/h|CommandLine=/h/My Project/a.sh 50 x");
        let submission = records(&answer).next().unwrap().submission();
        assert_eq!(submission.script.unwrap(), "/h/My Project/a.sh");
        assert_eq!(submission.arguments.unwrap(), "50 x");
    }
}
