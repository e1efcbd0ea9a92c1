//! The rules' names, which appear in summaries, settings and JSON, and so never change.

use std::fmt;

use super::Resource;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RuleId {
    CutDidHarm,
    ExcessCpus,
    ExcessMemory,
    ExcessTime,
    GpuIdlePhase,
    GpuMemoryTight,
    GpuPreallocated,
    GpuSpinning,
    GpuStarved,
    GpuUnhealthy,
    GpuWaiting,
    IdleSession,
    Imbalance,
    IoBound,
    MemoryGrowing,
    MemoryThrashing,
    MemoryTight,
    OutOfMemory,
    Oversubscribed,
    SerialCode,
    ShortTasks,
    SmallerGpu,
    StrandedGpus,
    Timeout,
    UnusedGpu,
    UnusedNodes,
}

impl RuleId {
    /// They are in the order of their numbers.
    pub const ALL: [Self; 26] = [
        Self::CutDidHarm,
        Self::ExcessCpus,
        Self::ExcessMemory,
        Self::ExcessTime,
        Self::GpuIdlePhase,
        Self::GpuMemoryTight,
        Self::GpuPreallocated,
        Self::GpuSpinning,
        Self::GpuStarved,
        Self::GpuUnhealthy,
        Self::GpuWaiting,
        Self::IdleSession,
        Self::Imbalance,
        Self::IoBound,
        Self::MemoryGrowing,
        Self::MemoryThrashing,
        Self::MemoryTight,
        Self::OutOfMemory,
        Self::Oversubscribed,
        Self::SerialCode,
        Self::ShortTasks,
        Self::SmallerGpu,
        Self::StrandedGpus,
        Self::Timeout,
        Self::UnusedGpu,
        Self::UnusedNodes,
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|rule| rule.name() == name)
    }

    /// Whether its finding says why a job left that resource unused.
    pub fn explains_waste_of(self, resource: Resource) -> bool {
        match self {
            Self::IdleSession | Self::Imbalance | Self::UnusedNodes => true,
            Self::GpuIdlePhase | Self::GpuStarved | Self::GpuWaiting | Self::SmallerGpu | Self::UnusedGpu => {
                resource == Resource::Gpus
            }
            Self::ExcessCpus | Self::IoBound | Self::SerialCode => resource == Resource::Cores,
            Self::ExcessMemory => resource == Resource::Memory,
            _ => false,
        }
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::CutDidHarm => "cut-did-harm",
            Self::ExcessCpus => "excess-cpus",
            Self::ExcessMemory => "excess-memory",
            Self::ExcessTime => "excess-time",
            Self::GpuIdlePhase => "gpu-idle-phase",
            Self::GpuMemoryTight => "gpu-memory-tight",
            Self::GpuPreallocated => "gpu-preallocated",
            Self::GpuSpinning => "gpu-spinning",
            Self::GpuStarved => "gpu-starved",
            Self::GpuUnhealthy => "gpu-unhealthy",
            Self::GpuWaiting => "gpu-waiting",
            Self::IdleSession => "idle-session",
            Self::Imbalance => "imbalance",
            Self::IoBound => "io-bound",
            Self::MemoryGrowing => "memory-growing",
            Self::MemoryThrashing => "memory-thrashing",
            Self::MemoryTight => "memory-tight",
            Self::OutOfMemory => "out-of-memory",
            Self::Oversubscribed => "oversubscribed",
            Self::SerialCode => "serial-code",
            Self::ShortTasks => "short-tasks",
            Self::SmallerGpu => "smaller-gpu",
            Self::StrandedGpus => "stranded-gpus",
            Self::Timeout => "timeout",
            Self::UnusedGpu => "unused-gpu",
            Self::UnusedNodes => "unused-nodes",
        }
    }
}

impl fmt::Display for RuleId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
