//! Decides when the probe is asked for samples, and for which devices.
#![forbid(unsafe_code)]

use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::ledger::{Ledger, SampleRow};
use super::link::Link;
use super::protocol::{Answer, Fence, Occasion, Question, Reply};
use super::recorder::When;
use super::step_line::StepLine;
use super::{backend, fence};
use crate::measure::host::programs::GpuHolding;
use crate::model::messages::{GpuAccess, StepStart};
use crate::model::{GpuMoment, GpuUsage, Measured, Seconds, StepGpuUsage, StepId};
use crate::sys::clock::Deadline;

/// A step's start or end brings a sample forward only if the last is at least this old.
const WORTH_A_SAMPLE: Seconds = Seconds(0.1);
/// The probe keeps back at most this many samples, and this share of the run so far: a crash would lose them.
const MAX_AHEAD: f64 = 9.0;
const MAX_SHARE_AHEAD: f64 = 0.125;
/// At longer intervals nothing is kept back, since a late fetch could then outlast the driver's memory of the load.
const LONGEST_KEPT_INTERVAL: Duration = Duration::from_secs(2);
const MAX_STEP_LINES: usize = 8;
const MAX_ACCESSES: usize = 256;

#[derive(Default)]
pub struct Gpus {
    link: Option<Link>,
    fence: Fence,
    /// Why the probe is gone for good.
    failure: Option<String>,
    /// What the extern step may open: the job's GPUs, also those that no step is given.
    jobs_access: Option<GpuAccess>,
    /// Each distinct access of a step, and when it began.
    accesses: Vec<(GpuAccess, Seconds)>,
    /// The present probe has been told of this many of them.
    resolved: usize,
    ledger: Ledger,
    interval: Option<Duration>,
    /// Sampling last began or went on at this time.
    resumed_at: Seconds,
    /// How long a sample may wait in the probe. Fetching several at once saves most of the wake-ups.
    slack: Seconds,
    /// How many samples the probe was last told to take unasked.
    ahead: u32,
    due: Option<Deadline>,
    /// This is the occasion of the next question. Any but the routine one is asked even while sampling is paused.
    occasion: Occasion,
    last_answer: Option<Seconds>,
    /// This is the interval and the occasion of the open question.
    asked: (Duration, Occasion),
    /// The run's last answer has come, and the probe has been told to end.
    has_ended: bool,
}

impl Gpus {
    /// Returns a sampler whose probe can open only the GPUs that it is to watch. That takes root.
    pub fn confined() -> Self {
        Self { fence: Fence::AroundFirstAccess, ..Self::default() }
    }

    pub fn step_started(&mut self, start: &StepStart, now: Seconds) {
        if start.step == StepId::EXTERN {
            self.jobs_access = Some(start.gpus.clone());
            return;
        }
        if start.gpus.positions.is_empty() {
            return;
        }
        // The extern step is told of no GPU, so what it may open means something only where devices are confined.
        let jobs = self.jobs_access.take().filter(|jobs| {
            !start.gpus.whole_job
                && (jobs.confined || start.gpus.confined)
                && jobs.vendor == start.gpus.vendor
        });
        if let Some(jobs) = jobs {
            let GpuAccess { shared, through_server, .. } = start.gpus;
            self.watch(&GpuAccess { shared, through_server, ..jobs }, now);
        }
        let access = self.watch(&start.gpus, now);
        if let Some(access) =
            access.filter(|_| start.own_interval && self.ledger.lines.len() < MAX_STEP_LINES)
        {
            self.ledger.lines.push(StepLine::new(start, access, now));
            // The answer tells the line which GPUs are its step's.
            self.resolved = self.resolved.min(access);
            self.mark_boundary();
        }
    }

    /// Watches the GPUs that the job may open, although no step has named them. That tells which they are only where
    /// devices are confined. Returns whether there are any.
    pub fn watch_whole_job(&mut self, now: Seconds) -> bool {
        let access = self.jobs_access.take_if(|jobs| jobs.confined && !jobs.permitted.is_empty());
        access.is_some_and(|access| self.watch(&access, now).is_some())
    }

    pub fn probe_pid(&self) -> Option<u32> {
        self.link.as_ref().map(Link::pid)
    }

    /// Returns the access's number. One probe serves one vendor, so another's GPUs are left out.
    pub fn watch(&mut self, access: &GpuAccess, now: Seconds) -> Option<usize> {
        if let Some(known) = self.accesses.iter().position(|(known, _)| known == access) {
            return Some(known);
        }
        let is_same_vendor = self.accesses.first().is_none_or(|(first, _)| first.vendor == access.vendor);
        (is_same_vendor && self.accesses.len() < MAX_ACCESSES).then(|| {
            self.accesses.push((access.clone(), now));
            self.due = Some(Deadline::after(Duration::ZERO));
            self.accesses.len() - 1
        })
    }

    pub fn step_ended(&mut self, step: StepId, now: Seconds) {
        if self.last_answer.is_some_and(|last| now - last >= WORTH_A_SAMPLE) {
            self.mark_boundary();
        }
        for line in &mut self.ledger.lines {
            line.end_if(step, now);
        }
    }

    fn mark_boundary(&mut self) {
        if self.link.is_some() && self.interval.is_some() {
            self.occasion = self.occasion.max(Occasion::Boundary);
        }
    }

    /// Has the last sample taken, after which the probe lets go of the GPUs.
    pub fn run_ended(&mut self, now: Seconds) {
        if self.link.is_none() || self.occasion.max(self.asked.1) == Occasion::End {
            return;
        }
        // If sampling was off for the run's last part, the driver's memory of that part is not wanted.
        if self.interval.is_none() {
            self.ledger.resume(now);
        }
        self.occasion = Occasion::End;
    }

    pub fn set_slack(&mut self, slack: Seconds) {
        if slack < self.slack && self.ahead > 0 {
            self.due = Some(Deadline::after(Duration::ZERO));
        }
        self.slack = slack;
    }

    fn may_keep_back(&self, now: Seconds) -> u32 {
        // Whose process is whose must be told as each sample is taken.
        let is_plain = self.resolved == self.accesses.len() && self.ledger.has_only_own_gpus();
        let interval = self.interval.filter(|&interval| is_plain && interval <= LONGEST_KEPT_INTERVAL);
        let slack = self.slack.min(now * MAX_SHARE_AHEAD);
        let samples = interval.and_then(|interval| slack.share_of(interval.into()));
        samples.map_or(0, |samples| (samples - 1.0).min(MAX_AHEAD) as u32)
    }

    /// `None` pauses sampling.
    pub fn set_interval(&mut self, interval: Option<Duration>, now: Seconds) {
        if interval == self.interval {
            return;
        }
        if interval.is_none() {
            self.mark_boundary();
        }
        if std::mem::replace(&mut self.interval, interval).is_none() {
            self.resumed_at = now;
            self.ledger.resume(now);
            self.mark_boundary();
        }
        self.due = Some(Deadline::after(Duration::ZERO));
    }

    /// A batch may be fetched half an interval early or late, and so shares a wake-up with other work.
    fn leeway(&self) -> Duration {
        self.interval.filter(|_| self.ahead > 0).unwrap_or_default() / 2
    }

    /// The latest time to call [`Self::sample_if_due`].
    pub fn next_sample(&self) -> Option<Deadline> {
        if self.accesses.is_empty() || self.failure.is_some() || self.has_ended || self.answers().is_some() {
            return None;
        }
        if self.occasion == Occasion::Routine {
            self.interval.and(self.due)
        } else {
            Some(Deadline::after(Duration::ZERO))
        }
    }

    pub fn sample_if_due(&mut self, now: Seconds) {
        if self.next_sample().is_none_or(|due| due.left() > self.leeway() * 2) {
            return;
        }
        // One new access a question keeps the question smaller than the pipe.
        let watch = self.accesses.get(self.resolved).map(|(access, _)| (self.resolved, access.clone()));
        let fence = if self.link.is_none() { self.fence.clone() } else { Fence::None };
        let occasion = std::mem::take(&mut self.occasion);
        let interval = self.interval.unwrap_or_default();
        self.ahead = self.may_keep_back(now);
        let question = Question { watch, fence, occasion, ahead: (self.ahead, interval) };
        let link = self.link.take().map_or_else(|| Link::start(self.interface()), Ok);
        match link.and_then(|mut link| link.ask(&question).map(|()| link)) {
            Ok(link) => self.link = Some(link),
            Err(error) => self.failure = Some(format!("the GPU probe could not be run: {error}")),
        }
        self.asked = (self.interval.unwrap_or(self.asked.0), occasion);
        self.due = Some(Deadline::after(interval * (self.ahead + 1) + self.leeway()));
    }

    fn interface(&self) -> &'static str {
        let vendor = self.accesses.first().and_then(|(access, _)| access.vendor);
        vendor.map_or("the GPU driver", backend::interface_name)
    }

    /// What to wait on while a question is open.
    pub fn answers(&self) -> Option<BorrowedFd<'_>> {
        self.link.as_ref()?.answers()
    }

    /// After [`Self::run_ended`], asks what is left to ask and waits for the answer. False if there is none to take.
    pub fn await_answer(&mut self, now: Seconds) -> bool {
        if self.occasion == Occasion::End {
            self.sample_if_due(now);
        }
        self.link.as_ref().is_some_and(Link::await_answer)
    }

    /// `job_processes` is called only if some GPU's processes must be told apart.
    pub fn take_answer(&mut self, now: Seconds, job_processes: impl FnOnce() -> Vec<u32>) -> Vec<SampleRow> {
        match self.link.as_mut().and_then(Link::read) {
            Some(Reply::Answer(answer)) => return self.record(answer, now, job_processes),
            Some(Reply::NeedsFence(fence)) => {
                self.close();
                self.fence = fence;
                self.resolved = 0;
                self.ledger.expect_new_probe();
                self.due = Some(Deadline::after(Duration::ZERO));
            }
            Some(Reply::Failed(reason)) => {
                self.close();
                self.failure = Some(reason);
            }
            None => {}
        }
        Vec::new()
    }

    fn record(
        &mut self,
        answer: Answer,
        now: Seconds,
        job_processes: impl FnOnce() -> Vec<u32>,
    ) -> Vec<SampleRow> {
        let mut since = self.resumed_at;
        if let Some(&(access, _)) = answer.watched.as_ref() {
            since = self.accesses.get(access).map_or(since, |&(_, began)| began.max(since));
            self.resolved += usize::from(access == self.resolved);
        }
        if self.resolved < self.accesses.len() {
            self.due = Some(Deadline::after(Duration::ZERO));
        }
        let (interval, occasion) = self.asked;
        if let (Occasion::End, Some(link)) = (occasion, &mut self.link) {
            link.dismiss();
            self.has_ended = true;
        }
        self.last_answer = Some(now);
        self.ledger.record(answer, When { now, interval: interval.into() }, since, job_processes)
    }

    /// Asks the probe to let go of the GPUs, kills it if it does not, and waits until it has ended.
    pub fn close(&mut self) {
        if let Some(link) = self.link.take() {
            link.close();
            if self.fence != Fence::None {
                fence::remove_unused();
            }
        }
    }

    /// Says why the GPUs cannot be sampled at present.
    pub fn trouble(&self) -> Option<String> {
        self.failure.clone().or_else(|| self.link.as_ref()?.trouble())
    }

    pub fn usage(&self) -> Measured<Vec<GpuUsage>> {
        let trouble = self.trouble();
        if !self.ledger.is_empty() || self.accesses.is_empty() {
            return Measured::Value(self.ledger.usage(trouble.as_deref()));
        }
        Measured::missing(trouble.unwrap_or_else(|| match (&self.link, self.last_answer) {
            (None, None) => "sampling was off; --gpu-sample turns it on".into(),
            (Some(_), None) => format!("the job ended before {} had started", self.interface()),
            (_, Some(_)) => format!("{} does not list the job's devices", self.interface()),
        }))
    }

    /// In the order of [`Self::usage`]. Nothing is known of the present while sampling is paused or broken.
    pub fn moments(&self) -> Vec<GpuMoment> {
        let mut moments = self.ledger.moments();
        if self.interval.is_none() || self.link.as_ref().is_none_or(|link| link.trouble().is_some()) {
            moments.fill(GpuMoment::default());
        }
        moments
    }

    /// Returns what each process held on the GPUs, in each sample since the last call that had news of it.
    pub fn take_holdings(&mut self) -> Vec<Vec<GpuHolding>> {
        std::mem::take(&mut self.ledger.holdings)
    }

    pub fn step_usage(&self) -> Vec<StepGpuUsage> {
        self.ledger.lines.iter().filter_map(StepLine::usage).collect()
    }
}
