//! `rightsize fix`: the next request, as a change to the script.

mod comments;
mod edit;
mod save;
mod standing;
mod subject;
mod undo;

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::arguments::Fix;
use super::output::{Output, warn};
use super::progress::{Terminal, saved_runs};
use crate::advice::{Member, Policy};
use crate::history::catalog::Catalog;
use crate::history::entry::Entry;
use crate::history::filter::leads_to;
use crate::history::script::{self, READING_TIME, Script};
use crate::history::script_runs::{self, ScriptRuns};
use crate::history::selection::{ensure_known, select};
use crate::history::{Group, GroupKind, sources};
use crate::model::{Run, UnixTime};
use crate::render;
use crate::settings::Settings;
use crate::slurm::directives::Directives;
use crate::slurm::options::OptionName;
use crate::sys::clock::Deadline;
use crate::words::count;
use comments::StaleComment;
use save::Saved;
use standing::Yardstick;
use subject::Subject;
use undo::Edit;

pub fn run(options: &Fix, settings: &Settings, out: &mut Output) -> Result<()> {
    if options.undo {
        return take_back(options.script.as_deref(), out);
    }
    let saved = options.sacct.as_deref().map(|path| saved_runs(options.columns.of(path))).transpose()?;
    let subject = Subject::of(options, saved.as_ref(), settings)?;
    fix(&subject, saved, options, settings, out)
}

fn take_back(script: Option<&Path>, out: &mut Output) -> Result<()> {
    let path = script
        .map(|script| script.canonicalize().with_context(|| script.display().to_string()))
        .transpose()?;
    let Some(edit) = Edit::last(path.as_deref())? else {
        let of = script.map(|script| format!(" to {}", script.display())).unwrap_or_default();
        bail!("there is no change{of} to take back")
    };
    let path = edit.script();
    let name = script.unwrap_or(&path).display().to_string();
    let (now, _) = read(&path, &name)?;
    let Some(restored) = edit.taken_back_from(&now) else {
        let before = String::from_utf8_lossy(edit.before()).lines().collect::<Vec<_>>().join(" | ");
        bail!(
            "those lines of {name} have been edited since, so it was not changed; before the fix they were: {before}"
        )
    };
    out.styled(&diff(&name, &now, &restored))?;
    write(&path, &name, &now, &restored)?;
    edit.forget()?;
    warn(format_args!("the last change to {name} has been taken back"));
    Ok(())
}

fn fix(
    subject: &Subject,
    saved: Option<Catalog>,
    options: &Fix,
    settings: &Settings,
    out: &mut Output,
) -> Result<()> {
    let Subject { script, selectors } = subject;
    let name = script.display();
    let path = script.canonicalize().with_context(|| name.to_string())?;
    let (old, modified_at) = read(&path, &name.to_string())?;

    let whole = |catalog| ScriptRuns { catalog, other_tasks: Vec::new() };
    let ScriptRuns { mut catalog, other_tasks } = match saved {
        Some(saved) => whole(saved),
        None if selectors.is_empty() => {
            script_runs::of_script(&path, |ran| leads_to(ran, &path), settings, &Terminal)?
        }
        None => whole(sources::named(selectors, true, settings, &Terminal)?),
    };
    // Each run is compared with the script as its own record has it.
    catalog.own_scripts = None;
    let all = catalog.entries();
    let (chosen, unknown) = select(&all, selectors);
    ensure_known(&unknown, options.sacct.as_deref())?;
    let are_named = !selectors.is_empty();
    let header = Directives::of_script(&old).swap_remove(0);
    let runs: Vec<Entry<'_>> = if are_named {
        chosen.concat()
    } else {
        all.into_iter().filter(|&entry| is_run_of(entry, &path, &header)).collect()
    };
    let finished: Vec<Entry<'_>> = runs.iter().copied().filter(|entry| entry.is_finished()).collect();
    let Some(&last) = finished.iter().max_by_key(|entry| entry.started_at().0 as i64) else {
        bail!("no finished run of {name} was found; name its jobs: rightsize fix {name} JOBID")
    };

    let ran_in = last.submission().work_dir.as_ref().map(PathBuf::from).filter(|folder| folder.is_dir());
    let script =
        Script::of(&old, ran_in.or_else(|| path.parent().map(Path::to_owned)), Deadline::after(READING_TIME));
    let of_this_body = other_tasks.iter().filter(|(_, work)| !work.has_other_body_than(&script.facts));
    let other_tasks: HashSet<u32> = of_this_body.map(|&(index, _)| index).collect();
    let yardstick =
        Yardstick::of(&script, options.sacct.is_none().then_some(modified_at), &runs, &other_tasks);
    let all_runs: u32 = finished.iter().map(|entry| entry.stand_in().runs).sum();
    let standing: u32 = finished
        .iter()
        .filter(|&&entry| yardstick.stands(&catalog.job(entry)))
        .map(|entry| entry.stand_in().runs)
        .sum();
    // If no run stands they are all taken, to see whether there would be anything to change.
    let takes_all = are_named || standing == 0;
    let groups = advise(&catalog, &runs, &other_tasks, &script, &settings.policy, |job| {
        takes_all || yardstick.stands(job)
    });

    let changes: Vec<_> = script
        .components
        .iter()
        .zip(&groups)
        .map(|(component, group)| (component, group.advice.advice.next_request.as_slice()))
        .collect();
    let new = edit::apply(&old, &changes);
    let grounds = match all_runs - standing {
        others if takes_all || others == 0 => count(all_runs, "run"),
        others => format!(
            "{}, and no lower than {} of other versions or sizes",
            count(standing, "run"),
            count(others, "run")
        ),
    };
    for note in groups.iter().flat_map(|group| render::held_back(&group.advice.advice)) {
        warn(note);
    }
    if new == old {
        warn(format_args!("nothing to change in {name}, going by {grounds}"));
        return Ok(());
    }
    let differences_of = |&entry: &Entry<'_>| (entry.id(), yardstick.differences(&catalog.job(entry)));
    if let Some((id, differences)) =
        finished.iter().rev().map(differences_of).find(|(_, differences)| !differences.is_empty())
    {
        for difference in differences {
            warn(format_args!("job {id} {difference}"));
        }
    }
    if standing == 0 && !are_named {
        let refusal = format!(
            "no run stands for {name} as it is, so it was not changed; to go by this one all the same: rightsize fix {name} {}",
            last.id().submitted()
        );
        ensure!(!options.write, refusal);
        warn(refusal);
        return Ok(());
    }

    out.styled(&diff(&name.to_string(), &old, &new))?;
    for StaleComment { line, text } in comments::stale(&old, &new) {
        warn(format_args!("the comment on line {line} ({text}) may no longer be true; it is left as it is"));
    }
    if options.write {
        write(&path, &name.to_string(), &old, &new)?;
        if let Err(error) = Edit::between(&path, &old, &new).remember() {
            warn(format_args!("--undo will not be able to take this back: {error}"));
        }
    }
    let risk = groups.first().map(|group| render::risk_words(group.advice.advice.risk)).unwrap_or_default();
    warn(format_args!(
        "going by {grounds}{risk}; {}",
        if options.write { "the script has been changed" } else { "--write applies this" }
    ));
    Ok(())
}

fn read(path: &Path, name: &str) -> Result<(Vec<u8>, UnixTime)> {
    let file = script::open(path).context(name.to_owned())?;
    let text = Script::read_text(&file).context(name.to_owned())?;
    ensure!(
        text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).starts_with(b"#!"),
        "{name} is not a batch script: it does not start with #!"
    );
    ensure!(
        text.contains(&b'\n') || !text.contains(&b'\r'),
        "{name} ends its lines with a carriage return alone, which sbatch cannot read; save it with Unix line ends"
    );
    Ok((text, script::modified_at(&file)?))
}

/// Returns a group for each of the script's components, with a request that the script's own ties allow.
fn advise<'a>(
    catalog: &Catalog,
    runs: &[Entry<'a>],
    other_tasks: &HashSet<u32>,
    script: &Script,
    policy: &Policy,
    stands: impl Fn(&Run) -> bool,
) -> Vec<Group> {
    let member = |entry: Entry<'a>, mut run: Cow<'a, Run>| {
        let stands = stands(&run);
        if matches!(entry, Entry::Accounted(_)) {
            script.describe(run.to_mut());
        }
        script.lend_ties_to(run.to_mut());
        // Whether a pilot may stand for the script's whole array has been settled by now.
        run.to_mut().script.get_or_insert_default().array = None;
        Member { stands, ..Member::of(run) }
    };
    let of_component = |offset: u32| {
        let own: Vec<_> = runs
            .iter()
            .copied()
            .filter(|entry| entry.id().het.map_or(0, |(_, part)| part) == offset)
            .collect();
        catalog.group_with(GroupKind::Script, String::new(), &own, other_tasks, policy, member)
    };
    (0..script.components.len() as u32).map(of_component).collect()
}

fn is_run_of(entry: Entry<'_>, script: &Path, directives: &Directives) -> bool {
    let submission = entry.submission();
    if let Some(ran) = submission.script_path() {
        return leads_to(&ran, script);
    }
    // Only its name is known: the script's own, or the one that the script gives.
    let name = directives.value(OptionName::JobName).or_else(|| script.file_name()?.to_str());
    name.is_some() && submission.name.as_deref() == name && submission.command_line.is_none()
}

/// The name keeps its letters, so that `patch` finds the file.
fn diff(name: &str, old: &[u8], new: &[u8]) -> String {
    let name = &name.replace(char::is_control, "?");
    let [old, new] = [old, new].map(|text| {
        String::from_utf8_lossy(text).replace(|c: char| c.is_control() && !"\t\r\n".contains(c), "?")
    });
    similar::TextDiff::from_lines(&old, &new).unified_diff().context_radius(2).header(name, name).to_string()
}

fn write(path: &Path, name: &str, old: &[u8], new: &[u8]) -> Result<()> {
    match save::save(path, old, new).with_context(|| format!("{name} was not changed"))? {
        Saved::Atomically => {}
        Saved::InPlace { other_names: 0 } => {
            warn(format_args!(
                "{name} was overwritten in place, since no new file could have its owner and rights"
            ));
        }
        Saved::InPlace { other_names } => warn(format_args!(
            "{name} was overwritten in place, so the change also shows under its {}",
            count(other_names, "other name")
        )),
    }
    Ok(())
}
