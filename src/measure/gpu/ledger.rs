//! All that the probe's answers add up to: each GPU's figures, and those of the steps that asked for their own.
#![forbid(unsafe_code)]

use super::frameworks::Frameworks;
use super::protocol::{Answer, Reading, Watched};
use super::recorder::{GpuRecorder, Ownership, When};
use super::step_line::StepLine;
use crate::measure::host::programs::GpuHolding;
use crate::model::{GpuIdentity, GpuMoment, GpuUsage, Seconds};

/// One sample of one GPU, as far as it is the job's.
pub struct SampleRow {
    pub device: GpuIdentity,
    pub sample: GpuMoment,
}

#[derive(Default)]
pub struct Ledger {
    recorders: Vec<GpuRecorder>,
    /// For each of the present probe's devices, this is the position of its recorder.
    announced: Vec<usize>,
    pub lines: Vec<StepLine>,
    ownership: Ownership,
    frameworks: Frameworks,
    /// Each item is a sample in which some process's holding had changed.
    pub holdings: Vec<Vec<GpuHolding>>,
}

impl Ledger {
    pub fn is_empty(&self) -> bool {
        self.recorders.is_empty()
    }

    pub fn has_only_own_gpus(&self) -> bool {
        self.recorders.iter().all(GpuRecorder::is_all_ours)
    }

    /// A new probe announces its devices again, and they go on in the recorders that they had.
    pub fn expect_new_probe(&mut self) {
        self.announced.clear();
    }

    pub fn resume(&mut self, now: Seconds) {
        for (gpu, recorder) in self.recorders.iter_mut().enumerate() {
            let settled = recorder.resume(now);
            for line in &mut self.lines {
                line.record_load(gpu, &settled);
            }
        }
    }

    /// Returns the rows of the answer's latest sample. Its new devices have been the job's `since` that time.
    /// `job_processes` is called only if some GPU's processes must be told apart.
    pub fn record(
        &mut self,
        answer: Answer,
        when: When,
        since: Seconds,
        job_processes: impl FnOnce() -> Vec<u32>,
    ) -> Vec<SampleRow> {
        for (age, readings) in answer.earlier {
            self.record_sample(readings, When { now: when.now - age.into(), ..when });
        }
        for device in answer.new_devices {
            self.announce(device, since);
        }
        if let Some((access, devices)) = answer.watched {
            let gpus: Vec<usize> =
                devices.iter().filter_map(|&device| self.announced.get(device).copied()).collect();
            for line in self.lines.iter_mut().filter(|line| line.access == access) {
                line.own_gpus.clone_from(&gpus);
            }
        }
        let mut devices = self.announced.iter().zip(&answer.readings);
        if devices.any(|(&gpu, reading)| self.recorders[gpu].needs_ownership(reading)) {
            self.ownership.update(job_processes(), when.now);
        }
        let moments = self.record_sample(answer.readings, when);
        let row = |(&gpu, sample): (&usize, _)| SampleRow {
            device: self.recorders[gpu].identity().clone(),
            sample,
        };
        self.announced.iter().zip(moments).map(row).collect()
    }

    fn announce(&mut self, device: Watched, since: Seconds) {
        let is_it = |known: &GpuIdentity| {
            (known.index, &known.uuid) == (device.identity.index, &device.identity.uuid)
        };
        let known = self.recorders.iter().position(|recorder| is_it(recorder.identity()));
        self.announced.push(known.unwrap_or(self.recorders.len()));
        if known.is_none() {
            self.recorders.push(GpuRecorder::new(device, since));
        }
    }

    fn record_sample(&mut self, readings: Vec<Reading>, when: When) -> Vec<GpuMoment> {
        let mut moments = Vec::with_capacity(readings.len());
        let mut has_new_holdings = false;
        for (&gpu, reading) in self.announced.iter().zip(readings) {
            let recorder = &mut self.recorders[gpu];
            let recorded = recorder.record(reading, when, &self.ownership);
            self.frameworks.look_at(&recorder.process_ids);
            for line in &mut self.lines {
                line.record_load(gpu, &recorded.settled);
                line.record_memory(gpu, recorded.moment.memory, when.now, recorded.length);
            }
            moments.push(recorded.moment);
            has_new_holdings |= recorded.has_new_holdings;
        }
        if has_new_holdings {
            self.holdings.push(self.recorders.iter().flat_map(GpuRecorder::holdings).collect());
        }
        moments
    }

    fn in_node_order(&self) -> Vec<&GpuRecorder> {
        let mut recorders: Vec<_> = self.recorders.iter().collect();
        recorders.sort_by_key(|recorder| recorder.identity().index);
        recorders
    }

    /// `trouble` is why the probe stopped giving readings, if it has.
    pub fn usage(&self, trouble: Option<&str>) -> Vec<GpuUsage> {
        let usage = |recorder: &GpuRecorder| GpuUsage {
            frameworks: self.frameworks.of(&recorder.process_ids),
            ..recorder.usage(trouble)
        };
        self.in_node_order().into_iter().map(usage).collect()
    }

    /// They are in the order of [`Self::usage`].
    pub fn moments(&self) -> Vec<GpuMoment> {
        self.in_node_order().into_iter().map(GpuRecorder::moment).collect()
    }
}
