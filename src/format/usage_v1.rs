//! The frozen form of what a job used on one node. It is both sent between processes and stored.

use serde::{Deserialize, Serialize};

use super::frozen::{Frozen, Lenient, frozen_enum, frozen_struct};
use crate::model::{
    Bytes, CoreLevel, CpuUsage, FileNeed, Framework, GpuHealth, GpuIdentity, GpuMemoryKind, GpuSharing,
    GpuUsage, GpuVendor, IoUsage, Measured, MemoryUsage, NodeReport, NodeUsage, Programs, Reason, Seconds,
    Series, Source, StepGpuUsage, StepId, ThreadUsage, UnixTime,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NodeReportForm {
    Sampled(Box<NodeUsageForm>),
    NoStep,
    Unsampled,
    Missing(String),
}

impl Frozen for NodeReport {
    type Form = NodeReportForm;

    fn freeze(&self) -> NodeReportForm {
        match self {
            Self::Sampled(usage) => NodeReportForm::Sampled(Box::new(usage.freeze())),
            Self::NoStep => NodeReportForm::NoStep,
            Self::Unsampled => NodeReportForm::Unsampled,
            Self::Missing(reason) => NodeReportForm::Missing(reason.freeze()),
        }
    }

    fn thaw(form: NodeReportForm) -> Option<Self> {
        Some(match form {
            NodeReportForm::Sampled(usage) => Self::Sampled(Box::new(NodeUsage::thaw(*usage)?)),
            NodeReportForm::NoStep => Self::NoStep,
            NodeReportForm::Unsampled => Self::Unsampled,
            NodeReportForm::Missing(reason) => Self::Missing(Reason::thaw(reason)?),
        })
    }

    fn unknown() -> Option<Self> {
        Some(Self::Missing(Reason::Unreadable))
    }
}

// Each fallback is the value that leads to less advice.
frozen_struct!(NodeUsageForm for NodeUsage {
    "started_at" started_at: UnixTime = UnixTime::default(),
    "watched" watched: Seconds = Seconds::ZERO,
    "suspended" suspended: Seconds = Seconds::ZERO,
    "complete" complete: bool = false,
    "steps" steps: u32 = 1,
    "first_step" first_step: Seconds = Seconds::ZERO,
    "memory_allocated" memory_allocated: Option<Bytes>,
    "cpu" cpu: Measured<CpuUsage>,
    "memory" memory: Measured<MemoryUsage>,
    "io" io: Option<IoUsage>,
    "gpus" gpus: Measured<Vec<GpuUsage>>,
    "sampled_steps" sampled_steps: Vec<StepGpuUsage> = Vec::new(),
    "missed_start" missed_start: bool = false,
    "unread_messages" unread_messages: u32 = 0,
    "task_failed" task_failed: bool = false,
    "programs" programs: Option<Programs>,
});

frozen_enum!(Source {
    "cgroup" Cgroup,
    "processes" Processes,
    "imported" Imported,
    "accounting" Accounting,
    "unknown" Unknown,
} else Unknown);

frozen_struct!(CpuForm for CpuUsage {
    "source" source: Source,
    "time" time: Seconds,
    "peak_cores" peak_cores: f32 = 0.0,
    "levels" levels: Vec<CoreLevel> = Vec::new(),
    "threads" threads: Option<ThreadUsage>,
    "series" series: Series,
});

frozen_struct!(CoreLevelForm for CoreLevel {
    "cores" cores: u16,
    "during" during: Seconds,
    "cpu_time" cpu_time: Seconds,
});

frozen_struct!(ThreadsForm for ThreadUsage {
    "runnable" runnable: Vec<(u16, Seconds)>,
    "blocked" blocked: Seconds,
    "workers" workers: Option<u32>,
});

frozen_struct!(MemoryForm for MemoryUsage {
    "source" source: Source,
    "peak" peak: Bytes,
    "peak_with_cache" peak_with_cache: Option<Bytes>,
    "cache_peak" cache_peak: Option<Bytes>,
    "reread_cache" reread_cache: Bytes = Bytes::ZERO,
    "largest_process" largest_process: Bytes = Bytes::ZERO,
    "oom_kills" oom_kills: u32 = 0,
    "series" series: Series,
    "files" files: Option<FileNeed>,
    "kernel" kernel: Option<Bytes>,
    "huge_pages" huge_pages: Option<Bytes>,
    "lacks_high_water_mark" lacks_high_water_mark: bool = false,
    "limit" limit: Option<Bytes>,
    "refaulted" refaulted: Option<Bytes>,
});

frozen_struct!(FileNeedForm for FileNeed {
    "mapped" mapped: Bytes,
    "reread" reread: Bytes,
    "untraced_reads" untraced_reads: Bytes,
    "open" open: Bytes,
});

frozen_struct!(IoForm for IoUsage {
    "read" read: Bytes,
    "written" written: Bytes,
    "stalled" stalled: Option<Seconds>,
});

frozen_struct!(GpuForm for GpuUsage {
    "device" identity: GpuIdentity,
    "sharing" sharing: GpuSharing,
    "utilization" utilization: Measured<f32>,
    "sampled" sampled: Seconds = Seconds::ZERO,
    "observed" observed: Seconds = Seconds::ZERO,
    "memory_peak" memory_peak: Measured<Bytes>,
    "had_process" had_process: bool = true,
    "power_w" power_w: Option<f32>,
    "energy_j" energy_j: Option<f64>,
    "sm_activity" unit_activity: Option<f32>,
    "tensor_activity" matrix_activity: Option<f32>,
    "health" health: GpuHealth = GpuHealth::default(),
    "interrupted" interrupted: Option<Reason>,
    "utilization_series" utilization_series: Series,
    "memory_series" memory_series: Series,
    "power_series" power_series: Series,
    "process_ids" process_ids: Vec<u32> = Vec::new(),
    "frameworks" frameworks: Option<Vec<Framework>>,
    "double_activity" double_activity: Option<f32>,
    "memory_activity" memory_activity: Option<f32>,
    "memory_activity_series" memory_activity_series: Series,
    "unit_activity_series" unit_activity_series: Series,
    "lost_to_start" lost_to_start: Seconds = Seconds::ZERO,
} else GpuUsage::blank(GpuIdentity::default(), Reason::Unreadable));

frozen_struct!(DeviceForm for GpuIdentity {
    "uuid" uuid: String = String::new(),
    "name" name: String = String::new(),
    "index" index: u32 = 0,
    "is_slice" is_slice: bool = false,
    "memory_total" memory_total: Option<Bytes>,
    "memory_usable" memory_usable: Option<Bytes>,
    "power_limit_w" power_limit_w: Option<f32>,
    // The releases that wrote no vendor measured only this one's GPUs.
    "vendor" vendor: Option<GpuVendor> = Some(GpuVendor::Nvidia),
    "memory_kind" memory_kind: GpuMemoryKind = GpuMemoryKind::Own,
    "memory_when_empty" memory_when_empty: Option<Bytes>,
    "default_power_limit_w" default_power_limit_w: Option<f32>,
    "celsius_limit" celsius_limit: Option<u32>,
} else GpuIdentity::default());

frozen_enum!(GpuVendor {
    "nvidia" Nvidia,
    "amd" Amd,
});

frozen_enum!(GpuMemoryKind {
    "own" Own,
    "coherent" Coherent,
    "host" Host,
});

frozen_enum!(Framework {
    "jax" Jax,
    "tensorflow" TensorFlow,
    "vllm" Vllm,
});

frozen_enum!(GpuSharing {
    "exclusive" Exclusive,
    "shared" Shared,
    "unconfirmed" Unconfirmed,
} else Unconfirmed);

frozen_struct!(GpuHealthForm for GpuHealth {
    "peak_celsius" peak_celsius: Option<u32>,
    "warm" warm: Vec<(u32, Seconds)> = Vec::new(),
    "slowed" slowed: Seconds = Seconds::ZERO,
    "uncorrected_ecc_errors" uncorrected_ecc_errors: Option<u64>,
    "xids" fault_codes: Vec<u64> = Vec::new(),
    "lost" lost: bool = false,
});

frozen_struct!(StepGpusForm for StepGpuUsage {
    "step" step: StepId,
    "interval" interval: Option<Seconds>,
    "elapsed" elapsed: Seconds,
    "gpus" gpus: u32,
    "utilization" utilization: Option<f32>,
    "memory_peak" memory_peak: Option<Bytes>,
});
