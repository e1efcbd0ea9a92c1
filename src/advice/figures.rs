//! The figures that a group's runs are compared by, and the runs that stand out in them.

use super::facts::Facts;
use crate::model::{Bytes, JobId, Resource, Spread};

/// At most this share of the runs are "a few", and they stand out if they need this many times what the rest do.
const FEW: f64 = 0.25;
const OUTLIER: f64 = 2.0;
/// No run stands out with less than this.
const SMALLEST_MEMORY: Bytes = Bytes::mib(100);
const SHORTEST_SECONDS: f64 = 300.0;

/// What one run used.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub seconds: Option<f64>,
    pub cores: Option<f64>,
    /// The peak on a node, in bytes.
    pub memory: Option<f64>,
    pub gpu_utilization: Option<f64>,
}

pub type Figure = fn(&Figures) -> Option<f64>;

impl Figures {
    pub const SECONDS: Figure = |run| run.seconds;
    pub const CORES: Figure = |run| run.cores;
    pub const MEMORY: Figure = |run| run.memory;
    pub const GPU_UTILIZATION: Figure = |run| run.gpu_utilization;

    pub(super) fn of(facts: &Facts<'_>) -> Self {
        let gpu_loads = Spread::of(facts.job.gpus().filter_map(|(_, gpu)| gpu.busy()));
        Self {
            seconds: facts.job.known_elapsed().map(|elapsed| elapsed.0),
            cores: facts.cpu.map(|cpu| cpu.cores),
            memory: facts.memory.map(|memory| memory.peak.as_f64()),
            gpu_utilization: gpu_loads.map(|loads| loads.median),
        }
    }
}

/// Returns the few runs that are far above the rest, each with the resource that it stands out in.
pub fn outliers(ids: &[JobId], figures: &[Figures]) -> Vec<(JobId, Resource)> {
    let mut outliers = Vec::new();
    for (resource, figure, smallest) in [
        (Resource::Memory, Figures::MEMORY, SMALLEST_MEMORY.as_f64()),
        (Resource::Time, Figures::SECONDS, SHORTEST_SECONDS),
    ] {
        let mut values: Vec<(f64, JobId)> =
            figures.iter().zip(ids).filter_map(|(run, &id)| Some((figure(run)?, id))).collect();
        values.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        let few = (values.len() as f64 * FEW) as usize;
        let gap_after = |count: usize| values[count - 1].0 / values[count].0.max(smallest / OUTLIER);
        let before_widest_gap = (1..=few).max_by(|&a, &b| gap_after(a).total_cmp(&gap_after(b)));
        let count = before_widest_gap.filter(|&count| gap_after(count) >= OUTLIER).unwrap_or(0);
        outliers.extend(values[..count].iter().map(|&(_, id)| (id, resource)));
    }
    outliers.sort_unstable();
    outliers
}
