//! Samples a job's GPUs, through a probe process that alone loads NVML.

#[cfg(all(test, feature = "bench"))]
mod bench;
mod link;
pub mod nvidia;
mod protocol;
mod recorder;
mod step_line;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use crate::model::messages::{GpuAccess, StepStart};
use crate::model::{GpuMoment, GpuUsage, Measured, Seconds, StepGpuUsage, StepId};
use crate::sys::clock::Deadline;
use link::Link;
use protocol::{Answer, GpuReading, Question};
use recorder::{GpuRecorder, Ownership};
use step_line::StepLine;

pub use recorder::SampleRow;

/// A step's end brings a sample forward only if the last is at least this old.
const WORTH_A_SAMPLE: Seconds = Seconds(0.1);
/// The probe keeps back at most this many samples, and this share of the run so far: a crash would lose them.
const MAX_AHEAD: f64 = 9.0;
const MAX_SHARE_AHEAD: f64 = 0.125;
const MAX_STEP_LINES: usize = 8;
const MAX_ACCESSES: usize = 256;

#[derive(Default)]
pub struct Gpus {
    link: Option<Link>,
    /// Why the probe is gone for good.
    failure: Option<String>,
    /// What the extern step may open: the job's GPUs, also those that no step is given.
    jobs_access: Option<GpuAccess>,
    /// Each distinct access of a step, and the recorders that it turned out to mean.
    accesses: Vec<(GpuAccess, Option<Vec<usize>>)>,
    recorders: Vec<GpuRecorder>,
    lines: Vec<StepLine>,
    ownership: Ownership,
    interval: Option<Duration>,
    /// How long a sample may wait in the probe. Fetching several at once saves most of the wake-ups.
    slack: Seconds,
    /// How many samples the probe was last told to take unasked.
    ahead: u32,
    due: Option<Deadline>,
    /// When the last answer came, if sampling has gone on since.
    last_answer: Option<Seconds>,
    /// The interval when the open question was asked.
    asked_with: Option<Duration>,
}

impl Gpus {
    pub fn step_started(&mut self, start: &StepStart, now: Seconds) {
        if start.step == StepId::EXTERN {
            self.jobs_access = Some(start.gpus.clone());
            return;
        }
        if start.gpus.positions.is_empty() {
            return;
        }
        // The extern step is told of no GPU, so what it may open means something only where devices are confined.
        let jobs = self
            .jobs_access
            .take()
            .filter(|jobs| !start.gpus.whole_job && (jobs.confined || start.gpus.confined));
        if let Some(jobs) = jobs {
            self.watch(&GpuAccess { shared: start.gpus.shared, mps: start.gpus.mps, ..jobs });
        }
        let access = self.watch(&start.gpus);
        if let Some(access) = access.filter(|_| start.own_interval && self.lines.len() < MAX_STEP_LINES) {
            self.lines.push(StepLine::new(start, access, now));
            self.sample_now(now);
        }
    }

    pub fn probe_pid(&self) -> Option<u32> {
        self.link.as_ref().map(Link::pid)
    }

    pub fn watch(&mut self, access: &GpuAccess) -> Option<usize> {
        self.accesses.iter().position(|(known, _)| known == access).or_else(|| {
            (self.accesses.len() < MAX_ACCESSES).then(|| {
                self.accesses.push((access.clone(), None));
                self.due = Some(Deadline::after(Duration::ZERO));
                self.accesses.len() - 1
            })
        })
    }

    pub fn step_ended(&mut self, step: StepId, now: Seconds) {
        self.sample_now(now);
        for line in &mut self.lines {
            line.end_if(step, now);
        }
    }

    pub fn set_slack(&mut self, slack: Seconds) {
        if slack < self.slack && self.ahead > 0 {
            self.due = Some(Deadline::after(Duration::ZERO));
        }
        self.slack = slack;
    }

    fn may_keep_back(&self, now: Seconds) -> u32 {
        // Whose process is whose must be told as each sample is taken.
        let is_plain = self.accesses.iter().all(|(_, gpus)| gpus.is_some())
            && self.recorders.iter().all(GpuRecorder::is_all_ours);
        let slack = self.slack.min(now * MAX_SHARE_AHEAD);
        let samples = self.interval.filter(|_| is_plain).and_then(|interval| slack.share_of(interval.into()));
        samples.map_or(0, |samples| (samples - 1.0).min(MAX_AHEAD) as u32)
    }

    /// `None` pauses sampling.
    pub fn set_interval(&mut self, interval: Option<Duration>, now: Seconds) {
        if interval != self.interval {
            if self.interval.is_none() {
                self.last_answer = None;
            } else if interval.is_none() && self.ahead > 0 {
                self.slack = Seconds::ZERO;
                self.sample_now(now);
            }
            self.interval = interval;
            self.due = Some(Deadline::after(Duration::ZERO));
        }
    }

    fn can_ask(&self) -> bool {
        self.interval.is_some()
            && !self.accesses.is_empty()
            && self.failure.is_none()
            && self.answers().is_none()
    }

    /// A batch may be fetched half an interval early or late, and so shares a wake-up with other work.
    fn leeway(&self) -> Duration {
        self.interval.filter(|_| self.ahead > 0).unwrap_or_default() / 2
    }

    /// The latest time to call [`Self::sample_if_due`].
    pub fn next_sample(&self) -> Option<Deadline> {
        self.due.filter(|_| self.can_ask())
    }

    pub fn sample_if_due(&mut self, now: Seconds) {
        if self.next_sample().is_some_and(|due| due.left() <= self.leeway() * 2) {
            self.ask(now, false);
        }
    }

    pub fn sample_now(&mut self, now: Seconds) {
        if self.can_ask() && self.last_answer.is_some_and(|last| now - last >= WORTH_A_SAMPLE) {
            self.ask(now, true);
        }
    }

    fn ask(&mut self, now: Seconds, thorough: bool) {
        // One new access a question keeps the question smaller than the pipe.
        let unresolved = self.accesses.iter().enumerate().find(|(_, (_, gpus))| gpus.is_none());
        let watch = unresolved.map(|(index, (access, _))| (index, access.clone()));
        self.ahead = self.may_keep_back(now);
        let question = Question { watch, thorough, ahead: (self.ahead, self.interval.unwrap_or_default()) };
        let link = self.link.take().map_or_else(Link::start, Ok);
        match link.and_then(|mut link| link.ask(&question).map(|()| link)) {
            Ok(link) => self.link = Some(link),
            Err(error) => self.failure = Some(format!("the GPU probe could not be run: {error}")),
        }
        self.asked_with = self.interval;
        self.due = self.interval.map(|interval| Deadline::after(interval * (self.ahead + 1) + self.leeway()));
    }

    /// What to wait on while a question is open.
    pub fn answers(&self) -> Option<BorrowedFd<'_>> {
        self.link.as_ref()?.answers()
    }

    /// Waits a moment for the open question's answer. False if there is none to take.
    pub fn await_answer(&self) -> bool {
        self.link.as_ref().is_some_and(Link::await_answer)
    }

    /// `job_processes` is called only if some GPU's processes must be told apart.
    pub fn take_answer(&mut self, now: Seconds, job_processes: impl FnOnce() -> Vec<u32>) -> Vec<SampleRow> {
        match self.link.as_mut().map(Link::read) {
            Some(Ok(Some(answer))) => return self.record(answer, now, job_processes),
            Some(Err(reason)) => {
                self.close();
                self.failure = Some(reason);
            }
            _ => {}
        }
        Vec::new()
    }

    fn record(
        &mut self,
        answer: Answer,
        now: Seconds,
        job_processes: impl FnOnce() -> Vec<u32>,
    ) -> Vec<SampleRow> {
        let known = self.recorders.len();
        for (age, readings) in answer.earlier {
            // Those from before a pause have no place in the run's time.
            if let Some(last) = self.last_answer {
                self.record_sample(readings, known, (now - age.into()).max(last));
            }
        }
        self.recorders.extend(answer.new_devices.into_iter().map(GpuRecorder::new));
        if let Some((access, gpus)) = answer.watched {
            if let Some((_, resolved)) = self.accesses.get_mut(access) {
                *resolved = Some(gpus);
            }
            if self.accesses.iter().any(|(_, gpus)| gpus.is_none()) {
                self.due = Some(Deadline::after(Duration::ZERO));
            }
        }
        if self
            .recorders
            .iter()
            .zip(&answer.readings)
            .any(|(recorder, reading)| recorder.needs_ownership(reading))
        {
            self.ownership.update(job_processes());
        }
        self.record_sample(answer.readings, known, now)
    }

    /// The first `known` devices have been read before.
    fn record_sample(&mut self, readings: Vec<GpuReading>, known: usize, now: Seconds) -> Vec<SampleRow> {
        // A first reading only starts the count: what it spans may be another job's.
        let length = self.last_answer.replace(now).map_or(Seconds::ZERO, |last| now - last);
        let interval = self.asked_with.map_or(Seconds::ZERO, Seconds::from);
        let mut rows = Vec::new();
        for (index, (recorder, reading)) in self.recorders.iter_mut().zip(readings).enumerate() {
            let length = if index < known { length } else { Seconds::ZERO };
            let row = recorder.record(reading, now, length, interval, &self.ownership);
            for line in &mut self.lines {
                if self.accesses[line.access].1.as_ref().is_some_and(|gpus| gpus.contains(&index)) {
                    line.record(index, &row, now, length);
                }
            }
            rows.push(row);
        }
        rows
    }

    /// Asks the probe to let go of the GPUs, and kills it if it does not.
    pub fn close(&mut self) {
        if let Some(link) = self.link.take() {
            link.close();
        }
    }

    /// Says why the GPUs cannot be sampled at present.
    pub fn trouble(&self) -> Option<String> {
        self.failure.clone().or_else(|| self.link.as_ref()?.trouble())
    }

    pub fn usage(&self) -> Measured<Vec<GpuUsage>> {
        let trouble = self.trouble();
        if !self.recorders.is_empty() || self.accesses.is_empty() {
            let mut gpus: Vec<_> =
                self.recorders.iter().map(|recorder| recorder.usage(trouble.as_deref())).collect();
            gpus.sort_by_key(|gpu| gpu.identity.index);
            return Measured::Value(gpus);
        }
        Measured::missing(trouble.unwrap_or_else(|| {
            match (&self.link, self.accesses.iter().any(|(_, gpus)| gpus.is_some())) {
                (None, _) => "sampling was off; --gpu-sample turns it on",
                (Some(_), false) => "the job ended before NVML had started",
                (Some(_), true) => "NVML does not list the job's devices",
            }
            .into()
        }))
    }

    /// In the order of [`Self::usage`]. Nothing is known of the present while sampling is paused or broken.
    pub fn moments(&self) -> Vec<GpuMoment> {
        let is_current =
            self.interval.is_some() && self.link.as_ref().is_some_and(|link| link.trouble().is_none());
        let mut recorders: Vec<_> = self.recorders.iter().collect();
        recorders.sort_by_key(|recorder| recorder.index());
        recorders
            .iter()
            .map(|recorder| if is_current { recorder.latest } else { GpuMoment::default() })
            .collect()
    }

    pub fn step_usage(&self) -> Vec<StepGpuUsage> {
        self.lines.iter().filter_map(StepLine::usage).collect()
    }
}
