//! One option of a next request.

use std::fmt;

use crate::model::{Bytes, GpuRequest, GpuScope, Seconds};
use crate::slurm::directives::Directives;
use crate::slurm::options::OptionName;
use crate::slurm::values;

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
    /// Reads a request that was written down. Its options depend on each other, so it is read whole or not at all.
    pub fn parse_all<'a>(typed: impl Iterator<Item = &'a str>) -> Vec<Self> {
        typed.map(Self::parse).collect::<Option<_>>().unwrap_or_default()
    }

    /// Only what this type would itself write is read, so no other text can pass for an option.
    fn parse(typed: &str) -> Option<Self> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-=:,._".contains(&byte);
        let directives = Directives::of_command_line(&format!("sbatch {typed}"));
        let given = directives.options.first().filter(|_| typed.bytes().all(is_plain))?;
        let count = || given.value.parse().ok();
        let size = || values::size(&given.value, Bytes::mib(1));
        let option = match given.name {
            OptionName::TasksPerGpu => Self::TasksPerGpu(count()?),
            OptionName::CpusPerTask => Self::CpusPerTask(count()?),
            OptionName::CpusPerGpu => Self::CpusPerGpu(count()?),
            OptionName::MinCpus => Self::MinCpus(count()?),
            OptionName::TasksPerNode => Self::TasksPerNode(count()?),
            OptionName::Mem => Self::Mem(size()?),
            OptionName::MemPerCpu => Self::MemPerCpu(size()?),
            OptionName::MemPerGpu => Self::MemPerGpu(size()?),
            OptionName::Time => Self::Time(values::time_limit(&given.value)?),
            OptionName::TimeMin => Self::TimeMin(values::time_limit(&given.value)?),
            _ => Self::Gpus {
                gpus: directives.gpus()?,
                other_gres: given.value.split(',').skip(1).map(str::to_owned).collect(),
            },
        };
        (option.to_string() == typed).then_some(option)
    }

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_read_back_whole_or_not_at_all() {
        let read = |request: &str| typed(&NewOption::parse_all(request.split(' '))).join(" ");
        for request in [
            "--gres=gpu:a100:1,nvme:2 --cpus-per-task=3 --mem=1400M --time=1-02:00:00",
            "--gres=gpu:0 --mem-per-cpu=2G --time-min=00:10:00 --ntasks-per-node=4 --mincpus=2",
            "--gpus=1g.10gb:2 --cpus-per-gpu=2 --mem-per-gpu=8G --ntasks-per-gpu=2",
            "--gpus-per-node=0",
            "--gpus-per-task=1",
        ] {
            assert_eq!(read(request), request);
        }
        for request in ["--mem=1G --wrap=rm", "--gres=gpu:1,x;reboot", "--mem=lots", "--partition=a", "mem"] {
            assert_eq!(read(request), "");
        }
    }
}
