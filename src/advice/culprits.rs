//! Finds the programs that a finding should name. Each answer is `None` where they were not seen.

use super::facts::Facts;
use crate::model::{Seconds, Stint, distinct_names};
use crate::words::list;

/// A stage is named for a stretch of the run if it filled this share of it.
const FAIR_PART: f64 = 0.2;
/// A stage with this many busy cores worked, and on one core only.
const ONE_CORE: std::ops::RangeInclusive<f64> = 0.7..=1.1;

/// Returns a sentence, with a space before it, that says which program made the memory peak.
pub fn peak_sentence(facts: &Facts<'_>) -> String {
    facts.job.peak_maker().map(|maker| format!(" The peak came from {}.", maker.name)).unwrap_or_default()
}

pub fn killed(facts: &Facts<'_>) -> Option<String> {
    names(facts.programs().iter().filter(|program| program.was_killed).map(|program| program.name.as_str()))
}

/// Returns the programs that ran through a stretch of the run.
pub fn ran_through(facts: &Facts<'_>, from: Seconds, to: Seconds) -> Option<String> {
    let stretch = Stint { from, to, ..Stint::default() };
    let stages = facts.stages();
    let during = stages.iter().flat_map(|stage| &stage.programs);
    let during =
        during.filter(|(_, stint)| stint.overlap(&stretch) * stint.duty() >= stretch.length() * FAIR_PART);
    names(during.map(|(program, _)| program.name.as_str()))
}

/// Returns the programs that worked on one core for a fair part of the run, and for how long in all.
pub fn serial_stages(facts: &Facts<'_>) -> Option<(String, Seconds)> {
    let mut stages = facts.stages();
    stages.retain(|stage| ONE_CORE.contains(&stage.span.cores()));
    let length: Seconds = stages.iter().map(|stage| stage.span.run_time()).sum();
    stages.sort_by(|a, b| b.span.length().0.total_cmp(&a.span.length().0));
    let programs = names(stages.iter().filter_map(|stage| stage.names().first().copied()))?;
    (length >= facts.job.run_length() * FAIR_PART).then_some((programs, length))
}

/// Lists each name once.
pub fn names<'a>(all: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let distinct = distinct_names(all);
    (!distinct.is_empty()).then(|| list(distinct))
}
