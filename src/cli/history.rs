//! `rightsize history`: recent jobs in groups, with one request for each.

use anyhow::{Result, ensure};

use super::arguments::{Format, History};
use super::output::{Output, write_page};
use super::progress::{Terminal, saved_runs};
use crate::history::{grouping, sources};
use crate::render::{self, html, json};
use crate::settings::Settings;

pub fn run(options: &History, settings: &Settings, out: &mut Output) -> Result<()> {
    let catalog = options
        .sacct
        .as_deref()
        .map_or_else(|| sources::recent(options.since, settings, &Terminal), saved_runs)?;
    let entries = catalog.entries();
    let groups = grouping::groups(&catalog, &entries, &settings.policy);

    let format = if options.common.json { Format::Json } else { options.format };
    ensure!(
        !groups.is_empty() || format == Format::Json,
        "you have no jobs from that time; --since looks further back"
    );
    if let Some(path) = &options.common.html {
        let sections: Vec<_> =
            groups.into_iter().rev().map(|group| html::Section::Group(Box::new(group))).collect();
        return write_page(path, &html::page(&sections), out);
    }
    let of_workflow = |text: String, what: &str| {
        ensure!(!text.is_empty(), "none of these jobs is a finished {what}");
        Ok(text)
    };
    match format {
        Format::Text => groups.iter().try_for_each(|group| out.styled(&render::group(group))),
        Format::Sbatch => out.plain(render::sbatch(&groups)),
        Format::Snakemake => out.plain(of_workflow(render::snakemake(&groups), "Snakemake rule")?),
        Format::Nextflow => out.plain(of_workflow(render::nextflow(&groups), "Nextflow process")?),
        Format::Csv => out.plain(render::groups_csv(&groups)?),
        Format::Json => {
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
