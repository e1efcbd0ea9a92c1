//! The ways of naming a job on the command line.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use clap::CommandFactory;
use once_cell::unsync::OnceCell;

use super::arguments::Arguments;
use super::progress::Terminal;
use crate::history::catalog::Catalog;
use crate::history::entry::Entry;
use crate::history::filter::Filter;
use crate::history::selection::Selector;
use crate::history::{recall, sources};
use crate::model::{JobId, Submission};
use crate::settings::Settings;

/// A summary is far shorter, but the job's last lines may follow it.
const TAIL_BYTES: u64 = 64 << 10;
/// Only the names of this many of the latest runs are offered in place of a misspelt one.
const RUNS_FOR_HINTS: usize = 2000;

/// The command line cannot be carried out as it is, which ends the command with status 2.
#[derive(Debug)]
pub struct WrongCall(pub String);

impl fmt::Display for WrongCall {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for WrongCall {}

/// Returns the jobs that `words` mean. `by_name` finds the one for a word that is no id or output file.
pub fn parse_all(words: &[OsString], by_name: impl Fn(&str) -> Result<Selector>) -> Result<Vec<Selector>> {
    let mut selectors = Vec::new();
    for word in words {
        let meant = match by_id(word) {
            Some(meant) => meant,
            None => vec![by_name(&word.to_string_lossy())?],
        };
        for selector in meant {
            selectors.extend((!selectors.contains(&selector)).then_some(selector));
        }
    }
    Ok(selectors)
}

/// Does the same, where a script or a name means its latest job in the `saved` file, or else of the last 30 days.
pub fn resolve_all(
    words: &[OsString],
    saved: Option<&Catalog>,
    settings: &Settings,
) -> Result<Vec<Selector>> {
    let recent = OnceCell::new();
    parse_all(words, |word| {
        let catalog = match saved {
            Some(catalog) => catalog,
            None => recent.get_or_try_init(|| sources::recent(recall::PERIOD, settings, &Terminal)).map_err(
                |error| {
                    WrongCall(format!(
                        "{word} is not a job's id, and as a name it cannot be looked up ({error:#}){}",
                        other_use_of(word)
                    ))
                },
            )?,
        };
        let entries = catalog.entries();
        let filter = Filter::script_or_name(word);
        let is_meant = |entry: &&Entry<'_>| entry.has_started() && filter.passes(&entry.submission());
        let latest = entries.iter().rev().find(is_meant).ok_or_else(|| {
            let place = if saved.is_some() { "a job in the file" } else { "a job of yours from the last 30 days" };
            WrongCall(format!(
                "{word} is not a job's id (123, 123_7 or 123+1) or output file, nor the script or name of {place}{}",
                hint_among(word, &entries).unwrap_or_else(|| other_use_of(word))
            ))
        })?;
        Ok(Selector(JobId::plain(latest.id().submitted())))
    })
}

/// Returns the end of a sentence that says how else a word that names no job may have been meant.
fn other_use_of(word: &str) -> String {
    if Path::new(word).is_file() && !is_script(Path::new(word)) {
        format!("; to read it as saved output, give --sacct {word} or --gpu-log {word}")
    } else {
        "; see rightsize --help".into()
    }
}

/// Returns the jobs of a word that is an id, a list of them with commas as `sacct -j` takes, or an output file.
pub fn by_id(word: &OsStr) -> Option<Vec<Selector>> {
    let listed = word.to_str().and_then(|list| list.split(',').map(id_or_step).collect::<Option<Vec<_>>>());
    let ids = listed.or_else(|| Some(vec![of_output_file(word)?]))?;
    Some(ids.into_iter().map(Selector).collect())
}

/// Fails if the first word on the command line looks like a misspelt command, before Slurm is asked about it.
pub fn ensure_no_misspelt_command(words: &[OsString]) -> Result<(), WrongCall> {
    let is_plain = |word: &&str| word.chars().all(char::is_alphabetic) && !Path::new(word).is_file();
    let Some(word) = words.first().and_then(|word| word.to_str()).filter(is_plain) else { return Ok(()) };
    let program = Arguments::command();
    let commands = program.get_subcommands().filter(|command| !command.is_hide_set());
    closest(word, commands.map(|command| command.get_name().to_owned())).map_or(Ok(()), |command| {
        Err(WrongCall(format!(
            "there is no command {word}; did you mean {command}? For a job of that name: rightsize -j {word}"
        )))
    })
}

/// Returns the end of a sentence that offers the name or script among `entries` which is most like `word`.
pub fn hint_among(word: &str, entries: &[Entry<'_>]) -> Option<String> {
    let names_of = |submission: &Submission| {
        let file_name = submission.script.as_deref().and_then(|path| path.rsplit('/').next());
        [file_name, submission.name.as_deref(), submission.snakemake_rule()]
            .map(|name| name.map(String::from))
    };
    let latest = entries.iter().rev().take(RUNS_FOR_HINTS);
    let name = closest(word, latest.flat_map(|entry| names_of(&entry.submission())).flatten())?;
    Some(format!("; did you mean {name}?"))
}

/// Returns the candidate that differs from `word` by the fewest slips, if that is at most one for every three letters.
fn closest(word: &str, candidates: impl Iterator<Item = String>) -> Option<String> {
    const MOST_SLIPS: usize = 2;
    let allowed = (word.chars().count() / 3).min(MOST_SLIPS);
    let slips = |candidate: &str| strsim::osa_distance(&word.to_lowercase(), &candidate.to_lowercase());
    let others = candidates.filter(|candidate| candidate != word);
    others.min_by_key(|candidate| slips(candidate)).filter(|candidate| slips(candidate) <= allowed)
}

fn id_or_step(text: &str) -> Option<JobId> {
    let (job, step) = text.split_once('.').unwrap_or((text, "0"));
    crate::model::StepId::parse(step).and(JobId::parse(job))
}

/// Returns the job of the file's last summary, or else the last number in its name, as in `slurm-123_7.out`.
fn of_output_file(path: &OsStr) -> Option<JobId> {
    let by_summary = || {
        let size = Path::new(path).metadata().ok().filter(std::fs::Metadata::is_file)?.len();
        let mut tail = vec![0; size.min(TAIL_BYTES) as usize];
        File::open(path).ok()?.read_exact_at(&mut tail, size.saturating_sub(TAIL_BYTES)).ok()?;
        let tail = String::from_utf8_lossy(&tail);
        let mut ids = tail
            .lines()
            .rev()
            .filter_map(|line| JobId::parse(line.strip_prefix("==== rightsize: job ")?.split(' ').next()?));
        let last = ids.next()?;
        // Tasks that share a file.
        Some(if ids.any(|other| other != last && other.submitted() == last.submitted()) {
            JobId::plain(last.submitted())
        } else {
            last
        })
    };
    let by_name = || {
        let name = Path::new(path).file_name()?.to_str()?;
        let is_output = (Path::new(path).is_file() && !is_script(Path::new(path)))
            || [".out", ".err", ".log"].iter().any(|ending| name.ends_with(ending));
        let numbers = name
            .split(|c: char| !c.is_ascii_digit() && c != '_')
            .filter_map(|part| JobId::parse(part.trim_matches('_')));
        // Where a name has several numbers, such as a node's, the job's is the largest.
        if is_output { numbers.max_by_key(|id| id.submitted()) } else { None }
    };
    by_summary().or_else(by_name)
}

/// The number in a script's name, as in `step2.sh`, is not a job's.
pub fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    path.is_file()
        && File::open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok()
        && start == *b"#!"
}
