//! Groups' requests as `#SBATCH` lines. All else is a comment, and so is a request in a workflow tool's words.

use super::group::EDITED;
use super::page::clean;
use super::verdict::held_back;
use crate::advice::workflow::ToolRequest;
use crate::history::Group;
use crate::words::count;

fn with_advice(groups: &[Group]) -> impl Iterator<Item = &Group> {
    groups.iter().filter(|group| group.latest.is_some())
}

pub fn sbatch(groups: &[Group]) -> String {
    let block = |group: &Group| {
        let advice = &group.advice.advice;
        let options = if advice.tool_request.is_some() { Vec::new() } else { advice.options() };
        let in_tools_words = advice.tool_request.as_ref().map(ToolRequest::text).unwrap_or_default();
        let notes = in_tools_words
            .lines()
            .map(str::to_owned)
            .chain(held_back(advice))
            .chain(group.was_edited.then(|| EDITED.into()))
            .map(|note| format!("# {}\n", clean(note)));
        let lines: Vec<String> =
            options.iter().map(|option| format!("#SBATCH {}\n", clean(option))).chain(notes).collect();
        let verdict = if advice.has_request() { "" } else { ": nothing to change" };
        format!(
            "# {} {} ({}){verdict}\n{}",
            group.kind.name(),
            clean(&group.name),
            count(group.runs(), "run"),
            lines.concat()
        )
    };
    with_advice(groups).map(block).collect::<Vec<_>>().join("\n")
}
