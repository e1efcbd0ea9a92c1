//! What a sampler asks the epilogue's binary to do about an idle job, and what that answers.

use serde::{Deserialize, Serialize};

use crate::format::as_frozen;
use crate::model::{Identity, Seconds};
use crate::settings::IdleSettings;

/// The epilogue's binary takes the errand as an argument in this role. Its standard input and output are the sockets
/// in which a batch job's output and script wait, and its answer is the last line on standard error.
pub const ROLE: &str = "idle";

#[derive(Serialize, Deserialize)]
pub struct Errand {
    pub task: Task,
    pub job: u32,
    pub node: String,
    #[serde(with = "as_frozen")]
    pub owner: Identity,
    /// The job's `--signal`, if a step has told of it.
    pub signal: Option<String>,
    pub may_ask_accounting: bool,
    pub settings: IdleSettings,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Task {
    /// Find this node's place in the job, which no step has told it.
    Locate,
    Warn {
        idleness: Idleness,
        #[serde(with = "as_frozen")]
        time_left: Seconds,
    },
    /// Send the job its checkpoint signal, or cancel it if it has none.
    End(Idleness),
    /// Cancel it, now that it has had its signal.
    Cancel(Idleness),
}

/// All these GPUs, on this many nodes, were measured idle for this long.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Idleness {
    pub nodes: u32,
    pub gpus: u32,
    #[serde(with = "as_frozen")]
    pub time: Seconds,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Answer {
    Located(Location),
    /// Nothing is to be done to the job, for this reason.
    Spared(String),
    Warned,
    NobodyWaits,
    /// The job has asked to have this long between its signal and its end.
    Signalled(#[serde(with = "as_frozen")] Seconds),
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub nodes: u32,
    /// This node's parent in the job's tree.
    pub parent: Option<String>,
    /// The node that decides: the one that runs the script, or else the first.
    pub decider: String,
}
