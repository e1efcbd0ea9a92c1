//! Whether the cuts that users were advised to make were made, what that freed, and whether it did harm.
//!
//! A cut is taken when a later run of the workload goes at least halfway to the advised size from the least that any
//! run had before. Measured from the advised run itself, a workload that is sized for each input would seem to take advice.

use std::collections::HashMap;

use crate::model::{Bytes, JobState, Resource, RuleId, RunRow, Seconds};

/// Advice from this long before the period can be taken within it.
pub const LOOK_BACK: Seconds = Seconds(30.0 * 86_400.0);

/// The bits of a size for each resource, in the order of [`Resource::ALL`]. One that is absent is not a number.
type Sizes = [u32; 4];

/// A run in 32 bytes, since there may be millions.
#[derive(Clone, Copy)]
struct Step {
    workload: u64,
    started_at: u32,
    ended_at: u32,
    /// Its hours within the period. It is not a number for a run outside.
    hours: f32,
    /// These two are positions in [`Trail::shapes`].
    had: u32,
    advised: u32,
    name: NameTag,
}

/// A hash of the user and the workload's name, by which a report finds those again.
pub type NameTag = u32;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shape {
    sizes: Sizes,
    trouble: Trouble,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Trouble {
    None,
    OutOfMemory,
    TimedOut,
    /// The run failed or was slow, and its own summary blamed a cut.
    Blamed,
}

/// The runs that a report has read, in any order.
#[derive(Default)]
pub struct Trail {
    steps: Vec<Step>,
    shapes: Vec<Shape>,
    positions: HashMap<Shape, u32>,
}

/// What became of the advice to cut one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Uptake {
    /// These three count workloads that ran in the period.
    pub advised: u32,
    pub ran_again: u32,
    pub taken: u32,
    /// The runs that had such a cut, and those of them that it harmed.
    pub runs: u32,
    pub harmed_runs: u32,
    /// GPU-, core- or GiB-hours. A time limit frees nothing that can be counted.
    pub freed: f64,
}

/// One workload's cut of one resource.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TakenCut {
    pub name: NameTag,
    pub resource: Resource,
    /// The size before the advice, and that of the latest run with the cut, in the units of a row.
    pub from: f64,
    pub to: f64,
    pub uptake: Uptake,
}

#[derive(Debug, Default)]
pub struct AdviceTaken {
    /// They are in the order of [`Resource::ALL`].
    pub by_resource: [Uptake; 4],
    /// A few cuts for each resource: those that did harm, and then those that freed the most.
    pub cuts: Vec<TakenCut>,
}

const CUTS_KEPT: usize = 5;

impl Trail {
    /// `hours` is `None` for a run outside the period.
    pub fn add(&mut self, row: &RunRow<'_>, rules: &[RuleId], name: NameTag, hours: Option<f64>) {
        let sizes = |size: &dyn Fn(Resource) -> Option<f64>| {
            Resource::ALL.map(|resource| size(resource).map_or(f32::NAN, |size| size as f32).to_bits())
        };
        let trouble = match row.state {
            _ if row.state == JobState::OutOfMemory || rules.contains(&RuleId::OutOfMemory) => {
                Trouble::OutOfMemory
            }
            JobState::Timeout if !rules.contains(&RuleId::CutDidHarm) => Trouble::TimedOut,
            _ if rules.contains(&RuleId::CutDidHarm) => Trouble::Blamed,
            _ => Trouble::None,
        };
        let advised = sizes(&|resource| row.cuts.of(resource).filter(|_| row.was_given));
        let step = Step {
            workload: row.workload_key,
            started_at: row.started_at.0 as u32,
            ended_at: row.ended_at.0 as u32,
            hours: hours.map_or(f32::NAN, |hours| hours as f32),
            had: self.position_of(Shape { sizes: sizes(&|resource| row.had(resource)), trouble }),
            advised: self.position_of(Shape { sizes: advised, trouble: Trouble::None }),
            name,
        };
        self.steps.push(step);
    }

    fn position_of(&mut self, shape: Shape) -> u32 {
        *self.positions.entry(shape).or_insert_with(|| {
            self.shapes.push(shape);
            self.shapes.len() as u32 - 1
        })
    }

    fn size(&self, shape: u32, resource: Resource) -> Option<f64> {
        let size = f32::from_bits(self.shapes[shape as usize].sizes[resource as usize]);
        (!size.is_nan()).then_some(size.into())
    }

    pub fn follow(mut self) -> AdviceTaken {
        self.steps.sort_unstable_by_key(|step| (step.workload, step.started_at, step.ended_at));
        let mut taken = AdviceTaken::default();
        for resource in Resource::ALL {
            let mut cuts = Vec::new();
            let workloads = self.steps.chunk_by(|a, b| a.workload == b.workload);
            for runs in workloads.filter(|runs| runs.iter().any(|run| !run.hours.is_nan())) {
                let cut = self.follow_one(runs, resource);
                taken.by_resource[resource as usize].add(cut.uptake);
                if cut.uptake.taken > 0 {
                    let rank = |cut: &TakenCut| (cut.uptake.harmed_runs, cut.uptake.freed, cut.uptake.runs);
                    cuts.insert(cuts.partition_point(|kept| rank(kept) >= rank(&cut)), cut);
                    cuts.truncate(CUTS_KEPT);
                }
            }
            taken.cuts.extend(cuts);
        }
        taken
    }

    /// `runs` are one workload's, in the order that they started.
    fn follow_one(&self, runs: &[Step], resource: Resource) -> TakenCut {
        let mut cut =
            TakenCut { name: runs[0].name, resource, from: 0.0, to: 0.0, uptake: Uptake::default() };
        let advice_of = |run: &Step| Some((run.ended_at, self.size(run.advised, resource)?));
        let mut advice: Vec<(u32, f64)> = runs.iter().filter_map(advice_of).collect();
        advice.sort_by_key(|&(given_at, ..)| given_at);
        cut.uptake.advised = (!advice.is_empty()).into();

        let mut smallest = f64::INFINITY;
        let mut before_cut = None;
        for run in runs.iter().take_while(|_| !advice.is_empty()) {
            let Some(size) = self.size(run.had, resource) else { continue };
            let given = advice.partition_point(|&(given_at, ..)| given_at <= run.started_at);
            if let Some(&(_, advised)) = advice[..given].last() {
                cut.uptake.ran_again |= u32::from(!run.hours.is_nan());
                if size < smallest && smallest.is_finite() && size <= f64::midpoint(smallest, advised) {
                    before_cut.get_or_insert(smallest);
                }
            }
            smallest = smallest.min(size);
            if let Some(from) = before_cut.filter(|&from| size < from && !run.hours.is_nan()) {
                (cut.from, cut.to) = (from, size);
                self.count_run(run, &mut cut);
            }
        }
        cut
    }

    fn count_run(&self, run: &Step, cut: &mut TakenCut) {
        let is_harmed = match self.shapes[run.had as usize].trouble {
            Trouble::None => false,
            Trouble::OutOfMemory => cut.resource == Resource::Memory,
            Trouble::TimedOut => cut.resource == Resource::Time,
            Trouble::Blamed => true,
        };
        let unit = match cut.resource {
            Resource::Gpus | Resource::Cores => 1.0,
            Resource::Memory => Bytes::gib(1).as_f64(),
            Resource::Time => f64::INFINITY,
        };
        cut.uptake.taken = 1;
        cut.uptake.runs += 1;
        if is_harmed {
            cut.uptake.harmed_runs += 1;
        } else {
            cut.uptake.freed += (cut.from - cut.to) / unit * f64::from(run.hours);
        }
    }
}

impl Uptake {
    fn add(&mut self, other: Self) {
        self.advised += other.advised;
        self.ran_again += other.ran_again;
        self.taken += other.taken;
        self.runs += other.runs;
        self.harmed_runs += other.harmed_runs;
        self.freed += other.freed;
    }
}
