//! The `rightsize` command.
#![forbid(unsafe_code)]

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

use crate::advice::RULES;
use crate::render;
use crate::settings::{self, Settings};
use crate::store::Store;
use crate::sys::identity::Account;

/// Shows what a Slurm job used, and what to request next time.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Arguments {
    /// The jobs to report on; without any, your latest
    #[arg(value_name = "JOBID")]
    jobs: Vec<u32>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Say what a finding means and what to do about it
    Explain {
        /// The name in brackets at the end of the finding; without it, all rules are listed
        #[arg(value_parser = RULES.map(|rule| rule.name))]
        rule: Option<String>,
        #[arg(long, hide = true)]
        markdown: bool,
    },
}

pub fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(text) => {
            let _ = io::stdout().write_all(text.as_bytes());
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("rightsize: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> Result<String> {
    let (settings, _) = Settings::load(&settings::plugin_arguments().unwrap_or_default());
    if let Some(Command::Explain { rule, markdown }) = arguments.command {
        let rule = RULES.iter().find(|known| Some(known.name) == rule.as_deref());
        return Ok(match rule {
            _ if markdown => render::rules_page(),
            Some(rule) => render::explain(rule, &settings.policy),
            None => render::rule_list(&settings.policy),
        });
    }
    let store = Store::of(&Account::current().context("cannot find your home directory")?, &settings.store);
    let (jobs, mut records) = (&arguments.jobs, Vec::new());
    store.context("this site stores no records")?.scan(
        |key| jobs.is_empty() || jobs.contains(&key.job) || jobs.contains(&key.submitted),
        |record| records.push(record),
        |warning| eprintln!("rightsize: {warning}"),
    );
    ensure!(!records.is_empty(), "no such job is in your records");
    records.sort_by(|a, b| a.key.ended_at.0.total_cmp(&b.key.ended_at.0));
    Ok(records[if jobs.is_empty() { records.len() - 1 } else { 0 }..].iter().map(|record| render::report(&record.parts)).collect())
}
