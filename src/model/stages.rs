//! Divides a run into stages: the stretches in which one program ran, or several side by side.

use super::job_programs::distinct_names;
use super::series::mean;
use super::{Bytes, JobProgram, Role, Run, Seconds, Stint};

/// A stint makes a stage if it lasts this long, or has this share of the job's CPU time or memory peak.
const SHORTEST: Seconds = Seconds(2.0);
const LARGE_SHARE: f64 = 0.25;
/// A program with fewer busy cores than this, and less than this share of the memory peak, only stands by.
const STANDBY_CORES: f64 = 0.05;
const STANDBY_MEMORY: f64 = 0.25;
/// Any process has this much, with its libraries.
const LITTLE_MEMORY: Bytes = Bytes::mib(32);
/// Two stints ran side by side if they did for this share of the shorter.
const TOGETHER: f64 = 0.5;
/// Mapped files up to this size are libraries, which the job's memory peak leaves out.
const LIBRARIES: Bytes = Bytes::mib(128);

#[derive(Clone, Debug)]
pub struct Stage<'a> {
    /// The busiest comes first.
    pub programs: Vec<(&'a JobProgram, Stint)>,
    /// Its memory is that of the programs together, on the fullest node.
    pub span: Stint,
}

impl Run {
    /// Returns the stages in order. A program that only watches over the others, or starts them, is in none.
    pub fn stages<'a>(&self, programs: &'a [JobProgram]) -> Vec<Stage<'a>> {
        let peak = self.memory().value().map(|memory| memory.peak).unwrap_or_default();
        let cpu_time = self.cpu().value().map(|cpu| cpu.time).unwrap_or_default();
        let holds = |stint: &Stint, share: f64| stint.memory_peak >= (peak * share).max(LITTLE_MEMORY);
        let matters = |(program, stint): &(&JobProgram, Stint)| {
            let is_large =
                stint.cpu_time > (cpu_time * LARGE_SHARE).max(SHORTEST / 2.0) || holds(stint, LARGE_SHARE);
            is_large || program.was_killed || (program.role != Role::Launcher && stint.run_time() >= SHORTEST)
        };
        let stands_by = |(program, stint): &(&JobProgram, Stint)| {
            stint.cores() < STANDBY_CORES && !holds(stint, STANDBY_MEMORY) && !program.used_gpus
        };
        let all = programs
            .iter()
            .flat_map(|program| as_stages(program, programs).into_iter().map(move |stint| (program, stint)));
        let mut stints: Vec<(&JobProgram, Stint)> = all.filter(matters).collect();

        // The longest are judged first, so that a monitor gives way to the `sleep` that it watched.
        stints.sort_by(|a, b| a.1.length().0.total_cmp(&b.1.length().0));
        for index in (0..stints.len()).rev() {
            let own = stints[index].1;
            let covered: Seconds = stints.iter().map(|(_, other)| other.overlap(&own) * other.duty()).sum();
            // A program that pauses may run just while the others do not.
            let beside = covered - own.run_time() - own.paused;
            if stands_by(&stints[index]) && beside >= own.run_time() * TOGETHER {
                stints.remove(index);
            }
        }

        stints.sort_by(|a, b| a.1.from.0.total_cmp(&b.1.from.0));
        let mut stages: Vec<Stage<'a>> = Vec::new();
        for (program, stint) in stints {
            match stages.last_mut() {
                Some(stage)
                    if stage.span.overlap(&stint) > stage.span.length().min(stint.length()) * TOGETHER =>
                {
                    stage.span = stage.span.joined(&stint);
                    stage.programs.push((program, stint));
                }
                _ => stages.push(Stage { programs: vec![(program, stint)], span: stint }),
            }
        }
        let most = self.most_for_a_stage(peak);
        for stage in &mut stages {
            let weight = |stint: &Stint| (stint.cpu_time + stint.run_time() / 2.0).0;
            stage.programs.sort_by(|a, b| weight(&b.1).total_cmp(&weight(&a.1)));
            stage.span.paused =
                if let [(_, only)] = stage.programs.as_slice() { only.paused } else { Seconds::ZERO };
            stage.span.memory_peak = stage.memory_together().min(most);
        }
        stages
    }

    /// Programs that ran side by side need not have peaked together, so the job's own peak bounds their sum.
    fn most_for_a_stage(&self, peak: Bytes) -> Bytes {
        let mapped = self.node_memories().filter_map(|memory| Some(memory.files?.mapped)).max();
        peak + mapped.filter(|&mapped| mapped > LIBRARIES).unwrap_or_default()
    }

    /// Returns the mean load of all the job's GPUs during a stint, if it is known for each.
    pub fn gpu_utilization_in(&self, stint: &Stint) -> Option<f64> {
        let loads = self.gpus().map(|(node, gpu)| {
            let start = self.start_of(node);
            gpu.utilization_series.mean_within(stint.from - start, stint.to - start)
        });
        mean(loads.collect::<Option<Vec<f64>>>()?)
    }
}

/// Programs that take turns in a loop make one stage, so each is taken whole. A helper that is called between other
/// stages must not join those, and so counts only where it ran without long pauses.
fn as_stages(program: &JobProgram, all: &[JobProgram]) -> Vec<Stint> {
    const FAIR_PART: f64 = 0.2;
    let whole = program.whole();
    let ran_once = all.iter().filter(|other| !other.is_repeated() && other.role != Role::Launcher);
    let between =
        ran_once.map(JobProgram::whole).filter(|other| other.from > whole.from && other.to < whole.to);
    if program.is_repeated()
        && between.map(|other| other.run_time()).sum::<Seconds>() < whole.length() * FAIR_PART
    {
        return vec![whole];
    }
    program.stints.iter().copied().filter(|stint| stint.duty() >= TOGETHER).collect()
}

impl<'a> Stage<'a> {
    /// Returns each program's name once.
    pub fn names(&self) -> Vec<&'a str> {
        distinct_names(self.programs.iter().map(|(program, _)| program.name.as_str()))
    }

    fn memory_together(&self) -> Bytes {
        let running_with = |stint: &Stint| {
            let beside =
                self.programs.iter().filter(|(_, other)| other.from <= stint.from && stint.from <= other.to);
            beside.map(|(_, other)| other.memory_peak).sum()
        };
        self.programs.iter().map(|(_, stint)| running_with(stint)).max().unwrap_or_default()
    }
}
