//! `rightsize history`: recent jobs by workload, with one request for each.

use std::collections::HashSet;
use std::io::{self, IsTerminal};

use anyhow::{Result, bail, ensure};

use super::arguments::{Format, History};
use super::job_names;
use super::output::{Output, write_page};
use super::progress::{Terminal, saved_runs};
use crate::advice::Policy;
use crate::history::catalog::Catalog;
use crate::history::entry::Entry;
use crate::history::filter::Filter;
use crate::history::grouping::{self, WorkloadRuns};
use crate::history::{Group, sources};
use crate::render::ranking::{self, Ranked};
use crate::render::{self, html, json, runs};
use crate::settings::Settings;

/// With their headings and notes, this many rows fill a terminal of the usual 24 lines.
const ROWS_ON_A_SCREEN: usize = 15;

pub fn run(options: &History, settings: &Settings, out: &mut Output) -> Result<()> {
    let catalog = match &options.past.sacct {
        Some(path) => saved_runs(options.past.columns.of(path))?,
        None => sources::recent(options.past.since.age(), settings, &Terminal)?,
    };
    let mut entries = catalog.entries();
    let format = if options.common.json { Format::Json } else { options.format };
    ensure!(
        !entries.is_empty() || format == Format::Json,
        "you have no jobs from that time; --since looks further back"
    );
    let workloads = chosen(&entries, options);
    if workloads.is_empty() && format != Format::Json {
        let words = [&options.workload, &options.script, &options.name];
        let hint = words.into_iter().flatten().find_map(|word| job_names::hint_among(word, &entries));
        bail!("no workload matches{}", hint.unwrap_or_else(|| "; rightsize history --all lists them".into()));
    }
    let groups: Vec<Group> = workloads.iter().map(|runs| runs.group(&catalog, &settings.policy)).collect();

    if let Some(path) = &options.common.html {
        return write_page(
            path,
            &html::history(with_tallies(&catalog, &workloads, &groups, &settings.policy)),
            out,
        );
    }
    let of_workflow = |text: String, what: &str| {
        ensure!(!text.is_empty(), "none of these jobs is a finished {what}");
        Ok(text)
    };
    match format {
        Format::Text => print_text(&catalog, &workloads, &groups, options, &settings.policy, out),
        Format::Sbatch => out.plain(render::sbatch(&groups)),
        Format::Snakemake => out.plain(of_workflow(render::snakemake(&groups), "Snakemake rule")?),
        Format::Nextflow => out.plain(of_workflow(render::nextflow(&groups), "Nextflow process")?),
        Format::Csv => out.plain(render::groups_csv(&groups)?),
        Format::Json => {
            let members: HashSet<_> =
                workloads.iter().flat_map(|runs| &runs.entries).map(|entry| entry.id()).collect();
            entries.retain(|entry| members.contains(&entry.id()));
            let jobs = entries
                .iter()
                .filter(|entry| entry.tasks() == 1)
                .map(|&entry| catalog.assess(entry, &settings.policy));
            out.json(
                jobs.map(|(job, advice)| json::job(&job, &advice)),
                groups.iter().map(json::group).collect(),
            )
        }
    }?;
    Ok(())
}

/// A workload is kept or left out whole, since a request that rests on only some of its runs could kill the others.
fn chosen<'a>(entries: &[Entry<'a>], options: &History) -> Vec<WorkloadRuns<'a>> {
    let mut workloads = grouping::workloads(entries);
    let mut filters = vec![
        options.script.as_deref().map(Filter::script),
        options.name.as_deref().map(Filter::name),
        options.folder.as_deref().map(Filter::folder),
    ];
    if let Some(word) = options.opened() {
        match job_names::by_id(word.as_ref()) {
            Some(jobs) => workloads.retain(|runs| {
                runs.entries.iter().any(|entry| jobs.iter().any(|job| job.matches(entry.id())))
            }),
            None => filters.push(Some(Filter::script_or_name(word))),
        }
    }
    for filter in filters.iter().flatten() {
        workloads.retain(|runs| runs.entries.iter().rev().any(|entry| filter.passes(&entry.submission())));
    }
    workloads
}

fn with_tallies<'a>(
    catalog: &Catalog,
    workloads: &[WorkloadRuns<'_>],
    groups: &'a [Group],
    policy: &Policy,
) -> Vec<Ranked<'a>> {
    workloads
        .iter()
        .zip(groups)
        .map(|(runs, group)| Ranked { group, tally: runs.tally(catalog, policy) })
        .collect()
}

/// A terminal gets one table, or the workload that was opened. A pipe gets the marked block of every workload.
fn print_text(
    catalog: &Catalog,
    workloads: &[WorkloadRuns<'_>],
    groups: &[Group],
    options: &History,
    policy: &Policy,
    out: &mut Output,
) -> io::Result<()> {
    let is_terminal = io::stdout().is_terminal();
    let most_rows = if is_terminal && !options.all { ROWS_ON_A_SCREEN } else { usize::MAX };
    if is_terminal && options.opened().is_none() {
        return out.styled(&ranking::table(with_tallies(catalog, workloads, groups, policy), most_rows));
    }
    for (workload, group) in workloads.iter().zip(groups) {
        if options.opened().is_some() {
            let mut started: Vec<Entry<'_>> =
                workload.entries.iter().copied().filter(|entry| entry.has_started()).collect();
            started
                .sort_by_key(|entry| (entry.started_at().0 as i64, entry.id().submitted(), entry.id().array));
            let left_out = started.len().saturating_sub(most_rows);
            let shown = started[left_out..].iter().map(|&entry| catalog.job(entry));
            out.styled(&runs::table(group, shown, left_out, &jiff::tz::TimeZone::system()))?;
        }
        out.styled(&render::group(group))?;
    }
    Ok(())
}
