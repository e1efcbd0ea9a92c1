//! Tells when a job wasted too little for its summary to ask anything of its owner.

use crate::advice::{Assessment, Basis, CORES_PER_GIB};
use crate::model::{Bytes, RuleId, Run, Seconds};

/// These say only that a request was larger than it had to be.
const ABOUT_SIZE: [RuleId; 4] =
    [RuleId::ExcessCpus, RuleId::ExcessMemory, RuleId::ExcessTime, RuleId::SerialCode];
/// A job that leaves more than this unused is told so however short it was, since its next input may take far longer.
const MOST_SPARE: Spare = Spare { cores: 1.0, memory: Bytes::gib(4), time: Seconds::minutes(60.0) };
/// Over all of the workload's runs, what was unused may come to this many core-hours.
const MOST_CORE_HOURS: f64 = 0.25;

/// What a job had and did not use.
struct Spare {
    cores: f64,
    memory: Bytes,
    time: Seconds,
}

impl Spare {
    fn of(job: &Run) -> Option<Self> {
        let memory = *job.memory().value()?;
        Some(Self {
            // No job can have less than one core.
            cores: f64::from(job.allocation.cpus?) - job.cpu().value()?.cores.max(1.0),
            memory: memory.allocated? - memory.peak,
            time: job.time_limit()? - job.elapsed,
        })
    }

    fn is_within(&self, most: &Self) -> bool {
        self.cores <= most.cores && self.memory <= most.memory && self.time <= most.time
    }

    fn in_cores(&self) -> f64 {
        self.cores + self.memory.as_f64() / Bytes::gib(1).as_f64() * CORES_PER_GIB
    }
}

/// Whether the job has findings, and all that they and its request offer is a small cut to a small job.
pub fn is_waste_trivial(Assessment { job, advice }: &Assessment) -> bool {
    let is_only_too_large = advice.basis == Basis::Whole
        && !advice.findings.is_empty()
        && advice.findings.iter().all(|finding| ABOUT_SIZE.contains(&finding.rule));
    let mut changed = advice.next_request.iter().filter_map(|option| option.name().resource());
    let only_cuts = changed.all(|resource| advice.cuts.of(resource).is_some());
    // A small waste adds up over the tasks of an array or a workflow, of which one run's summary knows only some.
    let stands_alone = job.id.array.is_none() && advice.tool_request.is_none() && job.node_count() == 1;
    let hours = job.elapsed.hours() * f64::from(advice.based_on_runs.max(1));
    let is_small = |spare: Spare| spare.is_within(&MOST_SPARE) && spare.in_cores() * hours <= MOST_CORE_HOURS;
    is_only_too_large && only_cuts && stands_alone && !job.has_gpus() && Spare::of(job).is_some_and(is_small)
}
