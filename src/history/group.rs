//! Several runs that share one request: an array, or a workload.

use std::collections::BTreeMap;

use crate::advice::GroupAdvice;
use crate::model::{JobState, Run};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKind {
    Array,
    Script,
    Name,
    SnakemakeRule,
    NextflowProcess,
}

impl GroupKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Array => "array",
            Self::Script => "script",
            Self::Name => "name",
            Self::SnakemakeRule => "snakemake-rule",
            Self::NextflowProcess => "nextflow-process",
        }
    }
}

pub struct Group {
    pub kind: GroupKind,
    pub name: String,
    /// These two tell apart workloads of one name.
    pub folder: Option<String>,
    pub program: Option<String>,
    /// The script's body has changed since the latest run.
    pub was_edited: bool,
    /// How many runs are in each state, those that have not ended included.
    pub states: BTreeMap<JobState, u32>,
    /// The last run that ended, whose request the advice starts from.
    pub latest: Option<Run>,
    pub advice: GroupAdvice,
}

impl Group {
    pub fn runs(&self) -> u32 {
        self.states.values().fold(0, |sum, &runs| sum.saturating_add(runs))
    }
}
