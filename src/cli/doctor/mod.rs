//! `rightsize doctor`: whether this host is set up, and how to mend what is not.

mod compare;
mod gpus;
mod nodes;
mod plugin;
mod site;
mod trial;
mod vendor_tool;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::arguments::Doctor;
use super::output::Output;
use crate::render::doctor::{Check, Diagnosis};
use crate::settings::{self, Settings};
use crate::slurm::site::{Release, Site};
use crate::sys::clock::Deadline;
use crate::sys::identity::host_name;

const LONGEST_WAIT: Duration = Duration::from_secs(15);

pub fn run(options: &Doctor, out: &mut Output) -> Result<ExitCode> {
    if options.compare {
        return compare::run(out);
    }
    let host = host_name();
    let (settings, problems) = Settings::load(&settings::plugin_arguments());
    let mut checks = of_this_host(&host, options.as_node.as_deref(), &settings, problems);
    if options.submit {
        checks.push(("trial job", trial::run(&options.sbatch_options, options.wait, &settings)));
    }
    let nodes =
        options.nodes.as_deref().map(|names| nodes::check(names, options)).transpose().unwrap_or_else(
            |error| {
                checks.push(("nodes", Check::broken(format!("{error:#}"), "No node was checked.")));
                None
            },
        );
    let diagnosis = Diagnosis { host, checks, nodes };
    if options.json { out.plain(format!("{}\n", diagnosis.json())) } else { out.styled(&diagnosis.text()) }?;
    out.flush()?;
    // A node that answers another host has done its part, whatever it found.
    let has_passed = diagnosis.things_to_fix() == 0 || options.as_node.is_some();
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// With `as_node`, every node may be asking at once. Each then asks only about itself, and leaves slurmdbd alone.
fn of_this_host(
    host: &str,
    as_node: Option<&str>,
    settings: &Settings,
    mut problems: Vec<String>,
) -> Vec<(&'static str, Check)> {
    let deadline = Deadline::after(LONGEST_WAIT);
    let release = Release::installed(deadline);
    let site = Site::query(as_node, deadline);

    let file = settings::plugstack_file();
    let lines = file.as_deref().map(settings::plugin_lines).unwrap_or_default();
    let mut checks = vec![("plugstack", plugin::line(file.as_deref(), &lines))];
    checks.extend(
        lines
            .first()
            .map(|line| ("plugin", plugin::files(line, site.as_ref().ok(), release.as_ref().ok().copied()))),
    );
    match &site {
        Ok(site) => {
            let short = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
            let here = site.nodes.iter().find(|node| as_node.is_some() || short(&node.host) == short(host));
            checks.extend(lines.first().map(|line| ("slurmd", plugin::restarted(line, site, here))));
            checks.push(("epilogue", site::epilogue(site)));
            checks.push(("cgroups", site::cgroups(site, here.is_some())));
            checks.push(("GPUs", gpus::check(site, here)));
            problems.extend(site::unknown_partitions(settings, site));
        }
        Err(error) => checks.push((
            "Slurm",
            Check::broken(
                format!("The controller cannot be asked: {error}"),
                "Once `scontrol ping` works, run this again for the other checks.",
            ),
        )),
    }
    if as_node.is_none() {
        checks.push(("accounting", site::accounting(site.as_ref().ok())));
    }
    checks.push(("store", site::store(settings)));
    checks.extend(site::site_store(settings).map(|check| ("site store", check)));
    problems.extend(site::unknown_users(settings));
    checks.extend(site::settings(settings, problems).into_iter().map(|check| ("settings", check)));
    checks
}
