//! The codes of the reasons that a figure is unknown.
//!
//! The first release shows a reason's code as it is, so each code is a clause that a person can read. They are
//! codes all the same: a reason's wording is in `render`, and may change while these may not.

use super::frozen::Frozen;
use crate::model::Reason;

static CODES: [(&str, Reason); 22] = [
    ("no report came from the node", Reason::NoReport),
    ("the sampler was not started", Reason::SamplerNotStarted),
    ("the sampler stopped early and left no checkpoint", Reason::NoCheckpoint),
    ("the sampler stopped early and left a corrupt checkpoint", Reason::CorruptCheckpoint),
    ("its figures came from a release of rightsize that this one cannot read", Reason::OtherRelease),
    ("this release of rightsize cannot read the figure", Reason::Unreadable),
    ("the controller did not answer in time", Reason::ControllerSilent),
    ("the controller no longer knows the job", Reason::ControllerForgot),
    ("the controller has been slow, so it was not asked", Reason::ControllerResting),
    ("this cluster has no slurmdbd", Reason::NoSlurmdbd),
    ("slurmdbd is not running", Reason::SlurmdbdDown),
    ("slurmdbd did not answer in time", Reason::SlurmdbdSilent),
    ("slurmdbd has been slow, so it was not asked", Reason::SlurmdbdResting),
    ("the job has not reached slurmdbd yet", Reason::NotInAccountingYet),
    ("the GPU is shared, and the job's own part could not be told apart", Reason::SharedGpu),
    ("it was not sampled, and accounting has no figure", Reason::NotSampled),
    ("no step ran", Reason::NoStep),
    ("no step has run there, or it did not answer", Reason::NotLive),
    ("this command is only a part of the job", Reason::PartOfJob),
    ("there is only a GPU log", Reason::OnlyGpuLog),
    ("the log has no figure for it", Reason::NotInLog),
    ("the job's AdminComment has no figure for it", Reason::NotInComment),
];

impl Frozen for Reason {
    type Form = String;

    fn freeze(&self) -> String {
        if let Self::Described(description) = self {
            return description.clone();
        }
        CODES.iter().find(|(_, reason)| reason == self).map(|&(code, _)| code.into()).unwrap_or_default()
    }

    fn thaw(code: String) -> Option<Self> {
        let known = CODES.iter().find(|(known, _)| *known == code);
        Some(known.map_or(Self::Described(code), |(_, reason)| reason.clone()))
    }

    fn unknown() -> Option<Self> {
        Some(Self::Unreadable)
    }
}
