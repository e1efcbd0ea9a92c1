//! `rightsize [JOBID...]`: the full report of jobs and arrays.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::arguments::Report;
use super::job_names;
use super::live::{self, Feed};
use super::output::{Output, warn, write_page};
use super::progress::{Terminal, saved_runs};
use crate::advice::{self, Assessment, Policy};
use crate::history::catalog::Catalog;
use crate::history::entry::Entry;
use crate::history::selection::{Selector, ensure_known, select};
use crate::history::{GroupKind, sources};
use crate::import::gpu_log::{self, GpuLog};
use crate::model::{Inventory, JobId, JobState, QueuedJob, Run};
use crate::render::html::{self, Section};
use crate::render::{self, json};
use crate::settings::Settings;
use crate::sys::parallel;

/// From this many jobs on, a file that was read whole gets a line for each.
const MANY: usize = 30;

pub fn run(options: &Report, settings: &Settings, out: &mut Output) -> Result<()> {
    job_names::ensure_no_misspelt_command(&options.jobs)?;
    let saved = options.sacct.as_deref().map(|path| saved_runs(options.columns.of(path))).transpose()?;
    let words = options.job_option.after(&options.jobs);
    let mut selectors = job_names::resolve_all(&words, saved.as_ref(), settings)?;
    if let (Some(path), None, []) = (&options.gpu_log, &options.sacct, selectors.as_slice()) {
        let log = read_log(path, options.gpu_columns.as_deref(), None)?;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        return print_one(
            Assessment::of(log.alone(&name), &Inventory::default(), &settings.policy),
            options,
            out,
        );
    }
    let catalog = if let Some(saved) = saved {
        saved
    } else {
        if selectors.is_empty() {
            selectors.push(Selector(JobId::plain(sources::latest(settings, &Terminal)?)));
        }
        with_running(sources::named(&selectors, false, settings, &Terminal), &selectors, &settings.policy)?
    };

    let all = catalog.entries();
    let (chosen, unknown) = select(&all, &selectors);
    let units: Vec<&[Entry<'_>]> = if selectors.is_empty() {
        all.chunk_by(|a, b| a.id().submitted() == b.id().submitted()).collect()
    } else {
        chosen.iter().map(Vec::as_slice).collect()
    };
    if let Some(path) = &options.gpu_log
        && !units.is_empty()
    {
        let &[&[.., entry]] = units.as_slice() else {
            bail!("a GPU log joins one job, and there are {}: name it", units.len())
        };
        ensure!(
            units[0].iter().all(|other| other.id() == entry.id()),
            "a GPU log joins one job: name one task or component, such as {}",
            entry.id()
        );
        let mut job = catalog.job(entry).into_owned();
        read_log(path, options.gpu_columns.as_deref(), Some(&job))?.join(&mut job)?;
        print_one(Assessment::of(job, &catalog.inventory, &settings.policy), options, out)?;
    } else if !units.is_empty() {
        let printer = Printer { catalog: &catalog, policy: &settings.policy };
        match (&options.html, options.json, selectors.is_empty() && units.len() >= MANY) {
            (Some(path), ..) => write_page(path, &printer.page(&units), out)?,
            (_, true, _) => printer.json(&units, out)?,
            (_, _, true) => printer.lines(&units, out)?,
            _ => printer.reports(&units, out)?,
        }
    }
    ensure_known(&unknown, options.sacct.as_deref())
}

/// Adds the figures so far of those jobs that are the caller's and are running. They need no slurmdbd.
fn with_running(found: Result<Catalog>, selectors: &[Selector], policy: &Policy) -> Result<Catalog> {
    let entries = found.as_ref().map(Catalog::entries).unwrap_or_default();
    let may_be_running = |selector: &&Selector| {
        let mut runs = entries.iter().filter(|entry| selector.matches(entry.id())).peekable();
        runs.peek().is_none() || runs.any(|run| !run.state().has_ended() || run.state() == JobState::Requeued)
    };
    let open: Vec<_> = selectors.iter().filter(may_be_running).copied().collect();
    let queue = if open.is_empty() { Vec::new() } else { live::watchable_jobs(&open).unwrap_or_default() };
    let mut parts = Vec::new();
    for selector in open {
        // A whole array gets its table instead.
        let is_one_job = |jobs: &Vec<QueuedJob>| {
            jobs[0].job.id.array.is_none()
                || selector.0.submitted() != jobs[0].job.id.submitted()
                || selector.0.array.is_some()
        };
        match live::choose(&queue, Some(selector)).ok().filter(is_one_job).map(Feed::start) {
            Some(Ok(feed)) => parts.extend(feed.parts(policy)),
            Some(Err(error)) => warn(error),
            None => {}
        }
    }
    let mut catalog = found.or_else(|error| {
        if parts.is_empty() { Err(error) } else { Ok(Catalog::new(None, Vec::new(), &Terminal)) }
    })?;
    for part in parts {
        catalog.add_running(part.so_far.job);
    }
    Ok(catalog)
}

fn read_log(path: &Path, columns: Option<&str>, job: Option<&Run>) -> Result<GpuLog> {
    let log = gpu_log::read(super::progress::open(path)?, columns, job)
        .with_context(|| path.display().to_string())?;
    for warning in &log.warnings {
        warn(format_args!("{}: {warning}", path.display()));
    }
    Ok(log)
}

fn print_one(part: Assessment, options: &Report, out: &mut Output) -> Result<()> {
    if let Some(path) = &options.html {
        return write_page(path, &html::page(&[Section::Job(Box::new(part))]), out);
    }
    if options.json {
        out.json([json::job(&part.job, &part.advice)].into_iter(), Vec::new())
    } else {
        out.styled(&render::report(&[part]))
    }?;
    Ok(())
}

struct Printer<'a> {
    catalog: &'a Catalog,
    policy: &'a Policy,
}

impl Printer<'_> {
    /// Returns the entries as a group if they are several tasks of an array.
    fn array(&self, unit: &[Entry<'_>]) -> Option<crate::history::Group> {
        let first = unit.first()?.id();
        let is_array =
            unit.iter().any(|entry| entry.tasks() > 1 || (entry.id() != first && entry.id().het.is_none()));
        is_array
            .then(|| self.catalog.group(GroupKind::Array, first.submitted().to_string(), unit, self.policy))
    }

    fn json(&self, units: &[&[Entry<'_>]], out: &mut Output) -> Result<()> {
        let arrays: Vec<_> = units.iter().map(|unit| self.array(unit).as_ref().map(json::group)).collect();
        let entries = units
            .iter()
            .zip(&arrays)
            .flat_map(|(unit, array)| unit.iter().map(|&entry| (entry, array.is_some())));
        // The tasks of an array get their request as a group, so the history is not read for each.
        let assess = |(entry, is_in_array)| {
            if is_in_array {
                self.catalog.assess(entry, self.policy)
            } else {
                self.catalog.assess_with_history(entry, self.policy)
            }
        };
        let jobs = entries
            .filter(|(entry, _)| entry.tasks() == 1)
            .map(assess)
            .map(|(job, advice)| json::job(&job, &advice));
        let groups = arrays.iter().flatten().cloned().collect();
        Ok(out.json(jobs, groups)?)
    }

    fn assessment(&self, entry: Entry<'_>) -> Assessment {
        let (job, advice) = self.catalog.assess_with_history(entry, self.policy);
        Assessment { job: job.into_owned(), advice }
    }

    fn page(&self, units: &[&[Entry<'_>]]) -> String {
        let sections = |unit: &&[Entry<'_>]| match self.array(unit) {
            Some(group) => vec![Section::Group(Box::new(group))],
            None => unit.iter().map(|&entry| Section::Job(Box::new(self.assessment(entry)))).collect(),
        };
        html::page(&units.iter().flat_map(sections).collect::<Vec<_>>())
    }

    fn lines(&self, units: &[&[Entry<'_>]], out: &mut Output) -> Result<()> {
        out.plain(render::job_lines_header())?;
        let line = |&entry: &Entry<'_>| {
            let job = self.catalog.job(entry);
            render::job_line(&job, &advice::findings(&job, &self.catalog.inventory, self.policy))
        };
        parallel::in_order(&units.concat(), line, |line| out.plain(line))?;
        Ok(out.plain("\nName a job for its report, or use `rightsize history --sacct` for one request for each script.\n")?)
    }

    fn reports(&self, units: &[&[Entry<'_>]], out: &mut Output) -> Result<()> {
        for unit in units {
            if let Some(group) = self.array(unit) {
                out.styled(&render::group(&group))?;
                continue;
            }
            // The components of one run, then those of the next if the job was requeued.
            for run in unit.chunk_by(|a, b| a.id().het < b.id().het) {
                let parts: Vec<_> = run.iter().map(|&entry| self.assessment(entry)).collect();
                out.styled(&render::report(&parts))?;
            }
        }
        Ok(())
    }
}
