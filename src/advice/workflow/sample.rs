//! What is kept of each run of a rule or process, to see how its sizes follow its input.

use std::collections::HashMap;

use crate::advice::decision::Decision;
use crate::advice::facts::Facts;
use crate::advice::need::Needs;
use crate::advice::sizes::Sizes;
use crate::advice::sketch::{StandIn, hash};
use crate::advice::witness::{Company, Witness};
use crate::model::{Bytes, JobState, Resource, Tool};

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// Runs with the same wildcards or tag, and in the same place in an array, have the same number.
    pub input: u64,
    /// So have the jobs of one call of Snakemake.
    pub launch: u64,
    pub input_size: Option<Bytes>,
    pub completed: bool,
    pub had: Sizes,
    /// What the gate lets this run have next, going by it alone.
    pub next: Sizes,
}

impl Sample {
    /// Returns `None` for a run that is of no rule or process.
    pub(in crate::advice) fn of(facts: &Facts<'_>, witness: &Witness) -> Option<Self> {
        let job = facts.job;
        if !matches!(job.tool()?, Tool::Snakemake | Tool::Nextflow) {
            return None;
        }
        let alone = [Witness { stands: true, may_raise: true, ..witness.standing_for(StandIn::ITSELF) }];
        let needs = Needs::of(&alone, &Company::of(&alone, witness.sketch.work, facts.policy));
        let decision = Decision::of(facts, &needs);
        Some(Self {
            input: hash((job.submission.workflow_input(), job.id.array.map(|(_, index)| index))),
            launch: hash(&job.submission.name),
            input_size: job.script.as_ref().and_then(|script| script.input_size),
            completed: job.state == JobState::Completed,
            had: decision.proposal.now,
            next: decision.passed.grant().sizes,
        })
    }

    pub fn changes(&self, resource: Resource) -> bool {
        self.next.number(resource) != self.had.number(resource)
    }
}

/// A rule's runs, sorted by what each can tell.
pub struct Runs<'a> {
    /// These are all the runs but the retries, which had more than the rule asks for at first.
    pub first_attempts: Vec<&'a Sample>,
    /// These two have one run for each input: the last of its first attempts, and its last of all.
    pub latest_first_attempts: Vec<&'a Sample>,
    pub latest: Vec<&'a Sample>,
    /// These are all the runs but the failures of an input that has completed since.
    pub standing: Vec<&'a Sample>,
}

impl<'a> Runs<'a> {
    pub fn of(samples: &'a [Sample]) -> Self {
        let mut by_input = HashMap::<u64, Vec<&Sample>>::new();
        for sample in samples {
            by_input.entry(sample.input).or_default().push(sample);
        }
        let mut runs = Self {
            first_attempts: Vec::new(),
            latest_first_attempts: Vec::new(),
            latest: Vec::new(),
            standing: Vec::new(),
        };
        for of_input in by_input.values() {
            let last_completed = of_input.iter().rposition(|run| run.completed).unwrap_or(0);
            for (position, &run) in of_input.iter().enumerate() {
                if position == 0 || of_input[position - 1].completed {
                    runs.first_attempts.push(run);
                }
                if run.completed || position >= last_completed {
                    runs.standing.push(run);
                }
            }
            runs.latest_first_attempts.extend(runs.first_attempts.last());
            runs.latest.extend(of_input.last());
        }
        runs
    }

    /// Whether the inputs were given different amounts.
    pub fn vary_in(&self, resource: Resource) -> bool {
        let differ = |pair: &[&Sample]| pair[0].had.number(resource) != pair[1].had.number(resource);
        self.latest_first_attempts.windows(2).any(differ)
    }

    /// Whether each input's size is known, and no launch gave an input more than it gave one as large or larger.
    pub fn follow_input_size(&self, resource: Resource) -> bool {
        let mut in_order = self.first_attempts.clone();
        in_order.sort_by_key(|run| (run.launch, run.input_size));
        let agree = |pair: &[&Sample]| {
            let (smaller, larger) = (pair[0].had.number(resource), pair[1].had.number(resource));
            let grew = pair[0].input_size < pair[1].input_size && smaller < larger;
            pair[0].launch != pair[1].launch || smaller == larger || grew
        };
        self.standing.iter().all(|run| run.input_size.is_some()) && in_order.windows(2).all(agree)
    }
}
