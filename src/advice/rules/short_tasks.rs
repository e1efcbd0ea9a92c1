use super::prelude::*;

const ID: RuleId = RuleId::ShortTasks;
const TASKS: Threshold = Threshold::new(ID, "tasks", Count(20.0), "Fires from this many tasks");
const BELOW: Threshold = Threshold::new(ID, "below", Time(120.0), "when half of them ran for less than this");

pub static RULE: Rule = Rule {
    id: ID,
    detects: "An array had many tasks that each ran for only a minute or two.",
    why: "Scheduling and starting a task takes seconds and loads the controller, so much of such an \
        array's time is overhead.",
    remedy: "Have each task loop over several inputs, so that it runs for ten minutes or more.",
    thresholds: &[TASKS, BELOW],
    yields_to: &[],
    check: Check::Group(check),
};

const GOOD_LENGTH: Seconds = Seconds::minutes(10.0);

fn check(case: &GroupCase<'_>) -> Option<Verdict> {
    let runs = case.runs;
    let typical = Seconds(case.elapsed?.median);
    let fires = case.latest.job.id.array.is_some()
        && runs as f64 >= case.latest.get(&TASKS)
        && typical.0 < case.latest.get(&BELOW);
    let bundle = ((GOOD_LENGTH.0 / typical.0.max(1.0)).ceil() as usize).clamp(2, runs.max(2));
    let message = format!(
        "The {runs} tasks typically ran for {typical}. Starting them costs a good part of that: give each about {bundle} inputs."
    );
    fires.then(|| Verdict::new(Severity::Tip, 0.0, message))
}
