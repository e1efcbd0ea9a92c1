//! The names of the options of `sbatch` and `srun` that bear on a request.

use std::fmt;

use crate::model::{GpuScope, Resource};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptionName {
    Time,
    TimeMin,
    Signal,
    Mem,
    MemPerCpu,
    MemPerGpu,
    CpusPerTask,
    CpusPerGpu,
    MinCpus,
    ThreadsPerCore,
    Hint,
    Gres,
    GresFlags,
    Gpus,
    GpusPerNode,
    GpusPerTask,
    GpusPerSocket,
    GpuBind,
    GpuFreq,
    Nodes,
    Tasks,
    TasksPerNode,
    TasksPerGpu,
    Array,
    Partition,
    Qos,
    JobName,
}

/// Each option, its long name, its letter, and the length of the shortest abbreviation that Slurm takes.
const SPELLINGS: [(OptionName, &str, Option<u8>, usize); 27] = [
    (OptionName::Time, "--time", Some(b't'), 6),
    (OptionName::TimeMin, "--time-min", None, 7),
    (OptionName::Signal, "--signal", None, 5),
    (OptionName::Mem, "--mem", None, 5),
    (OptionName::MemPerCpu, "--mem-per-cpu", None, 11),
    (OptionName::MemPerGpu, "--mem-per-gpu", None, 11),
    (OptionName::CpusPerTask, "--cpus-per-task", Some(b'c'), 12),
    (OptionName::CpusPerGpu, "--cpus-per-gpu", None, 12),
    (OptionName::MinCpus, "--mincpus", None, 6),
    (OptionName::ThreadsPerCore, "--threads-per-core", None, 9),
    (OptionName::Hint, "--hint", None, 4),
    (OptionName::Gres, "--gres", None, 6),
    (OptionName::GresFlags, "--gres-flags", None, 7),
    (OptionName::Gpus, "--gpus", Some(b'G'), 6),
    (OptionName::GpusPerNode, "--gpus-per-node", None, 12),
    (OptionName::GpusPerTask, "--gpus-per-task", None, 12),
    (OptionName::GpusPerSocket, "--gpus-per-socket", None, 12),
    (OptionName::GpuBind, "--gpu-bind", None, 7),
    (OptionName::GpuFreq, "--gpu-freq", None, 7),
    (OptionName::Nodes, "--nodes", Some(b'N'), 7),
    (OptionName::Tasks, "--ntasks", Some(b'n'), 8),
    (OptionName::TasksPerNode, "--ntasks-per-node", None, 14),
    (OptionName::TasksPerGpu, "--ntasks-per-gpu", None, 14),
    (OptionName::Array, "--array", Some(b'a'), 4),
    (OptionName::Partition, "--partition", Some(b'p'), 6),
    (OptionName::Qos, "--qos", Some(b'q'), 4),
    (OptionName::JobName, "--job-name", Some(b'J'), 4),
];

impl OptionName {
    pub fn all() -> impl Iterator<Item = Self> {
        SPELLINGS.iter().map(|spelling| spelling.0)
    }

    /// Finds the option that a long name, or an abbreviation of one, means.
    pub fn from_long(given: &[u8]) -> Option<Self> {
        SPELLINGS
            .iter()
            .find(|(_, name, _, shortest)| given.len() >= *shortest && name.as_bytes().starts_with(given))
            .map(|spelling| spelling.0)
    }

    pub fn from_letter(given: u8) -> Option<Self> {
        SPELLINGS.iter().find(|(_, _, letter, _)| *letter == Some(given)).map(|spelling| spelling.0)
    }

    pub fn for_gpus(scope: GpuScope) -> Self {
        match scope {
            GpuScope::Gres => Self::Gres,
            GpuScope::PerNode => Self::GpusPerNode,
            GpuScope::PerJob => Self::Gpus,
            GpuScope::PerTask => Self::GpusPerTask,
            GpuScope::PerSocket => Self::GpusPerSocket,
        }
    }

    /// Returns the resource whose size this option sets.
    pub fn resource(self) -> Option<Resource> {
        match self {
            Self::Time => Some(Resource::Time),
            Self::Mem | Self::MemPerCpu | Self::MemPerGpu => Some(Resource::Memory),
            Self::CpusPerTask | Self::CpusPerGpu => Some(Resource::Cores),
            Self::Gres | Self::Gpus | Self::GpusPerNode | Self::GpusPerTask | Self::GpusPerSocket => {
                Some(Resource::Gpus)
            }
            _ => None,
        }
    }

    /// Whether Slurm refuses a job that has both options.
    pub fn excludes(self, other: Self) -> bool {
        self != other
            && self.resource() == other.resource()
            && matches!(self.resource(), Some(Resource::Memory | Resource::Cores))
    }
}

impl fmt::Display for OptionName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(SPELLINGS.iter().find(|spelling| spelling.0 == *self).map_or("", |spelling| spelling.1))
    }
}
