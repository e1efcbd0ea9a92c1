//! What the full report adds to a summary: each GPU's particulars, and each step's accounting.

use super::page::{Page, shorten};
use crate::model::{Run, StepId};
use crate::words::count;

pub fn write(job: &Run, page: &mut Page) {
    page.gap();
    for (node, gpu) in job.gpus() {
        let named =
            [&gpu.identity.name, &gpu.identity.uuid].into_iter().filter(|text| !text.is_empty()).cloned();
        let energy = gpu.energy_j.map(|joules| format!("{:.1} Wh", joules / 3600.0));
        let facts: Vec<String> = named
            .chain(energy)
            .chain(gpu.health.peak_celsius.map(|celsius| format!("up to {celsius} C")))
            .collect();
        if !facts.is_empty() {
            page.paragraph("", format!("{}: {}", job.gpu_name(node, gpu), facts.join(", ")));
        }
    }

    page.gap();
    for [step, state, elapsed, tasks, cpu, memory] in step_rows(job) {
        page.line(format!(
            "{:<12}{state:<14}{elapsed:>11}{tasks:>7}{cpu:>14}{memory:>14}",
            shorten(step, 11)
        ));
    }
    let others =
        job.accounting().map_or(0, |rows| (rows.step_count as usize).saturating_sub(rows.steps.len()));
    if others > 0 {
        page.line(format!("and {}", count(others, "shorter step")));
    }
}

/// The heading, then the steps. Empty if accounting has none.
pub fn step_rows(job: &Run) -> Vec<[String; 6]> {
    let Some(rows) = job.accounting().filter(|rows| !rows.steps.is_empty()) else { return Vec::new() };
    let cell = |value: Option<String>| value.unwrap_or_else(|| "-".into());
    let steps = rows.steps.iter().filter(|step| step.step != StepId::EXTERN).map(|step| {
        [
            step.step.to_string(),
            cell(step.state.map(|state| state.to_string())),
            cell(step.elapsed.map(|elapsed| elapsed.to_string())),
            cell(step.tasks.map(|tasks| tasks.to_string())),
            cell(step.cpu_time.map(|time| time.to_string())),
            cell(step.largest_task.filter(|memory| memory.0 > 0).map(|memory| memory.to_string())),
        ]
    });
    [["Step", "State", "Elapsed", "Tasks", "CPU time", "Largest task"].map(String::from)]
        .into_iter()
        .chain(steps)
        .collect()
}
