//! Tells GPUs apart in a log that does not name them.

use super::{GpuLog, Sample};
use crate::model::GpuIdentity;

impl GpuLog {
    /// With no index or UUID, several GPUs show as regular bursts of rows with nearly the same time.
    pub(super) fn separate_unnamed_gpus(&mut self) {
        let [(identity, samples)] = self.gpus.as_slice() else { return };
        let gap = |a: &Sample, b: &Sample| a.at.zip(b.at).map_or(f64::INFINITY, |(a, b)| (b.0 - a.0).abs());
        let mut gaps: Vec<f64> = samples.windows(2).map(|pair| gap(&pair[0], &pair[1])).collect();
        gaps.sort_by(f64::total_cmp);
        let Some(&long) =
            gaps.get(gaps.len() * 19 / 20).filter(|long| long.is_finite() && identity.uuid.is_empty())
        else {
            return;
        };
        let bursts: Vec<&[Sample]> = samples.chunk_by(|a, b| gap(a, b) < long * 0.2).collect();
        let count = bursts[0].len();
        if count < 2
            || bursts.len() < 3
            || bursts.iter().filter(|burst| burst.len() == count).count() * 10 < bursts.len() * 9 - 9
        {
            return;
        }
        let gpu = |index: usize| {
            let samples = bursts.iter().filter_map(|burst| burst.get(index).copied()).collect();
            (GpuIdentity { index: index as u32, ..identity.clone() }, samples)
        };
        self.gpus = (0..count).map(gpu).collect();
        self.warnings.push(format!("the log has no index column; its rows come in bursts of {count}, which are taken to be {count} GPUs"));
    }
}
