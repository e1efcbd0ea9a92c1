//! What one job used on one node. Its size does not grow with the length of the run.

use serde::{Deserialize, Serialize};

use super::{Bytes, GpuUsage, Measured, Seconds, Series, Source, StepGpuUsage, UnixTime};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeUsage {
    pub started_at: UnixTime,
    /// How long the job was sampled, suspended time left out.
    pub watched: Seconds,
    pub suspended: Seconds,
    /// False for a checkpoint, after which the job went on unseen.
    pub complete: bool,
    /// Steps that ran here, the extern step aside.
    pub steps: u32,
    /// How much of `watched` had passed when the first of them started.
    pub first_step: Seconds,
    pub memory_allocated: Option<Bytes>,
    pub cpu: Measured<CpuUsage>,
    pub memory: Measured<MemoryUsage>,
    pub io: Option<IoUsage>,
    pub gpus: Measured<Vec<GpuUsage>>,
    /// The first few steps that had a `--gpu-sample` of their own.
    pub sampled_steps: Vec<StepGpuUsage>,
}

impl NodeUsage {
    /// Whether it was sampled to the end, GPUs included, so that accounting need stand in for nothing.
    pub fn is_whole(&self) -> bool {
        self.complete && self.gpus.value().is_some()
    }

    /// A node that we did not sample, for other sources to fill in.
    pub fn unsampled(started_at: UnixTime, length: Seconds, reason: &str) -> Self {
        Self {
            started_at,
            watched: length,
            suspended: Seconds::ZERO,
            complete: true,
            steps: 1,
            first_step: Seconds::ZERO,
            memory_allocated: None,
            cpu: Measured::missing(reason),
            memory: Measured::missing(reason),
            io: None,
            gpus: Measured::Value(Vec::new()),
            sampled_steps: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CpuUsage {
    pub source: Source,
    pub time: Seconds,
    /// The most cores busy over one sample.
    pub peak_cores: f32,
    pub levels: Vec<CoreLevel>,
    pub threads: Option<ThreadUsage>,
    /// Busy cores.
    pub series: Series,
}

impl CpuUsage {
    pub fn total(source: Source, time: Seconds) -> Self {
        Self { source, time, peak_cores: 0.0, levels: Vec::new(), threads: None, series: Series::default() }
    }

    /// `None` if only the total is known.
    pub fn peak(&self) -> Option<f64> {
        (self.source != Source::Imported).then_some(self.peak_cores.into())
    }
}

/// The samples in which the busy cores, rounded up, numbered `cores`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoreLevel {
    pub cores: u16,
    pub during: Seconds,
    pub cpu_time: Seconds,
}

/// Snapshots of the job's threads, which show bursts that a sample's mean hides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ThreadUsage {
    /// For each number of runnable threads, how long it held.
    pub runnable: Vec<(u16, Seconds)>,
    /// How long some thread was waiting for storage.
    pub blocked: Seconds,
}

impl ThreadUsage {
    pub fn watched(&self) -> Seconds {
        self.runnable.iter().map(|&(_, during)| during).sum()
    }

    /// The time-weighted mean of `figure`, which takes a number of runnable threads.
    pub fn mean(&self, figure: impl Fn(f64) -> f64) -> f64 {
        let weighted: Seconds =
            self.runnable.iter().map(|&(count, during)| during * figure(count.into())).sum();
        weighted.share_of(self.watched()).unwrap_or(0.0)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MemoryUsage {
    pub source: Source,
    /// The most held at one moment, file cache left out.
    pub peak: Bytes,
    pub peak_with_cache: Option<Bytes>,
    pub cache_peak: Option<Bytes>,
    /// Cache that the job came back to, so that a smaller limit would slow it.
    pub reread_cache: Bytes,
    pub largest_process: Bytes,
    pub oom_kills: u32,
    /// Bytes, as peaks.
    pub series: Series,
}

impl MemoryUsage {
    pub fn peak(source: Source, peak: Bytes) -> Self {
        let reread_cache = Bytes::ZERO;
        let series = Series::default();
        Self {
            source,
            peak,
            peak_with_cache: None,
            cache_peak: None,
            reread_cache,
            largest_process: peak,
            oom_kills: 0,
            series,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct IoUsage {
    pub read: Bytes,
    pub written: Bytes,
    pub stalled: Option<Seconds>,
}
