//! Why a figure is unknown. `render` puts each reason into words.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    NoReport,
    SamplerNotStarted,
    NoCheckpoint,
    CorruptCheckpoint,
    OtherRelease,
    Unreadable,
    ControllerSilent,
    ControllerForgot,
    ControllerResting,
    NoSlurmdbd,
    SlurmdbdDown,
    SlurmdbdSilent,
    SlurmdbdResting,
    NotInAccountingYet,
    SharedGpu,
    NotSampled,
    NoStep,
    NotLive,
    PartOfJob,
    OnlyGpuLog,
    NotInLog,
    NotInComment,
    /// The cause is in someone else's words: a driver's, the operating system's, or a later release's.
    Described(String),
}

impl From<String> for Reason {
    fn from(description: String) -> Self {
        Self::Described(description)
    }
}

impl From<&str> for Reason {
    fn from(description: &str) -> Self {
        Self::Described(description.into())
    }
}
