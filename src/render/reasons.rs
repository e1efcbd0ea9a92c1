//! Puts into words why a figure is unknown.

use std::fmt;

use crate::model::Reason;

/// Each reason is a clause that reads well after "was not measured: ".
impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NoReport => "no report came from the node",
            Self::SamplerNotStarted => "the sampler was not started",
            Self::NoCheckpoint => "the sampler stopped early and left no checkpoint",
            Self::CorruptCheckpoint => "the sampler stopped early and left a corrupt checkpoint",
            Self::OtherRelease => "its figures came from a release of rightsize that this one cannot read",
            Self::Unreadable => "this release of rightsize cannot read the figure",
            Self::ControllerSilent => "the controller did not answer in time",
            Self::ControllerForgot => "the controller no longer knows the job",
            Self::ControllerResting => "the controller has been slow, so it was not asked",
            Self::NoSlurmdbd => "this cluster has no slurmdbd",
            Self::SlurmdbdDown => "slurmdbd is not running",
            Self::SlurmdbdSilent => "slurmdbd did not answer in time",
            Self::SlurmdbdResting => "slurmdbd has been slow, so it was not asked",
            Self::NotInAccountingYet => "the job has not reached slurmdbd yet",
            Self::SharedGpu => "the GPU is shared, and the job's own part could not be told apart",
            Self::NotSampled => "it was not sampled, and accounting has no figure",
            Self::NoStep => "no step ran",
            Self::NotLive => "no step has run there, or it did not answer",
            Self::PartOfJob => "this command is only a part of the job",
            Self::OnlyGpuLog => "there is only a GPU log",
            Self::NotInLog => "the log has no figure for it",
            Self::NotInComment => "the job's AdminComment has no figure for it",
            Self::Described(description) => description,
        })
    }
}
