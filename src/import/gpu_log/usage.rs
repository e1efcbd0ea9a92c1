//! Turns a log's samples into a job's GPU figures.

use anyhow::{Result, ensure};

use super::{GpuLog, Sample};
use crate::model::{
    Allocation, Bytes, GpuIdentity, GpuSharing, GpuUsage, JobId, JobNode, JobState, Measured, NodeReport,
    NodeUsage, Reason, Run, Seconds, Series, Submission, Timeline, UnixTime,
};

const ABSENT: Reason = Reason::NotInLog;
/// nvidia-smi's utilisation spans at most the last second.
const SAMPLE_SPAN: Seconds = Seconds(1.1);
/// A gap this many times the usual one means that the logger was not running.
const PAUSE: f64 = 10.0;

impl GpuLog {
    /// A job of which only the GPUs are known.
    pub fn alone(&self, name: &str) -> Run {
        let gpus: Vec<GpuUsage> =
            self.gpus.iter().map(|(identity, samples)| summarise(identity, samples, None)).collect();
        let is_timed = self.gpus.iter().flat_map(|(_, samples)| samples).any(|sample| sample.at.is_some());
        let length =
            self.gpus.iter().map(|(_, samples)| lengths(samples).sum()).fold(Seconds::ZERO, Seconds::max);
        let usage = NodeUsage {
            gpus: Measured::Value(gpus),
            ..NodeUsage::unsampled(UnixTime::default(), length, ABSENT)
        };
        Run {
            id: JobId::NONE,
            submission: Submission { name: Some(name.into()), ..Submission::default() },
            state: JobState::Ended,
            exit: None,
            started_at: UnixTime::default(),
            elapsed: if is_timed { length } else { Seconds::ZERO },
            request: Measured::missing(Reason::OnlyGpuLog),
            allocation: Allocation::default(),
            nodes: vec![JobNode {
                name: String::new(),
                cpus: None,
                report: NodeReport::Sampled(Box::new(usage)),
            }],
            ..Run::blank()
        }
    }

    /// Gives the job's first node the samples that fall within the run.
    pub fn join(&self, job: &mut Run) -> Result<()> {
        ensure!(job.has_run(), "job {} never ran, so the GPU log cannot be its own", job.id);
        let start = Some(job.started_at).filter(|start| start.0 > 0.0);
        let is_within = |sample: &&Sample| {
            sample
                .at
                .zip(start)
                .is_none_or(|(at, start)| (-1.0..=job.elapsed.0 + 1.0).contains(&(at.0 - start.0)))
        };
        let mut gpus = Vec::new();
        for (identity, samples) in &self.gpus {
            let samples: Vec<Sample> = samples.iter().filter(is_within).copied().collect();
            gpus.extend((!samples.is_empty()).then(|| summarise(identity, &samples, start)));
        }
        ensure!(
            !gpus.is_empty(),
            "no sample of the GPU log falls within job {}'s run; if it was written in another time zone, set TZ",
            job.id
        );
        if job
            .allocation
            .gpus
            .is_some_and(|allocated| gpus.len() as u32 > allocated.div_ceil(job.node_count()))
        {
            for gpu in &mut gpus {
                gpu.sharing = GpuSharing::Unconfirmed;
            }
        }
        let blank = NodeUsage::unsampled(job.started_at, job.elapsed, Reason::NotSampled);
        if let Some(node) = job.nodes.first_mut() {
            let usage = NodeUsage { gpus: Measured::Value(gpus), ..node.usage().cloned().unwrap_or(blank) };
            node.report = NodeReport::Sampled(Box::new(usage));
        }
        Ok(())
    }
}

/// The time that each sample stands for: since the one before, or the usual gap where that says nothing.
fn lengths(samples: &[Sample]) -> impl Iterator<Item = Seconds> {
    let gaps = samples
        .windows(2)
        .map(|pair| pair[0].at.zip(pair[1].at).map(|(earlier, later)| later.since(earlier)));
    let mut known: Vec<f64> = gaps.clone().flatten().map(|gap| gap.0).collect();
    known.sort_by(f64::total_cmp);
    // Times in whole seconds or minutes make most gaps zero, and then only their mean tells.
    let is_coarse = known.get(known.len() / 4) == Some(&0.0);
    let mean = known.iter().sum::<f64>() / known.len() as f64;
    let usual = Seconds(
        known
            .get(known.len() / 2)
            .map(|&median| if is_coarse { mean } else { median })
            .filter(|&gap| gap > 0.0)
            .unwrap_or(1.0),
    );
    let length = move |gap: Option<Seconds>| {
        gap.filter(|&gap| !is_coarse && gap > Seconds::ZERO && gap <= usual * PAUSE).unwrap_or(usual)
    };
    [None].into_iter().chain(gaps).map(length)
}

/// With `start`, the series count from then; without, they leave pauses out.
fn summarise(identity: &GpuIdentity, samples: &[Sample], start: Option<UnixTime>) -> GpuUsage {
    let mut now = Seconds::ZERO;
    let place = |(sample, length): (&Sample, Seconds)| {
        now = sample.at.zip(start).map_or(now + length, |(at, start)| at.since(start));
        (now, length)
    };
    let times: Vec<(Seconds, Seconds)> = samples.iter().zip(lengths(samples)).map(place).collect();
    let of = |figure: fn(&Sample) -> Option<f32>| {
        samples
            .iter()
            .zip(&times)
            .filter_map(move |(sample, &(end, length))| Some((f64::from(figure(sample)?), end, length)))
    };
    let during = |figure| of(figure).map(|(.., length)| length).sum::<Seconds>();
    let integral = |figure| of(figure).map(|(value, _, length)| value * length.0).reduce(|a, b| a + b);
    let mean = |figure| integral(figure).map(|sum| (sum / during(figure).0) as f32);
    let peak = |figure| of(figure).map(|(value, ..)| value).reduce(f64::max);
    let series = |figure, mut timeline: Timeline, unit: f64| -> Series {
        of(figure).for_each(|(value, end, length)| timeline.add(end, length, value * unit));
        timeline.series()
    };

    let mut usage = GpuUsage {
        utilization: Measured::from_option(mean(|sample| sample.utilization), ABSENT),
        sampled: during(|sample| sample.utilization),
        observed: of(|sample| sample.utilization).map(|(.., length)| length.min(SAMPLE_SPAN)).sum(),
        memory_peak: Measured::from_option(
            peak(|sample| sample.memory_mib).map(|mib| Bytes::mib(1) * mib),
            ABSENT,
        ),
        power_w: mean(|sample| sample.power_w),
        energy_j: if samples.len() > 1 && samples[0].at.is_some() {
            integral(|sample| sample.power_w)
        } else {
            None
        },
        utilization_series: series(|sample| sample.utilization, Timeline::of_means(), 1.0),
        memory_series: series(|sample| sample.memory_mib, Timeline::of_peaks(), Bytes::mib(1).as_f64()),
        power_series: series(|sample| sample.power_w, Timeline::of_means(), 1.0),
        ..GpuUsage::blank(identity.clone(), ABSENT)
    };
    of(|sample| sample.celsius)
        .for_each(|(celsius, _, length)| usage.health.record_temperature(celsius as u32, length));
    usage
}
