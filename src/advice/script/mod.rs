//! Reads a batch script for what ties its request. The script is only ever searched, never run.
//!
//! No search can follow every script. A tie that is seen wrongly costs one cut and names its line, while one
//! that is missed can cost a job, so the patterns lean towards seeing one.

mod allocation;
mod directives;
mod lines;
mod pattern;
mod programs;
mod sizes;
mod steps;
#[cfg(test)]
mod tests;
pub mod workflow;

pub use programs::program;

use crate::model::{ScriptFacts, Tie, TieKind, script};
use crate::slurm::directives::Directives;
use crate::slurm::options::OptionName;
use lines::{Arguments, CORES_BEGIN, Line};

/// Enough ties are kept to find the one that binds, and few enough to keep a record small.
const MAX_TIES: usize = 32;

/// A file that the script runs or reads, such as `train.py`.
pub struct NamedFile {
    pub name: String,
    pub text: Vec<u8>,
}

/// Returns the paths of the programs and inputs that `text` names, as they would be opened from the job's folder.
pub fn named_files(text: &[u8]) -> Vec<String> {
    programs::named_files(&lines::of(text, Arguments::Unknown))
}

pub fn facts(text: &[u8], named: &[NamedFile]) -> ScriptFacts {
    let mut ties = directives::ties(text);
    let script_lines = lines::of(text, Arguments::Unknown);
    ties.extend(ties_in_code(&script_lines));
    for file in named {
        let passes_cores = |line: &Line| {
            line.text.split_once(&file.name).is_some_and(|(_, rest)| rest.contains(CORES_BEGIN))
        };
        let arguments =
            if script_lines.iter().any(passes_cores) { Arguments::HoldCoreCount } else { Arguments::Unknown };
        ties.extend(
            ties_in_code(&lines::of(&file.text, arguments))
                .into_iter()
                .map(|tie| Tie { file: Some(file.name.clone()), ..tie }),
        );
    }
    let header = Directives::of_script(text);
    let array = header.first().and_then(|first| first.value(OptionName::Array)).map(str::to_owned);
    let body = text.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#SBATCH"));
    ScriptFacts {
        body_hash: script::hash(body),
        program: programs::program_in(&script_lines),
        array,
        ties: strongest(ties),
        dask_workers: workflow::dask_workers(text),
        ..ScriptFacts::default()
    }
}

fn ties_in_code(lines: &[Line]) -> Vec<Tie> {
    let mut ties = steps::ties(lines);
    ties.extend(lines.iter().flat_map(sizes::ties));
    ties.extend(allocation::ties(lines));
    ties.sort_by_key(|tie| tie.line);
    ties
}

/// Of the ties of one kind on one resource, only the largest can bind. A possible size counts only if it is
/// exactly what the job had, so each of those is kept, for as long as there is room.
fn strongest(ties: Vec<Tie>) -> Vec<Tie> {
    let (mut possible, certain): (Vec<Tie>, Vec<Tie>) =
        ties.into_iter().partition(|tie| tie.kind == TieKind::PossibleSize);
    let size = |tie: &Tie| tie.amount.unwrap_or(u64::MAX);
    let mut kept: Vec<Tie> = Vec::new();
    for tie in certain {
        match kept.iter_mut().find(|other| other.resource == tie.resource && other.kind == tie.kind) {
            Some(other) if size(&tie) > size(other) => *other = tie,
            Some(_) => {}
            None => kept.push(tie),
        }
    }
    possible.sort_by_key(|tie| tie.amount);
    possible.dedup_by_key(|tie| tie.amount);
    possible.truncate(MAX_TIES.saturating_sub(kept.len()));
    kept.extend(possible);
    kept
}
