//! What the store keeps of a job's end.

use super::{Run, UnixTime};

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub key: RecordKey,
    /// A heterogeneous job has a part for each component, and any other job has one.
    pub parts: Vec<RecordPart>,
    /// The summary of a job that has no output file, which `srun` or `salloc` prints as it exits.
    pub summary: Option<String>,
}

/// What a search of the store goes by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordKey {
    /// The job's raw id.
    pub job: u32,
    /// The id that `sbatch` printed: that of the job's array or heterogeneous job, if it is in one.
    pub submitted: u32,
    pub ended_at: UnixTime,
    /// Clusters that share homes reuse each other's ids. Early records have the name only in their runs.
    pub cluster: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RecordPart {
    pub run: Run,
    pub receipt: Option<Receipt>,
}

/// What the user was told at the time. Staff are shown it, but the user's own advice is worked out anew on reading.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Receipt {
    pub basis: String,
    pub findings: Vec<ReceiptFinding>,
    pub next_request: Vec<String>,
    pub freed_gpu_hours: f64,
    pub freed_core_hours: f64,
    pub portal_url: Option<String>,
    /// These four say what the request rested on.
    pub based_on_runs: Option<u32>,
    pub like_runs: Option<u32>,
    pub memory_risk: Option<f64>,
    pub time_risk: Option<f64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ReceiptFinding {
    pub rule: String,
    pub severity: String,
    pub message: String,
}

impl Record {
    pub fn new(parts: Vec<RecordPart>) -> Self {
        let key = parts.first().map(|RecordPart { run, .. }| RecordKey {
            job: run.id.raw,
            submitted: run.id.submitted(),
            ended_at: run.ended_at(),
            cluster: run.submission.cluster.clone(),
        });
        Self { key: key.unwrap_or_default(), parts, summary: None }
    }
}
