//! `rightsize fix`: the next request, as a change to the script.

mod edit;

use std::borrow::Cow;
use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::arguments::Fix;
use super::output::{Output, warn};
use super::progress::{Terminal, saved_runs};
use crate::history::catalog::Entry;
use crate::history::selection::{ensure_known, select};
use crate::history::{Group, GroupKind, sources};
use crate::model::{Measured, MemoryRequest, Run, Seconds};
use crate::render;
use crate::settings::Settings;
use crate::slurm::directives::Directives;
use crate::words::count;

const SEARCH: Seconds = Seconds(30.0 * 86_400.0);
/// Slurm's default limit on a script.
const MAX_SCRIPT_BYTES: u64 = 4 << 20;

pub fn run(options: &Fix, settings: &Settings, out: &mut Output) -> Result<()> {
    let name = options.script.display();
    let selectors = crate::cli::job_names::parse_all(&options.jobs)?;
    let path = options.script.canonicalize().with_context(|| name.to_string())?;
    ensure!(
        path.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_SCRIPT_BYTES),
        "{name} is not a regular file of at most 4 MiB"
    );
    let old = fs::read(&path).with_context(|| name.to_string())?;
    ensure!(
        old.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&old).starts_with(b"#!"),
        "{name} is not a batch script: it does not start with #!"
    );
    ensure!(
        old.contains(&b'\n') || !old.contains(&b'\r'),
        "{name} ends its lines with a carriage return alone, which sbatch cannot read; save it with Unix line ends"
    );
    let components = Directives::of_script(&old);

    let catalog = match &options.sacct {
        Some(file) => saved_runs(file)?,
        None if selectors.is_empty() => sources::recent(SEARCH, true, settings, &Terminal)?,
        None => sources::named(&selectors, true, settings, &Terminal)?,
    };
    let all = catalog.entries();
    let (chosen, unknown) = select(&all, &selectors);
    ensure_known(&unknown, options.sacct.as_deref())?;
    let runs: Vec<Entry<'_>> = if selectors.is_empty() {
        all.into_iter().filter(|&entry| is_run_of(entry, &path, &components[0])).collect()
    } else {
        chosen.concat()
    };
    ensure!(
        runs.iter().any(|entry| entry.is_finished()),
        "no finished run of {name} was found; name its jobs: rightsize fix {name} JOBID"
    );

    let advise = |(offset, component): (u32, &Directives)| {
        let own: Vec<_> = runs
            .iter()
            .copied()
            .filter(|entry| entry.id().het.map_or(0, |(_, part)| part) == offset)
            .collect();
        let spell_as_script = |job: &mut Cow<'_, Run>| {
            if let Cow::Owned(Run { request: Measured::Value(request), .. }) = job {
                component.describe(request);
            }
        };
        catalog.group(GroupKind::Script, name.to_string(), &own, &settings.policy, spell_as_script)
    };
    let groups: Vec<Group> = (0..).zip(&components).map(advise).collect();
    for (component, latest) in components
        .iter()
        .zip(&groups)
        .filter_map(|(component, group)| Some((component, group.latest.as_ref()?)))
    {
        for (option, cause) in overridden(component, latest) {
            warn(format_args!("job {} did not run with the script's {option}: {cause}", latest.id));
        }
    }
    let changes: Vec<_> = components
        .iter()
        .zip(&groups)
        .map(|(component, group)| (component, group.advice.advice.next_request.as_slice()))
        .collect();
    let new = edit::apply(&old, &changes);
    let basis = count(runs.iter().filter(|entry| entry.is_finished()).count(), "run");
    if new == old {
        warn(format_args!("nothing to change in {name}, going by {basis}"));
        return Ok(());
    }
    out.styled(&diff(&render::clean(&name), &old, &new))?;
    if options.write {
        replace(&path, &new).with_context(|| format!("{name} was not changed"))?;
    }
    warn(format_args!(
        "going by {basis}; {}",
        if options.write { "the script has been changed" } else { "--write applies this" }
    ));
    Ok(())
}

fn is_run_of(entry: Entry<'_>, script: &Path, directives: &Directives) -> bool {
    let submission = entry.submission();
    if let Some(ran) = submission.script_path() {
        return Path::new(&ran).canonicalize().is_ok_and(|ran| ran == script);
    }
    // Only its name is known: the script's own, or the one that the script gives.
    let name = directives.value("--job-name").or_else(|| script.file_name()?.to_str());
    name.is_some() && submission.name.as_deref() == name && submission.command_line.is_none()
}

/// The script's options that the job did not get, with the likely reason.
fn overridden(script: &Directives, job: &Run) -> Vec<(&'static str, &'static str)> {
    let Some(request) = job.request() else { return Vec::new() };
    let typed = Directives::of_command_line(job.submission.command_line.as_deref().unwrap_or_default());
    let allocated = job.allocation.memory.map(|memory| memory.split(job.node_count()));
    let memory_differs = match (script.memory(), request.memory) {
        (Some(MemoryRequest::PerNode(asked)), Some(MemoryRequest::PerNode(_))) => {
            allocated.is_some_and(|allocated| allocated.whole_mib() != asked.whole_mib())
        }
        (asked, got) => asked.zip(got).is_some_and(|(asked, got)| asked != got),
    };
    let checks = [
        (
            "time limit",
            script.time_limit().zip(request.time_limit).is_some_and(|(asked, got)| asked != got),
            typed.time_limit().is_some(),
        ),
        ("memory", memory_differs, typed.memory().is_some()),
        (
            "cores",
            script
                .count("--cpus-per-task")
                .zip(request.cpus_per_task)
                .is_some_and(|(asked, got)| asked != got),
            typed.count("--cpus-per-task").is_some(),
        ),
        (
            "GPUs",
            script.gpus().zip(request.gpus.as_ref()).is_some_and(|(asked, got)| asked.count != got.count),
            typed.gpus().is_some(),
        ),
    ];
    let cause = |was_typed| {
        if was_typed {
            "its command line overrode it, and would override a change too"
        } else {
            "the script has changed since, or its command line or environment overrode it"
        }
    };
    checks
        .into_iter()
        .filter(|&(_, differs, was_typed)| differs || was_typed)
        .map(|(option, _, was_typed)| (option, cause(was_typed)))
        .collect()
}

fn diff(name: &str, old: &[u8], new: &[u8]) -> String {
    let [old, new] = [old, new].map(|text| {
        String::from_utf8_lossy(text).replace(|c: char| c.is_control() && !"\t\r\n".contains(c), "?")
    });
    similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).header(name, name).to_string()
}

fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let status = path.metadata()?;
    ensure!(rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok(), "you may not write to it");
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().context("it has no directory")?)?;
    draft.write_all(content)?;
    // Its group can be kept by a member of that group; its owner only by root.
    let _ = std::os::unix::fs::fchown(draft.as_file(), None, Some(status.gid()));
    let _ = std::os::unix::fs::fchown(draft.as_file(), Some(status.uid()), None);
    draft.as_file().set_permissions(status.permissions())?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
