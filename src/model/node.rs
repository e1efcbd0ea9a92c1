//! What one job used on one node. Its size does not grow with the length of the run.

use super::{Bytes, GpuUsage, Measured, Programs, Reason, Seconds, Series, Source, StepGpuUsage, UnixTime};

#[derive(Clone, Debug, PartialEq)]
pub struct NodeUsage {
    pub started_at: UnixTime,
    /// How long the job was sampled, suspended time left out.
    pub watched: Seconds,
    pub suspended: Seconds,
    /// Whether the figures cover the whole run. They do not if this is a checkpoint, after which the job
    /// went on unseen, or if `missed_start` is set.
    pub complete: bool,
    /// Sampling began only after a good part of the run had passed.
    pub missed_start: bool,
    /// The sampler could not read this many of the plugin's messages, as when the two are of different releases.
    pub unread_messages: u32,
    /// A task that `srun` started here ended with an error.
    pub task_failed: bool,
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
    /// It is `None` where they were not looked into.
    pub programs: Option<Programs>,
}

impl NodeUsage {
    /// Whether it was sampled to the end, GPUs included, so that accounting need stand in for nothing.
    pub fn is_whole(&self) -> bool {
        self.complete && self.gpus.value().is_some()
    }

    /// Whether more ran than Slurm's own extern step, as when `pam_slurm_adopt` puts a login into the job.
    pub fn shows_work(&self) -> bool {
        const SLURMS_CPU_TIME: Seconds = Seconds(1.0);
        const SLURMS_CORES: f64 = 0.01;
        const SLURMS_MEMORY: Bytes = Bytes::mib(64);
        self.cpu.value().is_some_and(|cpu| cpu.time > SLURMS_CPU_TIME + self.watched * SLURMS_CORES)
            || self.memory.value().is_some_and(|memory| memory.peak > SLURMS_MEMORY)
    }

    /// A node that we did not sample, for other sources to fill in.
    pub fn unsampled(started_at: UnixTime, length: Seconds, reason: Reason) -> Self {
        Self {
            started_at,
            watched: length,
            suspended: Seconds::ZERO,
            complete: true,
            missed_start: false,
            unread_messages: 0,
            task_failed: false,
            steps: 1,
            first_step: Seconds::ZERO,
            memory_allocated: None,
            cpu: Measured::Missing(reason.clone()),
            memory: Measured::missing(reason),
            io: None,
            gpus: Measured::Value(Vec::new()),
            sampled_steps: Vec::new(),
            programs: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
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

    /// Returns the most cores that were busy at once, unless only the total time is known.
    pub fn peak(&self) -> Option<f64> {
        (self.source != Source::Imported).then_some(self.peak_cores.into())
    }
}

/// The samples in which the busy cores, rounded up, numbered `cores`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CoreLevel {
    pub cores: u16,
    pub during: Seconds,
    pub cpu_time: Seconds,
}

/// Snapshots of the job's threads, which show bursts that a sample's mean hides.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ThreadUsage {
    /// Each pair is a number of runnable threads, and how long the job had that many.
    pub runnable: Vec<(u16, Seconds)>,
    /// How long some thread was waiting for storage.
    pub blocked: Seconds,
    /// The most processes of one name and one parent that ran side by side for a good part of the run.
    pub workers: Option<u32>,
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

#[derive(Clone, Debug, PartialEq)]
pub struct MemoryUsage {
    pub source: Source,
    /// The most held at one moment, file cache left out.
    pub peak: Bytes,
    pub peak_with_cache: Option<Bytes>,
    pub cache_peak: Option<Bytes>,
    /// The cache that the kernel marked as active, because the job came back to it.
    pub reread_cache: Bytes,
    /// The files that the job needs in memory. It is `None` where that was not looked into.
    pub files: Option<FileNeed>,
    /// The most kernel memory charged to the job that is in neither `peak` nor `cache_peak`. Only cgroup v1
    /// has such memory, since it does not tell page tables and stacks from what can be reclaimed.
    pub kernel: Option<Bytes>,
    /// The most reserved huge pages that were seen, which most kernels charge to no cgroup.
    pub huge_pages: Option<Bytes>,
    /// The kernel kept no high-water mark, so a spike between two samples can be missing from `peak`.
    pub lacks_high_water_mark: bool,
    /// The limit that the kernel enforced, which a site can set below the allocation.
    pub limit: Option<Bytes>,
    /// How much file cache the kernel evicted and then had to read again.
    pub refaulted: Option<Bytes>,
    pub largest_process: Bytes,
    pub oom_kills: u32,
    /// Bytes, as peaks.
    pub series: Series,
}

/// The files that a job works from. They count whether this job or an earlier one brought them into the cache.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FileNeed {
    /// The most pages of files that its processes had mapped at one time.
    pub mapped: Bytes,
    /// The size of the large files that it was seen to read more than once.
    pub reread: Bytes,
    /// What it read from the node's cache without any file being seen that explains it.
    pub untraced_reads: Bytes,
    /// The size of all the large files that it was seen to have open for reading.
    pub open: Bytes,
}

impl MemoryUsage {
    /// From this share of the limit up, the kernel is evicting cache.
    const AT_LIMIT: f64 = 0.97;

    /// Whether file cache took the job to its limit, which can hide a spike. `allocated` is Slurm's figure.
    pub fn cache_filled(&self, allocated: Option<Bytes>) -> bool {
        let limit = self.limit.into_iter().chain(allocated).min().map(|limit| limit * Self::AT_LIMIT);
        limit.is_some_and(|limit| self.peak < limit && self.peak_with_cache >= Some(limit))
    }

    pub fn has_huge_pages(&self) -> bool {
        self.huge_pages > Some(Bytes::ZERO)
    }
    pub fn peak(source: Source, peak: Bytes) -> Self {
        let reread_cache = Bytes::ZERO;
        let series = Series::default();
        Self {
            source,
            peak,
            peak_with_cache: None,
            cache_peak: None,
            reread_cache,
            files: None,
            kernel: None,
            huge_pages: None,
            lacks_high_water_mark: false,
            limit: None,
            refaulted: None,
            largest_process: peak,
            oom_kills: 0,
            series,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct IoUsage {
    pub read: Bytes,
    pub written: Bytes,
    pub stalled: Option<Seconds>,
}
