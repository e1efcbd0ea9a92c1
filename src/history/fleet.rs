//! What many jobs held against what they used. Hours that were not measured count as held, and as neither used nor wasted.

use std::collections::BTreeMap;

use crate::advice::{CORES_PER_GIB, CORES_PER_GPU};
use crate::model::{Bytes, GpuSharing, MemoryTotal, Run};

/// GPU-, core- or GiB-hours.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Held {
    pub hours: f64,
    pub measured: f64,
    /// This is the part of `measured` that was used.
    pub used: f64,
}

impl Held {
    fn of(hours: f64, share_used: Option<f64>) -> Self {
        Self {
            hours,
            measured: share_used.map_or(0.0, |_| hours),
            used: hours * share_used.unwrap_or(0.0).min(1.0),
        }
    }

    fn add(&mut self, other: Self) {
        *self = Self {
            hours: self.hours + other.hours,
            measured: self.measured + other.measured,
            used: self.used + other.used,
        };
    }

    pub fn share_used(self) -> Option<f64> {
        (self.measured > 0.0).then(|| self.used / self.measured)
    }

    pub fn share_measured(self) -> Option<f64> {
        (self.hours > 0.0).then(|| self.measured / self.hours)
    }

    pub fn idle(self) -> Option<f64> {
        (self.measured > 0.0).then_some(self.measured - self.used)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tally {
    pub jobs: u32,
    /// Those with a figure for all that they held.
    pub measured_jobs: u32,
    pub gpus: Held,
    pub cores: Held,
    /// A job counts as using its peak throughout, since it could not have asked for less.
    pub memory: Held,
    findings: BTreeMap<String, u32>,
}

impl Tally {
    /// One run, of which `hours` count.
    pub fn of(job: &Run, rules: Vec<String>, hours: f64) -> Self {
        let own = job.gpus().filter(|(_, gpu)| gpu.sharing != GpuSharing::Shared);
        let mut gpus = Held::default();
        let mut listed = 0;
        let mut known = 0;
        for (node, gpu) in own {
            let busy =
                if node.sampled(gpu) && gpu.sharing == GpuSharing::Exclusive { gpu.busy() } else { None };
            gpus.add(Held::of(hours, busy));
            listed += 1;
            known += u32::from(busy.is_some());
        }
        let held = job.allocation.gpus.unwrap_or(0).max(listed);
        gpus.add(Held::of(hours * f64::from(held - listed), None));

        let cpu = job.cpu().value().filter(|cpu| cpu.complete).and_then(|cpu| cpu.efficiency);
        let peak =
            job.memory().value().copied().filter(|memory| memory.complete).filter(MemoryTotal::is_known);
        let memory = peak.and_then(|peak| peak.all_nodes.share_of(job.allocation.memory?));
        let gib = job.allocation.memory.and_then(|memory| memory.share_of(Bytes::gib(1))).unwrap_or(0.0);
        Self {
            jobs: 1,
            measured_jobs: (cpu.is_some() && peak.is_some() && known == held).into(),
            gpus,
            cores: Held::of(hours * f64::from(job.allocation.cpus.unwrap_or(0)), cpu),
            memory: Held::of(hours * gib, memory),
            findings: rules.into_iter().map(|rule| (rule, 1)).collect(),
        }
    }

    fn add(&mut self, other: &Self) {
        self.jobs += other.jobs;
        self.measured_jobs += other.measured_jobs;
        self.gpus.add(other.gpus);
        self.cores.add(other.cores);
        self.memory.add(other.memory);
        for (rule, jobs) in &other.findings {
            *self.findings.entry(rule.clone()).or_default() += jobs;
        }
    }

    pub fn share_measured(&self) -> f64 {
        f64::from(self.measured_jobs) / f64::from(self.jobs.max(1))
    }

    /// Each rule and the number of jobs that it fired for, the commonest first.
    pub fn findings(&self) -> Vec<(&str, u32)> {
        let mut findings: Vec<_> = self.findings.iter().map(|(rule, &jobs)| (rule.as_str(), jobs)).collect();
        findings.sort_by_key(|&(_, jobs)| std::cmp::Reverse(jobs));
        findings
    }

    fn weigh(&self, hours: fn(Held) -> f64) -> f64 {
        hours(self.gpus) * CORES_PER_GPU + hours(self.cores) + hours(self.memory) * CORES_PER_GIB
    }

    fn waste(&self) -> f64 {
        self.weigh(|held| held.idle().unwrap_or(0.0))
    }
}

#[derive(Debug, Default)]
pub struct Fleet {
    pub total: Tally,
    rows: BTreeMap<String, Tally>,
    /// The key is the user, and then the script or the name.
    workloads: BTreeMap<(String, String), Tally>,
}

impl Fleet {
    pub fn add(&mut self, row: String, user: String, workload: String, run: &Tally) {
        self.total.add(run);
        self.rows.entry(row).or_default().add(run);
        self.workloads.entry((user, workload)).or_default().add(run);
    }

    /// The largest holder first.
    pub fn rows(&self) -> Vec<(&str, &Tally)> {
        let mut rows: Vec<_> = self.rows.iter().map(|(name, tally)| (name.as_str(), tally)).collect();
        rows.sort_by(|a, b| b.1.weigh(|held| held.hours).total_cmp(&a.1.weigh(|held| held.hours)));
        rows
    }

    /// The user, the name and the tally of the workloads that left the most idle.
    pub fn most_wasteful(&self, count: usize) -> Vec<(&str, &str, &Tally)> {
        let wasteful = self.workloads.iter().filter(|(_, tally)| tally.waste() > 0.0);
        let mut workloads: Vec<_> =
            wasteful.map(|((user, name), tally)| (user.as_str(), name.as_str(), tally)).collect();
        workloads.sort_by(|a, b| b.2.waste().total_cmp(&a.2.waste()));
        workloads.truncate(count);
        workloads
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Measured;
    use crate::model::fixtures::Spec;

    #[test]
    fn a_gpu_that_was_not_measured_is_held_but_neither_used_nor_wasted() {
        let spec = Spec::with_gpus(2, &[0.5]);
        let unseen = spec.run_with(|usage| usage.gpus = Measured::missing("no driver"));
        let mut fleet = Fleet::default();
        for (name, job) in [("seen", spec.run()), ("unseen", unseen)] {
            fleet.add("ana".into(), "ana".into(), name.into(), &Tally::of(&job, Vec::new(), 1.0));
        }
        assert_eq!(fleet.total.gpus, Held { hours: 4.0, measured: 2.0, used: 0.5 });
        assert_eq!((fleet.total.jobs, fleet.total.measured_jobs), (2, 1));
        let wasteful: Vec<_> =
            fleet.most_wasteful(5).iter().map(|(_, name, tally)| (*name, tally.gpus.idle())).collect();
        assert_eq!(wasteful, [("seen", Some(1.5)), ("unseen", None)]);
    }
}
