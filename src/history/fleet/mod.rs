//! What a cluster's jobs held, used and could free, summed up from a flat row for each run.

pub mod digest;
pub mod row;
mod scope;
pub mod source;
mod tally;
#[cfg(test)]
mod tests;
mod uptake;
mod weeks;
mod workloads;

use std::collections::BTreeMap;

use jiff::tz::TimeZone;

use crate::model::{JobId, Resource, RuleId, RunRow};
use uptake::{NameTag, Trail};
use workloads::Workloads;

pub use scope::{Period, Scope};
pub use tally::{Held, Tally, Waste};
pub use uptake::{AdviceTaken, TakenCut, Uptake};
pub use weeks::{Week, Weeks, monday_of};
pub use workloads::{WorkloadTally, Worst};

/// What each line of a report's table is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum By {
    User,
    Account,
    Partition,
    Qos,
    GpuType,
}

impl By {
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Account => "account",
            Self::Partition => "partition",
            Self::Qos => "qos",
            Self::GpuType => "gpu-type",
        }
    }

    fn line_of<'a>(self, row: &'a RunRow<'_>) -> &'a str {
        match self {
            Self::User => row.shown_user(),
            Self::Account => row.account.as_deref().unwrap_or("-"),
            Self::Partition => row.partition.as_deref().unwrap_or("-"),
            Self::Qos => row.qos.as_deref().unwrap_or("-"),
            Self::GpuType => row.gpu_type.as_deref().unwrap_or("(no GPU)"),
        }
    }
}

/// One run behind a line of the table.
pub struct JobLine {
    pub id: JobId,
    pub user: String,
    pub workload: String,
    pub tally: Tally,
    pub rules: Vec<RuleId>,
    pub next_request: String,
}

#[derive(Default)]
pub struct Line {
    pub tally: Tally,
    pub jobs: Worst<JobLine>,
}

pub struct Fleet {
    pub by: By,
    pub period: Period,
    pub total: Tally,
    pub workloads: Workloads,
    pub weeks: Weeks,
    /// Some partition bills by weights. Without them, Slurm bills a job for its CPUs.
    pub has_billing: bool,
    /// Some run's advice is known as it was given.
    pub has_given_advice: bool,
    lines: BTreeMap<String, Line>,
    jobs_kept: usize,
    /// What each finding could free, in the order of [`RuleId::ALL`].
    costs: [Waste; RuleId::ALL.len()],
    trail: Trail,
}

impl Fleet {
    /// Each line keeps its `jobs_kept` worst jobs.
    pub fn new(by: By, period: Period, jobs_kept: usize, zone: TimeZone) -> Self {
        Self {
            by,
            period,
            total: Tally::default(),
            workloads: Workloads::default(),
            weeks: Weeks::new(period, zone),
            has_billing: false,
            has_given_advice: false,
            lines: BTreeMap::new(),
            jobs_kept,
            costs: Default::default(),
            trail: Trail::default(),
        }
    }

    /// A run from before the period only tells what advice its workload had been given.
    pub fn add(&mut self, row: &RunRow<'_>) {
        let rules = rules_of(row);
        let hours = self.period.hours_of(row);
        let key = workloads::key_of(row);
        if hours.is_some() || self.period.until.is_none_or(|until| row.started_at < until) {
            self.trail.add(row, &rules, key as NameTag, hours);
        }
        let Some(hours) = hours else { return };

        let run = Tally::of(row, &rules, hours);
        self.total.add(&run);
        self.workloads.add(key, row, &run);
        self.weeks.add(row, &rules);
        self.add_costs(&rules, run.waste());
        self.has_given_advice |= row.was_given;
        self.has_billing |=
            row.billing.zip(row.cores.held).is_some_and(|(billing, cpus)| billing != cpus as u32);

        let name = self.by.line_of(row);
        let line = match self.lines.get_mut(name) {
            Some(line) => line,
            None => self.lines.entry(name.into()).or_default(),
        };
        line.tally.add(&run);
        line.jobs.offer(run.waste(), self.jobs_kept, || JobLine {
            id: row.id,
            user: row.shown_user().into(),
            workload: row.workload.to_string(),
            tally: run.clone(),
            rules,
            next_request: row.next_request.to_string(),
        });
    }

    /// What a run could free of each resource is laid on its first finding about that resource.
    fn add_costs(&mut self, rules: &[RuleId], waste: Waste) {
        for resource in [Resource::Gpus, Resource::Cores, Resource::Memory] {
            if let Some(&rule) = rules.iter().find(|rule| rule.explains_waste_of(resource)) {
                self.costs[rule as usize].0[resource as usize] += waste.0[resource as usize];
            }
        }
    }

    /// The line that could free the most comes first.
    pub fn lines(&self) -> Vec<(&str, &Line)> {
        let mut lines: Vec<_> = self.lines.iter().map(|(name, line)| (name.as_str(), line)).collect();
        lines.sort_by(|a, b| b.1.tally.compare(&a.1.tally));
        lines
    }

    pub fn costliest_findings(&self) -> Vec<(RuleId, Waste)> {
        let mut findings: Vec<_> =
            RuleId::ALL.into_iter().zip(self.costs).filter(|(_, waste)| waste.is_any()).collect();
        findings.sort_by(|a, b| b.1.compare(a.1));
        findings
    }

    /// Call it once, after the last run has been added.
    pub fn follow_advice(&mut self) -> Option<AdviceTaken> {
        self.has_given_advice.then(|| std::mem::take(&mut self.trail).follow())
    }
}

/// A rule that only a later release knows is left out.
pub fn rules_of(row: &RunRow<'_>) -> Vec<RuleId> {
    row.findings.split_whitespace().filter_map(RuleId::named).collect()
}
