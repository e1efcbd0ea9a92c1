//! `--submit`: runs a tiny real job and reads its summary.

use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};

use super::LONGEST_WAIT;
use crate::history::store::{Row, Store};
use crate::model::Seconds;
use crate::render::Check;
use crate::settings::Settings;
use crate::slurm::command;
use crate::sys::clock::{self, Deadline};
use crate::sys::identity::Account;

const POLL: Duration = Duration::from_secs(1);
/// NFS can hide a new file for a minute.
/// A record that is older is that of an earlier job with the same id.
const LATELY: Seconds = Seconds(3600.0);
const RECORD_WAIT: Duration = Duration::from_secs(65);
const OPTIONS: [&str; 5] = [
    "--parsable",
    "--job-name=rightsize-doctor",
    "--time=2",
    "--rightsize=stdout",
    "--wrap=echo ran on $SLURM_JOB_NODELIST; srun sleep 2",
];
/// How a summary admits to a gap.
const GAPS: [&str; 4] = ["not measured", "Nothing was sampled", "stopped early", "nodes measured"];

pub fn run(options: &[String], wait: Seconds, settings: &Settings) -> Check {
    submit(options, wait, settings).unwrap_or_else(|error| {
        Check::broken(format!("{error:#}"), "Fix what is above, or give sbatch the options that your site needs: rightsize doctor --submit -- -p NAME")
    })
}

fn submit(options: &[String], wait: Seconds, settings: &Settings) -> Result<Check> {
    // The nodes can write there too.
    let home = Account::current().context("Your user is unknown")?.home;
    let output = tempfile::Builder::new()
        .prefix("rightsize-doctor-")
        .suffix(".out")
        .tempfile_in(home)
        .context("Its output file cannot be made")?;
    let name = format!("--output={}", output.path().display()).replace('%', "%%");
    // A second node shows that figures get from one node to another.
    let chooses_nodes =
        options.iter().any(|option| ["-w", "-N", "--node"].iter().any(|name| option.starts_with(name)));
    let nodes = (!chooses_nodes).then_some("--nodes=1-2");
    let arguments: Vec<&str> = OPTIONS
        .into_iter()
        .chain(nodes)
        .chain(options.iter().map(String::as_str))
        .chain([name.as_str()])
        .collect();
    let printed =
        command::run("sbatch", &arguments, Deadline::after(LONGEST_WAIT)).context("sbatch refused it")?;
    let job = printed.trim().split(';').next().unwrap_or_default();

    let read = || String::from_utf8_lossy(&fs::read(output.path()).unwrap_or_default()).into_owned();
    let has_left = || {
        command::run("squeue", &["--noheader", "--jobs", job], Deadline::after(LONGEST_WAIT))
            .is_ok_and(|rows| rows.is_empty())
    };
    let deadline = Deadline::after(wait.duration());
    let mut last_look = None;
    while !read().contains("\n==== end rightsize") && !last_look.is_some_and(Deadline::has_passed) {
        if last_look.is_none() && has_left() {
            // A shared file system may show the summary a little late.
            last_look = Some(Deadline::after(settings.deadline));
        } else if last_look.is_none() && deadline.has_passed() {
            command::run("scancel", &[job], Deadline::after(LONGEST_WAIT))
                .with_context(|| format!("Job {job} is still queued, and cannot be cancelled"))?;
            return Ok(Check::broken(
                format!("Job {job} had not ended after {wait}, and was cancelled"),
                "Give it longer with --wait, or name a free partition after --.",
            ));
        }
        thread::sleep(POLL);
    }
    let check = judge(job, &read());
    if !check.is_broken() && !is_stored(job, settings) {
        return Ok(Check::broken(
            format!("Job {job} got a summary, but its record is not in your store"),
            "The nodes must be able to write store_dir, and share it with this host. Their syslog says what failed.",
        ));
    }
    Ok(check)
}

/// This host may be able to write a home that the nodes cannot. Where nothing is to be stored, nothing is missing.
fn is_stored(job: &str, settings: &Settings) -> bool {
    let Some(store) = Account::current().and_then(|account| Store::of(&account, &settings.store)) else {
        return true;
    };
    let deadline = Deadline::after(RECORD_WAIT);
    let is_of_job =
        |row: &Row| job.parse() == Ok(row.id().raw) && clock::now().since(row.ended_at()) < LATELY;
    loop {
        let is_found =
            store.with_index(u64::MAX, |index| index.rows(is_of_job)).is_ok_and(|(index, rows)| {
                index.save_if_due();
                !rows.is_empty()
            });
        if is_found || deadline.has_passed() {
            return is_found;
        }
        thread::sleep(POLL);
    }
}

fn judge(job: &str, output: &str) -> Check {
    let Some(node) = output.lines().find_map(|line| line.strip_prefix("ran on ")) else {
        return Check::broken(
            format!("Job {job} wrote nothing to your home"),
            "Run this as a user whose home the nodes share.",
        );
    };
    let mend = format!("Run this on {node}, and look for `rightsize:` in slurmd's log there.");
    match output.split_once("==== rightsize: job ") {
        None => Check::broken(format!("Job {job} ran on {node}, but got no summary"), mend),
        Some((_, summary))
            if GAPS
                .iter()
                .any(|gap| summary.split_whitespace().collect::<Vec<_>>().join(" ").contains(gap)) =>
        {
            Check::broken(
                format!("Job {job} got a summary, but a part was not measured; `rightsize {job}` says why"),
                mend,
            )
        }
        Some(_) => Check::Fine(format!("Job {job} ran on {node}, and got a whole summary")),
    }
}
