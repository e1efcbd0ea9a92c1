//! What a job used of one GPU or MIG slice.

use super::{Bytes, Measured, Reason, Seconds, Series, StepId};

/// An idle MIG slice shows up to 26 MiB in use; a CUDA context takes far more than this.
const IDLE_MEMORY: Bytes = Bytes::mib(64);

/// The UUID and the name are empty where another tool's figures lack them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuIdentity {
    pub uuid: String,
    pub name: String,
    /// NVML's index on the node, as `nvidia-smi` shows it outside a job.
    pub index: u32,
    pub is_slice: bool,
    pub memory_total: Option<Bytes>,
    /// The total without the driver's reservation.
    pub memory_usable: Option<Bytes>,
    pub power_limit_w: Option<f32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GpuSharing {
    #[default]
    Exclusive,
    /// Shared by shard or MPS: only the job's own processes are counted.
    Shared,
    /// Nothing confines the job to it, and another's process was seen on it or the node's GPUs differ.
    Unconfirmed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GpuUsage {
    pub identity: GpuIdentity,
    pub sharing: GpuSharing,
    /// The share of `sampled` in which a kernel ran.
    pub utilization: Measured<f32>,
    pub sampled: Seconds,
    /// The part of `sampled` that the driver's figures really span; less at long intervals.
    pub observed: Seconds,
    pub memory_peak: Measured<Bytes>,
    pub had_process: bool,
    pub power_w: Option<f32>,
    pub energy_j: Option<f64>,
    pub sm_activity: Option<f32>,
    pub tensor_activity: Option<f32>,
    pub health: GpuHealth,
    /// Why sampling ended before the job did.
    pub interrupted: Option<Reason>,
    pub utilization_series: Series,
    pub memory_series: Series,
    pub power_series: Series,
}

impl GpuUsage {
    /// Returns a GPU of which nothing is measured yet, for other sources to fill in.
    pub fn blank(identity: GpuIdentity, reason: Reason) -> Self {
        Self {
            identity,
            sharing: GpuSharing::Exclusive,
            utilization: Measured::Missing(reason.clone()),
            sampled: Seconds::ZERO,
            observed: Seconds::ZERO,
            memory_peak: Measured::missing(reason),
            had_process: false,
            power_w: None,
            energy_j: None,
            sm_activity: None,
            tensor_activity: None,
            health: GpuHealth::default(),
            interrupted: None,
            utilization_series: Series::default(),
            memory_series: Series::default(),
            power_series: Series::default(),
        }
    }

    pub fn busy(&self) -> Option<f64> {
        self.utilization.value().map(|&share| share.into())
    }

    /// Whether work, a process or memory was ever seen on it. `None` if too little was measured to say.
    pub fn was_used(&self) -> Option<bool> {
        let memory = self.memory_peak.value();
        if self.had_process
            || self.busy().is_some_and(|busy| busy > 0.0)
            || memory.is_some_and(|&peak| peak > IDLE_MEMORY)
        {
            return Some(true);
        }
        (self.busy().is_some() && memory.is_some()).then_some(false)
    }

    pub fn memory_share(&self) -> Option<f64> {
        self.memory_peak.value()?.share_of(self.identity.memory_usable.or(self.identity.memory_total)?)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuHealth {
    pub peak_celsius: Option<u32>,
    /// Time at each temperature in steps of 5 C, from 60 C up: the step's lower edge, and how long.
    pub warm: Vec<(u32, Seconds)>,
    /// Time slowed by heat or by hardware. The power cap is normal and does not count.
    pub slowed: Seconds,
    pub uncorrected_ecc_errors: Option<u64>,
    pub xids: Vec<u64>,
    pub lost: bool,
}

impl GpuHealth {
    pub fn record_temperature(&mut self, celsius: u32, length: Seconds) {
        self.peak_celsius = self.peak_celsius.max(Some(celsius));
        let step = celsius.min(150) / 5 * 5;
        match self.warm.binary_search_by_key(&step, |&(from, _)| from) {
            Ok(index) => self.warm[index].1 += length,
            Err(index) if step >= 60 => self.warm.insert(index, (step, length)),
            Err(_) => {}
        }
    }
}

/// The GPUs of one step, on one node.
#[derive(Clone, Debug, PartialEq)]
pub struct StepGpuUsage {
    pub step: StepId,
    /// It is `None` if the step turned sampling off.
    pub interval: Option<Seconds>,
    pub elapsed: Seconds,
    pub gpus: u32,
    pub utilization: Option<f32>,
    pub memory_peak: Option<Bytes>,
}
