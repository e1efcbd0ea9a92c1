//! One look at a job's processes: what the sampler knows as it asks for one, and what the look finds.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::measure::host::scope::Scope;
use crate::model::{Bytes, Heap, Role, Seconds};

/// Looks that wait for a thread which is stuck keep no more of the GPUs' samples than this.
const MAX_GPU_SAMPLES: usize = 256;

/// The whole job's figures at the time of a look.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobFigures {
    pub now: Seconds,
    pub cpu_time: Seconds,
    /// Only a memory cgroup gives this.
    pub memory: Option<JobMemory>,
    /// The kills for memory in the steps that have ended.
    pub oom_kills: u32,
}

/// These count each page once, and leave file cache out.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobMemory {
    pub held: Bytes,
    /// The most since the last look.
    pub highest: Bytes,
    pub limit: Option<Bytes>,
}

/// What one process held on one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GpuHolding {
    pub gpu: u32,
    pub process: u32,
    pub memory: Option<Bytes>,
}

pub struct Look {
    pub scope: Arc<Scope>,
    pub job: JobFigures,
    /// These processes ended a moment ago.
    pub just_ended: Vec<u32>,
    /// These ended before an earlier look that was not taken.
    pub ended_earlier: Vec<u32>,
    /// Each item has all the holdings of one sample.
    pub gpu_samples: Vec<Vec<GpuHolding>>,
    /// It is taken even if looking has used up its share of the time.
    pub is_last: bool,
}

impl Look {
    /// Whether the sampler had heard of this process's end when it read the job's figures.
    pub fn knows_end_of(&self, process: u32) -> bool {
        self.just_ended.contains(&process) || self.ended_earlier.contains(&process)
    }

    /// Makes this look stand in for an earlier one that was not taken.
    pub fn absorb(&mut self, mut earlier: Self) {
        if let (Some(memory), Some(before)) = (&mut self.job.memory, earlier.job.memory) {
            memory.highest = memory.highest.max(before.highest);
        }
        if earlier.job.now >= self.job.now {
            self.just_ended.append(&mut earlier.just_ended);
        }
        self.ended_earlier.extend(earlier.just_ended.iter().chain(&earlier.ended_earlier));
        self.gpu_samples.append(&mut earlier.gpu_samples);
        self.gpu_samples.truncate(MAX_GPU_SAMPLES);
        self.is_last |= earlier.is_last;
    }
}

#[derive(Default)]
pub struct Findings {
    pub job: JobFigures,
    pub programs: BTreeMap<String, Seen>,
    /// Each item has one sample's holdings, with the name of each one's program.
    pub gpu_samples: Vec<Vec<(String, GpuHolding)>>,
    /// The kernel has killed a process for memory since the last look.
    pub has_new_kill: bool,
}

/// One program's processes, as a look found them.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub role: Role,
    pub heap: Heap,
    /// When the first of them began to run this program.
    pub since: Seconds,
    /// They have used this much since the last look.
    pub cpu_time: Seconds,
    /// These two count the processes that are still running.
    pub processes: u32,
    pub ranks: u32,
    /// This many of them are busy workers that began since the last look.
    pub new_workers: u32,
    /// The memory of those that no file backs: the sum over them, and the most that one has.
    pub memory_sum: Bytes,
    pub largest: Bytes,
    /// How much of that sum is pages counted again, if that has been measured.
    pub counted_again: Option<Bytes>,
    /// The most that the sum is known to have been since the last look, with the processes that have ended.
    pub highest_sum: Bytes,
    pub mapped_files: Bytes,
    /// The most that a single process has ever had, with its mapped files.
    pub process_peak: Bytes,
    pub ended: Vec<Ended>,
    /// One of them was caught as it ended: the job's figures still count memory that it no longer showed.
    pub has_unread_memory: bool,
}

/// A process that has ended since the last look. What it did in its last moments was not seen.
#[derive(Clone, Copy, Debug)]
pub struct Ended {
    /// How many cores it had been keeping busy, and how many it could have.
    pub cores: f64,
    pub threads: u32,
    /// How long it had run when it was last seen.
    pub age: Seconds,
    pub was_just_now: bool,
    /// Its parent belongs to the same program.
    pub was_worker: bool,
}

impl Seen {
    pub fn was_there_until_now(&self) -> bool {
        self.processes > 0 || self.ended.iter().any(|process| process.was_just_now)
    }

    /// Whether pages that its processes share could make their sum much too large.
    pub fn may_share_much(&self) -> bool {
        const LITTLE: Bytes = Bytes::mib(8);
        const SMALL_SHARE: f64 = 0.03;
        self.memory_sum - self.largest > LITTLE.max(self.largest * SMALL_SHARE)
    }
}
