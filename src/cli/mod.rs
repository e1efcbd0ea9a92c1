//! The `rightsize` command.
#![forbid(unsafe_code)]

mod arguments;
mod checkup;
mod cluster;
mod compare;
mod digest;
mod doctor;
mod fix;
mod history;
mod job_environment;
mod job_names;
mod live;
mod manual;
mod output;
mod progress;
mod replay;
mod report;
mod run;
mod sighting;
mod walk;
mod watch;

use std::io;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::advice::RULES;
use crate::measure::gpu::survey;
use crate::node::sampler;
use crate::render;
use crate::settings::{self, Settings};
use crate::sys::own_program::SAMPLER;
use arguments::{Arguments, Command};
use output::{Output, warn};

#[must_use]
pub fn main() -> ExitCode {
    // `run` and `doctor` start this program again to talk to the GPU driver.
    if std::env::args_os().next().is_some_and(|name| name == SAMPLER) {
        return match std::env::args().nth(1).as_deref() {
            Some(survey::ROLE) => survey::main(),
            _ => sampler::main(),
        };
    }
    let arguments = Arguments::parse();
    // Wrong settings are the administrator's to see, in slurmd's log and from `doctor`.
    let (mut settings, _) = Settings::load(&settings::plugin_arguments());
    settings.policy.asked_headroom = arguments.headroom();
    match dispatch(arguments, &settings) {
        Ok(status) => status,
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            warn(format_args!("{error:#}"));
            if error.is::<job_names::WrongCall>() { ExitCode::from(2) } else { ExitCode::FAILURE }
        }
    }
}

fn dispatch(arguments: Arguments, settings: &Settings) -> Result<ExitCode> {
    let mut out = Output::new();
    match arguments.command {
        // A digest is sent as mail, whatever the terminal can show.
        Some(Command::Digest(_)) => {}
        Some(Command::Run(_)) => output::show_unicode_on(&io::stderr()),
        _ => output::show_unicode_on(&io::stdout()),
    }
    match arguments.command {
        None => report::run(&arguments.report, settings, &mut out)?,
        Some(Command::History(options)) => history::run(&options, settings, &mut out)?,
        Some(Command::Compare(options)) => compare::run(&options, settings, &mut out)?,
        Some(Command::Fix(options)) => fix::run(&options, settings, &mut out)?,
        Some(Command::Replay(options)) => replay::run(&options, settings, &mut out)?,
        Some(Command::Watch(options)) => watch::run(&options, settings, &mut out)?,
        Some(Command::Checkup(options)) => checkup::run(&options, settings, &mut out)?,
        Some(Command::Cluster(options)) => cluster::run(&options, settings, &mut out)?,
        Some(Command::Digest(options)) => digest::run(&options, settings, &mut out)?,
        Some(Command::Doctor(options)) => return doctor::run(&options, &mut out),
        Some(Command::Generate { folder }) => manual::write(&folder)?,
        Some(Command::Run(options)) => return run::run(&options, settings),
        Some(Command::Explain { markdown: true, .. }) => out.plain(render::rules_page())?,
        Some(Command::Explain { rule, .. }) => {
            let rule = RULES.iter().find(|known| Some(known.id.name()) == rule.as_deref());
            out.plain(rule.map_or_else(
                || render::rule_list(&settings.policy),
                |rule| render::explain(rule, &settings.policy),
            ))?;
        }
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
