//! One option of a next request.

use std::fmt;

use crate::model::{Bytes, GpuRequest, GpuScope, Seconds};
use crate::slurm::options::OptionName;

#[derive(Clone, Debug, PartialEq)]
pub enum NewOption {
    /// A new `--gres` replaces the whole of the old one, so it repeats the job's other generic resources.
    Gpus {
        gpus: GpuRequest,
        other_gres: Vec<String>,
    },
    TasksPerGpu(u32),
    CpusPerTask(u32),
    CpusPerGpu(u32),
    MinCpus(u32),
    Mem(Bytes),
    MemPerCpu(Bytes),
    MemPerGpu(Bytes),
    TasksPerNode(u32),
    Time(Seconds),
    TimeMin(Seconds),
}

impl NewOption {
    pub fn name(&self) -> OptionName {
        match self {
            Self::Gpus { gpus, .. } => OptionName::for_gpus(gpus.scope),
            Self::TasksPerGpu(_) => OptionName::TasksPerGpu,
            Self::CpusPerTask(_) => OptionName::CpusPerTask,
            Self::CpusPerGpu(_) => OptionName::CpusPerGpu,
            Self::MinCpus(_) => OptionName::MinCpus,
            Self::Mem(_) => OptionName::Mem,
            Self::MemPerCpu(_) => OptionName::MemPerCpu,
            Self::MemPerGpu(_) => OptionName::MemPerGpu,
            Self::TasksPerNode(_) => OptionName::TasksPerNode,
            Self::Time(_) => OptionName::Time,
            Self::TimeMin(_) => OptionName::TimeMin,
        }
    }

    pub fn is_memory(&self) -> bool {
        matches!(self, Self::Mem(_) | Self::MemPerCpu(_) | Self::MemPerGpu(_))
    }

    /// Returns the text that follows the equals sign.
    pub fn value(&self) -> String {
        match self {
            Self::Gpus { gpus, other_gres } => gpu_value(gpus, other_gres),
            Self::TasksPerGpu(count)
            | Self::CpusPerTask(count)
            | Self::CpusPerGpu(count)
            | Self::MinCpus(count)
            | Self::TasksPerNode(count) => count.to_string(),
            Self::Mem(size) | Self::MemPerCpu(size) | Self::MemPerGpu(size) => match size.whole_mib() {
                mib if mib.is_multiple_of(1024) => format!("{}G", mib / 1024),
                mib => format!("{mib}M"),
            },
            Self::Time(time) | Self::TimeMin(time) => time.slurm_form(),
        }
    }
}

fn gpu_value(gpus: &GpuRequest, other_gres: &[String]) -> String {
    let count = match &gpus.kind {
        Some(kind) if gpus.count > 0 => format!("{kind}:{}", gpus.count),
        _ => gpus.count.to_string(),
    };
    if gpus.scope == GpuScope::Gres {
        [&[format!("gpu:{count}")], other_gres].concat().join(",")
    } else {
        count
    }
}

impl fmt::Display for NewOption {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}={}", self.name(), self.value())
    }
}

/// Returns the options as they are typed.
pub fn typed(options: &[NewOption]) -> Vec<String> {
    options.iter().map(NewOption::to_string).collect()
}
