//! Finds lines that look like the place to change a request, but are not, and lines that would undo a change.

use super::lines::Line;
use super::pattern::Pattern;
use crate::model::{Resource, Tie, TieKind};
use crate::slurm::directives::Directives;

/// `sbatch` reads these other schedulers' lines too, and lets them override its own.
static FOREIGN: [(Resource, Pattern); 4] = [
    (Resource::Gpus, Pattern::new(r"^\#PBS \s .* \b (?<words> (?:n?gpus|naccelerators) = \d+ )")),
    (Resource::Cores, Pattern::new(r"^\#PBS \s .* \b (?<words> (?:ncpus|ppn|mppdepth|mpiprocs) = \d+ )")),
    (
        Resource::Memory,
        Pattern::new(
            r"^\#PBS \s .* \b (?<words> (?:p|mpp)?mem = \w+ ) | ^\#BSUB \s (?:.*\s)? (?<option> -M \s* \w+ )",
        ),
    ),
    (
        Resource::Time,
        Pattern::new(
            r"^\#PBS \s .* \b (?<words> (?:walltime|p?cput) = [\d:]+ ) | ^\#BSUB \s (?:.*\s)? (?<option> -W \s* [\d:]+ )",
        ),
    ),
];
static FEEDS_SBATCH: Pattern =
    Pattern::new(r"^ [^\#]* (?: \b sbatch \b .* << | << .* \| \s* sbatch \b | \b cat \b .* << )");

pub fn ties(script: &[u8]) -> Vec<Tie> {
    let header = Directives::of_script(script);
    let header_end = header.iter().map(|component| component.end).max().unwrap_or(0);
    let ignores_pbs = header.iter().any(|component| component.ignores_pbs);
    let mut late_kind = TieKind::IgnoredDirective;
    let mut start = 0;
    let mut ties = Vec::new();
    for (number, bytes) in (1..).zip(script.split_inclusive(|&byte| byte == b'\n')) {
        let line = Line { number, text: String::from_utf8_lossy(bytes).into_owned() };
        if FEEDS_SBATCH.is_in(&line.text) {
            late_kind = TieKind::InnerScript;
        } else if start >= header_end && bytes.starts_with(b"#SBATCH") {
            // Where the header sets the resource too, that is the line to change.
            let is_only_setting = |tie: &Tie| !header.iter().any(|component| component.sets(tie.resource));
            ties.extend(of_late_directive(&line, late_kind).into_iter().filter(is_only_setting));
        } else if !ignores_pbs {
            ties.extend(of_foreign_directive(&line));
        }
        start += bytes.len();
    }
    ties
}

fn of_late_directive(line: &Line, kind: TieKind) -> Vec<Tie> {
    let options =
        Directives::of_script(line.text.as_bytes()).into_iter().flat_map(|component| component.options);
    options
        .filter_map(|option| Some(line.tie(option.name.resource()?, kind, None, line.text.get(option.span)?)))
        .collect()
}

fn of_foreign_directive(line: &Line) -> impl Iterator<Item = Tie> {
    FOREIGN.iter().filter_map(|(resource, pattern)| {
        let found = pattern.first(&line.text)?;
        let words = format!(
            "{} {}",
            line.text.split_whitespace().next()?,
            found.part("words").or(found.part("option"))?
        );
        Some(line.tie(*resource, TieKind::ForeignDirective, None, &words))
    })
}
