//! `rightsize [JOBID...]`: the full report of jobs and arrays.

use std::borrow::Cow;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::arguments::Report;
use super::catalog::{Catalog, Entry, drop_recycled};
use super::output::{Output, warn};
use super::selector::Selector;
use super::sources;
use crate::advice::{Assessment, Policy};
use crate::gpu_log::{self, GpuLog};
use crate::render::{self, GroupKind, json};
use crate::settings::Settings;
use crate::usage::{Inventory, JobId, Seconds};

/// From this many jobs on, a file that was read whole gets a line for each.
const MANY: usize = 30;
/// How far back the latest job is looked for, in turn.
const SEARCH_DAYS: [f64; 3] = [1.0, 14.0, 180.0];

pub fn run(options: &Report, settings: &Settings, out: &mut Output) -> Result<()> {
    let mut selectors = Selector::parse_all(&options.jobs)?;
    let log =
        options.gpu_log.as_deref().map(|path| read_log(path, options.gpu_columns.as_deref())).transpose()?;
    if let (Some(log), Some(path), None, []) = (&log, &options.gpu_log, &options.sacct, selectors.as_slice())
    {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        return print_one(
            Assessment::of(log.alone(&name), &Inventory::default(), &settings.policy),
            options.json,
            out,
        );
    }
    let catalog = if let Some(path) = &options.sacct {
        sources::saved(path)?
    } else {
        if selectors.is_empty() {
            selectors.push(latest(settings)?);
        }
        sources::named(&selectors, false, settings)?
    };

    let all = catalog.entries();
    let (chosen, unknown) = select(&all, &selectors);
    let units: Vec<&[Entry<'_>]> = if selectors.is_empty() {
        all.chunk_by(|a, b| a.id().submitted() == b.id().submitted()).collect()
    } else {
        chosen.iter().map(Vec::as_slice).collect()
    };
    if let Some(log) = log.filter(|_| !units.is_empty()) {
        let &[&[.., entry]] = units.as_slice() else {
            bail!("a GPU log joins one job, and there are {}: name it", units.len())
        };
        ensure!(
            units[0].iter().all(|other| other.id() == entry.id()),
            "a GPU log joins one job: name one task or component, such as {}",
            entry.id()
        );
        let mut job = catalog.job(entry).into_owned();
        log.join(&mut job)?;
        print_one(Assessment::of(job, &catalog.inventory, &settings.policy), options.json, out)?;
    } else if !units.is_empty() {
        let printer = Printer { catalog: &catalog, policy: &settings.policy };
        match (options.json, selectors.is_empty() && units.len() >= MANY) {
            (true, _) => printer.json(&units, out)?,
            (false, true) => printer.lines(&units, out)?,
            (false, false) => printer.reports(&units, out)?,
        }
    }
    ensure_known(&unknown, options.sacct.as_deref())
}

pub fn ensure_known(unknown: &[String], file: Option<&Path>) -> Result<()> {
    let place =
        file.map_or_else(|| "your records or in accounting".into(), |path| path.display().to_string());
    ensure!(unknown.is_empty(), "there is no job {} in {place}", unknown.join(" or "));
    Ok(())
}

/// The entries of each selector, and the selectors that have none.
pub fn select<'a>(all: &[Entry<'a>], selectors: &[Selector]) -> (Vec<Vec<Entry<'a>>>, Vec<String>) {
    let (mut chosen, mut unknown) = (Vec::new(), Vec::new());
    for selector in selectors {
        let mut entries: Vec<_> = all.iter().copied().filter(|entry| selector.matches(entry.id())).collect();
        drop_recycled(&mut entries);
        if entries.is_empty() { unknown.push(selector.0.to_string()) } else { chosen.push(entries) }
    }
    (chosen, unknown)
}

fn read_log(path: &Path, columns: Option<&str>) -> Result<GpuLog> {
    let log = gpu_log::read(sources::open(path)?, columns).with_context(|| path.display().to_string())?;
    for warning in &log.warnings {
        warn(format_args!("{}: {warning}", path.display()));
    }
    Ok(log)
}

fn latest(settings: &Settings) -> Result<Selector> {
    let mut failure = None;
    for days in SEARCH_DAYS {
        match sources::recent(Seconds(days * 86_400.0), false, settings) {
            Ok(catalog) => {
                let finished = catalog.entries().into_iter().filter(|entry| entry.is_finished());
                if let Some(entry) = finished.max_by_key(|entry| (entry.ended_at().0 as i64, entry.id().raw))
                {
                    return Ok(Selector(JobId::plain(entry.id().submitted())));
                }
            }
            Err(error) => failure = Some(error),
        }
    }
    Err(failure
        .unwrap_or_else(|| anyhow::anyhow!("you have no finished job from the last {} days", SEARCH_DAYS[2])))
}

fn print_one(part: Assessment, as_json: bool, out: &mut Output) -> Result<()> {
    if as_json {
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
    /// `Some` if the entries are several tasks of an array.
    fn array(&self, unit: &[Entry<'_>]) -> Option<render::Group> {
        let first = unit.first()?.id();
        let is_array =
            unit.iter().any(|entry| entry.tasks() > 1 || (entry.id() != first && entry.id().het.is_none()));
        is_array.then(|| {
            self.catalog.group(GroupKind::Array, first.submitted().to_string(), unit, self.policy, |_| ())
        })
    }

    fn json(&self, units: &[&[Entry<'_>]], out: &mut Output) -> Result<()> {
        let groups =
            units.iter().filter_map(|unit| self.array(unit)).map(|group| json::group(&group)).collect();
        let entries = units.iter().copied().flatten().filter(|entry| entry.tasks() == 1);
        let jobs = entries
            .map(|&entry| self.catalog.assess(entry, self.policy))
            .map(|(job, advice)| json::job(&job, &advice));
        Ok(out.json(jobs, groups)?)
    }

    fn lines(&self, units: &[&[Entry<'_>]], out: &mut Output) -> Result<()> {
        out.plain(render::job_lines_header())?;
        for &entry in units.iter().copied().flatten() {
            let (job, advice) = self.catalog.assess(entry, self.policy);
            out.plain(render::job_line(&job, &advice))?;
        }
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
                let assess = |&entry| self.catalog.assess(entry, self.policy);
                let parts: Vec<_> = run
                    .iter()
                    .map(assess)
                    .map(|(job, advice)| Assessment {
                        job: Cow::into_owned(job),
                        advice: advice.into_owned(),
                    })
                    .collect();
                out.styled(&render::report(&parts))?;
            }
        }
        Ok(())
    }
}
