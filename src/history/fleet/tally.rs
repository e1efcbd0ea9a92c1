//! What many runs held against what they used. Hours that were not measured count as held, and as neither used nor wasted.

use std::cmp::{Ordering, Reverse};

use crate::advice::CORES_PER_GIB;
use crate::model::{Bytes, Holding, Resource, RuleId, RunRow};

/// GPU-, core- or GiB-hours.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Held {
    pub hours: f64,
    pub measured: f64,
    /// These two are parts of `measured`.
    pub used: f64,
    pub freeable: f64,
}

impl Held {
    fn of(holding: Holding, hours_each: f64) -> Self {
        let measured = holding.measured.unwrap_or_default();
        Self {
            hours: holding.held.unwrap_or(0.0) * hours_each,
            measured: measured.of * hours_each,
            used: measured.used * hours_each,
            freeable: measured.freeable * hours_each,
        }
    }

    fn add(&mut self, other: Self) {
        self.hours += other.hours;
        self.measured += other.measured;
        self.used += other.used;
        self.freeable += other.freeable;
    }

    /// Returns `hours` unless nothing was measured, so that unknown is never zero.
    pub fn if_measured(self, hours: f64) -> Option<f64> {
        (self.measured > 0.0).then_some(hours)
    }

    pub fn share_used(self) -> Option<f64> {
        self.if_measured(self.used / self.measured)
    }

    pub fn share_measured(self) -> Option<f64> {
        (self.hours > 0.0).then(|| self.measured / self.hours)
    }
}

/// The GPU-, core- and GiB-hours that could be freed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Waste(pub [f64; 3]);

impl Waste {
    /// GPUs come first, however much else there is.
    pub fn compare(self, other: Self) -> Ordering {
        self.0[0].total_cmp(&other.0[0]).then(self.apart_from_gpus().total_cmp(&other.apart_from_gpus()))
    }

    /// Returns the cores and the memory together, in core-hours.
    pub fn apart_from_gpus(self) -> f64 {
        self.0[1] + self.0[2] * CORES_PER_GIB
    }

    pub fn is_any(self) -> bool {
        self.0.iter().any(|&hours| hours > 0.0)
    }

    pub fn add(&mut self, other: Self) {
        self.0 = [0, 1, 2].map(|resource| self.0[resource] + other.0[resource]);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub jobs: u32,
    /// Those with a figure for all that they held.
    pub measured_jobs: u32,
    pub gpus: Held,
    pub cores: Held,
    pub memory: Held,
    pub billing_hours: f64,
    /// The number of jobs that each rule fired for, in the order of [`RuleId::ALL`].
    findings: [u32; RuleId::ALL.len()],
}

impl Tally {
    /// One run, of which `hours` count.
    pub fn of(row: &RunRow<'_>, rules: &[RuleId], hours: f64) -> Self {
        let mut findings = [0; RuleId::ALL.len()];
        for &rule in rules {
            findings[rule as usize] = 1;
        }
        Self {
            jobs: 1,
            measured_jobs: row.is_measured().into(),
            gpus: Held::of(row.gpus, hours),
            cores: Held::of(row.cores, hours),
            memory: Held::of(row.memory, hours / Bytes::gib(1).as_f64()),
            billing_hours: row.billing.map_or(0.0, f64::from) * hours,
            findings,
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.measured_jobs += other.measured_jobs;
        self.gpus.add(other.gpus);
        self.cores.add(other.cores);
        self.memory.add(other.memory);
        self.billing_hours += other.billing_hours;
        for (jobs, more) in self.findings.iter_mut().zip(other.findings) {
            *jobs += more;
        }
    }

    /// Returns the three in the order of [`Waste`].
    pub fn resources(&self) -> [Held; 3] {
        [self.gpus, self.cores, self.memory]
    }

    pub fn waste(&self) -> Waste {
        Waste(self.resources().map(|held| held.freeable))
    }

    pub fn share_measured(&self) -> f64 {
        f64::from(self.measured_jobs) / f64::from(self.jobs.max(1))
    }

    pub fn jobs_with(&self, rule: RuleId) -> u32 {
        self.findings[rule as usize]
    }

    /// Each rule and the number of jobs that it fired for, the commonest first.
    pub fn findings(&self) -> Vec<(RuleId, u32)> {
        let mut findings: Vec<_> =
            RuleId::ALL.into_iter().zip(self.findings).filter(|&(_, jobs)| jobs > 0).collect();
        findings.sort_by_key(|&(rule, jobs)| Reverse((jobs, rule.explains_waste_of(Resource::Gpus))));
        findings
    }

    /// Orders by what could be freed, and where that is the same by what was held.
    pub fn compare(&self, other: &Self) -> Ordering {
        let held = |tally: &Self| Waste(tally.resources().map(|held| held.hours));
        self.waste().compare(other.waste()).then(held(self).compare(held(other)))
    }
}
