//! What each stretch of a run asked of the job. The stretches follow the stages, and cover the whole run.

use crate::advice::facts::Facts;
use crate::advice::symptoms::IDLE;
use crate::model::{Bytes, GpuUsage, JobNode, JobProgram, Role, Seconds, Stage, Stint};

/// No sample of a serial stretch has more busy cores than this.
const ONE_CORE: f64 = 1.15;
/// Between these means, a stretch may have been parallel in bursts that no sample shows.
const MAY_HIDE_BURSTS: std::ops::Range<f64> = 0.1..0.8;
/// A sample this near to a stretch's end may be of the next. In a long run, samples can be further apart.
const SAMPLE_REACH: Seconds = Seconds(1.5);
const SAMPLE_REACH_IF_LONG: Seconds = Seconds(4.0);
const LONG_RUN: Seconds = Seconds(90.0);
/// A program that goes on for more than this on both sides of a time keeps the job from being cut there.
const STRADDLE: Seconds = Seconds(2.0);

#[derive(Clone, Debug, Default)]
pub struct Demand<'a> {
    pub names: Vec<&'a str>,
    pub length: Seconds,
    /// The most on any node.
    pub memory: Bytes,
    pub needs_gpus: bool,
    /// One core would have done on each node.
    pub is_serial: bool,
    pub has_heap: bool,
}

impl<'a> Demand<'a> {
    /// Returns the demand of stretches that follow one another.
    pub fn of_all(stretches: &[Self]) -> Self {
        Self {
            names: stretches.iter().flat_map(|stretch| stretch.names.iter().copied()).collect(),
            length: stretches.iter().map(|stretch| stretch.length).sum(),
            memory: stretches.iter().map(|stretch| stretch.memory).max().unwrap_or_default(),
            needs_gpus: stretches.iter().any(|stretch| stretch.needs_gpus),
            is_serial: stretches.iter().all(|stretch| stretch.is_serial),
            has_heap: stretches.iter().any(|stretch| stretch.has_heap),
        }
    }

    /// Returns a demand for each stretch between two times at which the script could be cut.
    pub fn of_stretches(facts: &Facts<'_>, stages: &[Stage<'a>]) -> Vec<Self> {
        let mut stretches = Vec::new();
        let mut from = Seconds::ZERO;
        let mut first = 0;
        for next in 1..=stages.len() {
            let to = stages.get(next).map_or(facts.job.run_length(), |stage| stage.span.from);
            if next == stages.len() || can_be_cut_at(stages, to) {
                stretches.push(Self::of(
                    facts,
                    &stages[first..next],
                    &Stint { from, to, ..Stint::default() },
                ));
                (from, first) = (to, next);
            }
        }
        stretches
    }

    fn of(facts: &Facts<'_>, stages: &[Stage<'a>], stretch: &Stint) -> Self {
        let job = facts.job;
        let during = |program: &JobProgram| {
            let is_mostly_inside = |stint: &&Stint| {
                stint.overlap(stretch) > STRADDLE.min(stint.length() / 2.0)
                    || (stretch.from..stretch.to).contains(&stint.from)
            };
            program.stints.iter().filter(is_mostly_inside).map(|stint| stint.memory_peak).max()
        };
        let present: Vec<(&JobProgram, Bytes)> =
            facts.programs().iter().filter_map(|program| Some((program, during(program)?))).collect();
        let reach = if job.run_length() < LONG_RUN { SAMPLE_REACH } else { SAMPLE_REACH_IF_LONG };
        let inside = |node: &JobNode| {
            let start = job.start_of(node);
            (stretch.from + reach - start, stretch.to - reach - start)
        };
        let sampled_memory = job.sampled_nodes().filter_map(|(node, usage)| {
            let (from, to) = inside(node);
            Some(Bytes(usage.memory.value()?.series.within(from, to).reduce(f64::max)? as u64))
        });
        let of_programs = present.iter().map(|&(_, memory)| memory);
        let of_stages = stages.iter().map(|stage| stage.span.memory_peak);
        let was_left_alone = |(node, gpu): (&JobNode, &GpuUsage)| {
            let (from, to) = inside(node);
            let load = gpu.utilization_series.within(from, to).reduce(f64::max);
            let memory = gpu.memory_series.within(from, to).reduce(f64::max);
            node.watched(gpu)
                && load.is_some_and(|load| load < IDLE)
                && memory.is_some_and(|used| gpu.identity.is_empty_with(Bytes(used as u64)))
        };
        let kept_to_one_core = job.sampled_nodes().all(|(node, usage)| {
            let (from, to) = inside(node);
            let busy: Vec<f64> =
                usage.cpu.value().into_iter().flat_map(|cpu| cpu.series.within(from, to)).collect();
            let mean = busy.iter().sum::<f64>() / busy.len() as f64;
            !busy.is_empty()
                && busy.iter().all(|&cores| cores <= ONE_CORE)
                && !MAY_HIDE_BURSTS.contains(&mean)
        });
        let all_gpus_were_seen = job.gpus().count() as u32 >= job.allocation.gpus.unwrap_or(0).max(1);
        let has_a_pool =
            present.iter().any(|(program, _)| program.role != Role::Launcher && program.processes > 1);
        let is_parallel = |stage: &Stage<'_>| stage.span.cores() > ONE_CORE;
        let needs_gpus = job.has_gpus()
            && (!all_gpus_were_seen
                || !job.gpus().all(was_left_alone)
                || present.iter().any(|(program, _)| program.used_gpus));
        Self {
            names: stages.iter().flat_map(Stage::names).collect(),
            length: stretch.length(),
            memory: sampled_memory
                .chain(of_programs)
                .chain(of_stages)
                .chain(job.other_memory_peak())
                .max()
                .unwrap_or_default(),
            needs_gpus,
            is_serial: kept_to_one_core && !has_a_pool && !needs_gpus && !stages.iter().any(is_parallel),
            has_heap: present.iter().any(|(program, _)| program.has_heap),
        }
    }
}

/// A script cannot be cut within a stage, nor within a loop of programs that make stages.
fn can_be_cut_at(stages: &[Stage<'_>], time: Seconds) -> bool {
    let straddles = |stint: Stint| (time - stint.from).min(stint.to - time) > STRADDLE;
    let programs = stages.iter().flat_map(|stage| &stage.programs).map(|&(program, _)| program);
    let mut loops = programs.filter(|program| program.is_repeated()).map(JobProgram::whole);
    !stages.iter().any(|stage| straddles(stage.span)) && !loops.any(straddles)
}
