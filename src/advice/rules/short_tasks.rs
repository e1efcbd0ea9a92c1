use super::prelude::*;
use crate::advice::{Finding, Policy};
use crate::model::{Run, Spread};

const NAME: &str = "short-tasks";
const TASKS: Threshold = Threshold::new(NAME, "tasks", Count(20.0), "Fires from this many tasks");
const BELOW: Threshold =
    Threshold::new(NAME, "below", Time(120.0), "when half of them ran for less than this");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "An array had many tasks that each ran for only a minute or two.",
    why: "Scheduling and starting a task takes seconds and loads the controller, so much of such an \
        array's time is overhead.",
    remedy: "Have each task loop over several inputs, so that it runs for ten minutes or more.",
    thresholds: &[TASKS, BELOW],
    yields_to: &[],
    // One run cannot show it.
    check: |_| None,
};

const GOOD_LENGTH: Seconds = Seconds::minutes(10.0);

pub fn check_group(latest: &Run, runs: usize, elapsed: Option<Spread>, policy: &Policy) -> Option<Finding> {
    let typical = Seconds(elapsed?.median);
    let fires =
        latest.id.array.is_some() && runs as f64 >= policy.get(&TASKS) && typical.0 < policy.get(&BELOW);
    let bundle = ((GOOD_LENGTH.0 / typical.0.max(1.0)).ceil() as usize).clamp(2, runs.max(2));
    let message = format!(
        "The {runs} tasks typically ran for {typical}. Starting them costs a good part of that: give each about {bundle} inputs."
    );
    (fires && policy.is_on(NAME)).then(|| policy.finding(NAME, Severity::Tip, message))
}
