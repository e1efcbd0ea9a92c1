//! What a node counts of its own work, so that a site can see when that goes wrong.

/// The part of the work that failed. The names are labels of a metric, and so never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Accounting,
    AdminComment,
    Controller,
    Epilogue,
    Gpus,
    IdleAction,
    Metrics,
    OtherNodes,
    Record,
    Rescue,
    SampleLog,
    Sampler,
    Settings,
    SiteStore,
    Summary,
    Syslog,
    Upkeep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    SummaryWritten,
    IdleJobCancelled,
    Failed(Failure),
}

impl Failure {
    pub const ALL: [Self; 17] = [
        Self::Accounting,
        Self::AdminComment,
        Self::Controller,
        Self::Epilogue,
        Self::Gpus,
        Self::IdleAction,
        Self::Metrics,
        Self::OtherNodes,
        Self::Record,
        Self::Rescue,
        Self::SampleLog,
        Self::Sampler,
        Self::Settings,
        Self::SiteStore,
        Self::Summary,
        Self::Syslog,
        Self::Upkeep,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Accounting => "accounting",
            Self::AdminComment => "admin_comment",
            Self::Controller => "controller",
            Self::Epilogue => "epilogue",
            Self::Gpus => "gpus",
            Self::IdleAction => "idle_action",
            Self::Metrics => "metrics",
            Self::OtherNodes => "other_nodes",
            Self::Record => "record",
            Self::Rescue => "rescue",
            Self::SampleLog => "sample_log",
            Self::Sampler => "sampler",
            Self::Settings => "settings",
            Self::SiteStore => "site_store",
            Self::Summary => "summary",
            Self::Syslog => "syslog",
            Self::Upkeep => "upkeep",
        }
    }
}

impl Event {
    pub fn name(self) -> &'static str {
        match self {
            Self::SummaryWritten => "summaries",
            Self::IdleJobCancelled => "idle_cancellations",
            Self::Failed(failure) => failure.name(),
        }
    }
}
