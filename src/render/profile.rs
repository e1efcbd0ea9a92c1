//! A whole profile for Snakemake, or configuration for Nextflow, from the groups of their jobs.

use std::collections::BTreeMap;

use super::verdict::{held_back, key};
use crate::advice::Finding;
use crate::advice::workflow::syntax::{self, Entry};
use crate::advice::workflow::{Part, ToolRequest, retry_advice};
use crate::history::Group;
use crate::model::{Resource, RuleId, Tool};
use crate::words::list;

/// A group with its request.
type Workload<'a> = (&'a Group, &'a ToolRequest);

/// Returns a profile's `config.yaml`.
pub fn snakemake(groups: &[Group]) -> String {
    profile(Tool::Snakemake, groups)
}

/// Returns the settings for a `nextflow.config`.
pub fn nextflow(groups: &[Group]) -> String {
    profile(Tool::Nextflow, groups)
}

/// Returns nothing if no group is of `tool`. Comments come first, and say what the settings leave out.
fn profile(tool: Tool, groups: &[Group]) -> String {
    let mut by_name = BTreeMap::<&str, Vec<Workload<'_>>>::new();
    for group in groups {
        if let Some(request) =
            group.advice.advice.tool_request.as_ref().filter(|request| request.tool == tool)
        {
            by_name.entry(&request.name).or_default().push((group, request));
        }
    }
    let mut lines = Vec::new();
    let mut settings = Vec::new();
    for (name, workloads) in &by_name {
        let (parts, notes) = of_one_name(workloads);
        lines.extend(notes.iter().map(|note| comment(tool, &format!("{name}: {note}"))));
        settings.push((*name, parts));
    }
    if settings.iter().flat_map(|(_, parts)| parts).any(Part::counts_on_retries) {
        lines.push(comment(tool, retry_advice(tool)));
    }
    let entries: Vec<Entry<'_>> =
        settings.iter().map(|(name, parts)| (*name, parts.iter().collect())).collect();
    let setting_lines = syntax::lines(tool, &entries);
    if setting_lines.is_empty() && !by_name.is_empty() && tool == Tool::Snakemake {
        // Snakemake refuses a profile that is no mapping.
        lines.push("{}".into());
    }
    lines.into_iter().chain(setting_lines).map(|line| line + "\n").collect()
}

/// A tool's settings go by name alone, so two workflows' rules of one name get those that hold for both.
fn of_one_name(workloads: &[Workload<'_>]) -> (Vec<Part>, Vec<String>) {
    let mut notes = Vec::new();
    let folder = |group: &Group| group.folder.clone().unwrap_or_else(|| "an unknown folder".into());
    for (group, request) in workloads {
        let place = if workloads.len() > 1 { format!("In {}: ", folder(group)) } else { String::new() };
        let instructions = request.parts.iter().filter_map(Part::instruction).map(str::to_owned);
        // Idle cores are not cut on accounting's figures alone, but the finding says what to try.
        let has_same_cores = !request.changes().any(|part| part.resource == Resource::Cores);
        let is_about_idle_cores = |finding: &&Finding| has_same_cores && finding.rule == RuleId::ExcessCpus;
        let idle_cores = group
            .advice
            .advice
            .findings
            .iter()
            .filter(is_about_idle_cores)
            .map(|finding| finding.message.clone());
        notes.extend(
            instructions
                .chain(idle_cores)
                .chain(held_back(&group.advice.advice))
                .map(|note| format!("{place}{note}")),
        );
    }
    let [(_, first), others @ ..] = workloads else { return (Vec::new(), notes) };
    let covering_all = |part: &Part| {
        others
            .iter()
            .try_fold(part.clone(), |part, (_, other)| other.parts.iter().find_map(|its| part.covering(its)))
    };
    let mut parts: Vec<Part> = first.parts.iter().filter_map(covering_all).collect();
    if others.is_empty() {
        return (parts, notes);
    }
    let sets = |parts: &[Part], resource| {
        parts.iter().any(|part| part.resource == resource && part.instruction().is_none())
    };
    let is_lost = |parts: &[Part], resource| {
        !sets(parts, resource) && workloads.iter().any(|(_, request)| sets(&request.parts, resource))
    };
    if is_lost(&parts, Resource::Memory) {
        // A workflow's own memory may follow its cores.
        parts.retain(|part| part.resource != Resource::Cores);
    }
    let folders = list(workloads.iter().map(|(group, _)| folder(group)));
    notes.push(format!("The workflows in {folders} share this name, so its settings cover them all."));
    let lost = Resource::ALL.into_iter().filter(|&resource| is_lost(&parts, resource));
    notes.extend(
        lost.map(|resource| {
            format!("No one setting of {} suits them, so each keeps its own.", key(resource))
        }),
    );
    (parts, notes)
}

/// No character that could end the comment is kept. Groovy reads `\u000a` as a line break even there.
fn comment(tool: Tool, text: &str) -> String {
    let is_safe = |character: char| character.is_alphanumeric() || matches!(character, ' '..='[' | ']'..='~');
    let text: String =
        text.chars().map(|character| if is_safe(character) { character } else { '?' }).collect();
    format!("{} {text}", if tool == Tool::Nextflow { "//" } else { "#" })
}
