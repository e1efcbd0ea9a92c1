//! The command line.

mod staff;
mod when;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::advice::RULES;
use crate::history::sources::SavedFile;
use crate::import::sacct::NamedColumns;
use crate::model::Seconds;
use crate::settings::GpuSample;

pub use staff::{Choice, Cluster, Digest, LiveSource};
pub use when::When;

/// Shows what a Slurm job used, and what to request next time.
#[derive(Parser)]
#[command(name = "rightsize", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit status: 0 for a report, 1 for a failure, 2 for a wrong call.")]
pub struct Arguments {
    #[command(flatten)]
    pub report: Report,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Args, Clone, Copy)]
pub struct Room {
    /// Leave memory and time at least this much room: a factor such as 2, or a share on top such as 50%
    #[arg(long, value_name = "FACTOR", value_parser = headroom)]
    pub headroom: Option<f64>,
}

// It goes with every `--sacct`.
#[derive(Args)]
pub struct SacctColumns {
    /// The columns of a --sacct file that was saved with --noheader, as they were given to sacct --format
    #[arg(long, value_name = "LIST", requires = "sacct")]
    sacct_columns: Option<NamedColumns>,
}

impl SacctColumns {
    pub fn of<'a>(&'a self, path: &'a Path) -> SavedFile<'a> {
        SavedFile { path, columns: self.sacct_columns.as_ref() }
    }
}

impl Arguments {
    pub fn headroom(&self) -> Option<f64> {
        match &self.command {
            None => self.report.room.headroom,
            Some(
                Command::History(History { room, .. })
                | Command::Fix(Fix { room, .. })
                | Command::Replay(Replay { room, .. })
                | Command::Run(RunOptions { room, .. }),
            ) => room.headroom,
            Some(_) => None,
        }
    }
}

// Slurm's own commands take jobs after `-j`, so people type that here too.
#[derive(Args)]
pub struct JobOption {
    /// Jobs as sacct takes them, such as -j 123,124
    #[arg(id = "listed_jobs", short = 'j', long = "jobs", alias = "job", value_name = "JOBID")]
    listed: Vec<OsString>,
}

impl JobOption {
    /// Returns the jobs that were named without the option, and then those with it.
    pub fn after(&self, others: &[OsString]) -> Vec<OsString> {
        [others, &self.listed].concat()
    }
}

#[derive(Args)]
pub struct Report {
    #[arg(
        value_name = "JOBID",
        help = "123, 123_7, 123+1, an array, an output file, or a script or job's name for its latest job; \
            without any, your latest job"
    )]
    pub jobs: Vec<OsString>,
    #[command(flatten)]
    pub job_option: JobOption,
    /// Read saved output of sacct (-P, -p, fixed width or --json) or seff instead of asking Slurm; - is standard input
    #[arg(long, value_name = "FILE")]
    pub sacct: Option<PathBuf>,
    #[command(flatten)]
    pub columns: SacctColumns,
    /// Read a log of nvidia-smi, dcgmi dmon, rocm-smi --csv or amd-smi --csv, alone or joined to one job
    #[arg(long, value_name = "FILE")]
    pub gpu_log: Option<PathBuf>,
    /// The columns of a GPU log that has no header, as they were given to --query-gpu
    #[arg(long, value_name = "LIST", requires = "gpu_log")]
    pub gpu_columns: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Write one self-contained page with charts instead; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub room: Room,
}

#[derive(Subcommand)]
pub enum Command {
    /// Rank your recent workloads by what they could free, or open one to see its runs and its request
    History(History),
    /// Put two jobs side by side, to see whether more cores or GPUs helped
    Compare(Compare),
    /// Show how a script's #SBATCH lines should change, or change them
    Fix(Fix),
    /// Show what the advice would have freed on past jobs, and how many it would have killed
    Replay(Replay),
    /// Measure a command, with no plugin and no root, inside a job or outside Slurm
    Run(RunOptions),
    /// Show one of your running jobs live, or as root any: every node's CPU, memory and GPUs
    Watch(Watch),
    /// Show your running and waiting jobs, free GPUs, last week's waste, and your files
    Checkup(Checkup),
    /// Rank users and workloads by what their jobs could free, and show what the advice has saved
    Cluster(Cluster),
    /// Write a short message to each user or group leader whose jobs could free much
    Digest(Digest),
    /// Check that this host is set up, and say how to mend what is not
    Doctor(Doctor),
    /// Write the man pages and shell completions into a `share` folder
    #[command(hide = true)]
    Generate { folder: PathBuf },
    /// Say what a finding means and what to do about it
    Explain {
        /// The name in brackets at the end of the finding; without it, all rules are listed
        #[arg(value_parser = RULES.map(|rule| rule.id.name()), hide_possible_values = true)]
        rule: Option<String>,
        #[arg(long, hide = true)]
        markdown: bool,
    },
}

// What `history` and `cluster` share. Each has a `format` of its own.
#[derive(Args)]
pub struct Common {
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// Write one self-contained page with charts instead; - is standard output
    #[arg(long, value_name = "FILE", conflicts_with_all = ["json", "format"])]
    pub html: Option<PathBuf>,
}

// Where `history` and `replay` take their jobs from.
#[derive(Args)]
pub struct PastJobs {
    /// Read saved output of sacct or seff instead of asking Slurm; - is standard input
    #[arg(long, value_name = "FILE")]
    pub sacct: Option<PathBuf>,
    #[command(flatten)]
    pub columns: SacctColumns,
    /// From when: a time ago such as 12h or 7d, or a date such as 2026-12-01; a --sacct file is taken whole
    #[arg(short = 'S', long, value_name = "WHEN", default_value = "30d", value_parser = when::when)]
    pub since: When,
}

#[derive(Args)]
pub struct History {
    /// Open this workload, with a row for each run: a script, a job's name, or the id of one of its jobs
    pub workload: Option<String>,
    /// The same for the workload of this job
    #[arg(short, long, alias = "jobs", value_name = "JOBID", conflicts_with = "workload")]
    pub job: Option<String>,
    /// Only workloads of this script: a path or a file's name, which may have * and ?
    #[arg(long, value_name = "SCRIPT")]
    pub script: Option<String>,
    /// Only workloads with a job, rule or process of this name, which may have * and ?
    #[arg(long, value_name = "NAME")]
    pub name: Option<String>,
    /// Only workloads that ran in this folder or below it, or whose script is there
    #[arg(long, value_name = "FOLDER")]
    pub folder: Option<PathBuf>,
    /// On a terminal, list every workload or run, and not just one screenful
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub past: PastJobs,
    /// What to print
    #[arg(long, value_enum, default_value_t = Format::Text)]
    pub format: Format,
    #[command(flatten)]
    pub room: Room,
    #[command(flatten)]
    pub common: Common,
}

impl History {
    /// Returns the word that names the workload to open.
    pub fn opened(&self) -> Option<&str> {
        self.workload.as_deref().or(self.job.as_deref())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Sbatch,
    Snakemake,
    Nextflow,
    Csv,
    Json,
}

#[derive(Args)]
pub struct Compare {
    /// The two jobs, each by its id, its output file, its script or its name
    #[arg(value_name = "JOBID")]
    pub jobs: Vec<OsString>,
    #[command(flatten)]
    pub job_option: JobOption,
    /// Read saved output of sacct or seff instead of asking Slurm; - is standard input
    #[arg(long, value_name = "FILE")]
    pub sacct: Option<PathBuf>,
    #[command(flatten)]
    pub columns: SacctColumns,
}

#[derive(Args)]
pub struct Fix {
    /// The batch script, or the id or output file of a job that ran it
    #[arg(required_unless_present_any = ["undo", "listed_jobs"])]
    pub script: Option<PathBuf>,
    /// The runs to go by; without any, the script's runs of the last 30 days
    #[arg(value_name = "JOBID")]
    pub jobs: Vec<OsString>,
    #[command(flatten)]
    pub job_option: JobOption,
    /// Change the script, keeping every other byte, and its owner, rights and links
    #[arg(long)]
    pub write: bool,
    /// Take back the last change that --write made to the script, or without one to any script
    #[arg(long, conflicts_with_all = ["jobs", "listed_jobs", "sacct", "headroom"])]
    pub undo: bool,
    #[command(flatten)]
    pub room: Room,
    /// Read saved output of sacct or seff instead of asking Slurm; - is standard input
    #[arg(long, value_name = "FILE")]
    pub sacct: Option<PathBuf>,
    #[command(flatten)]
    pub columns: SacctColumns,
}

#[derive(Args)]
pub struct Replay {
    #[command(flatten)]
    pub past: PastJobs,
    /// Replay all the jobs that you may see, as root always does, and not only your own
    #[arg(long, conflicts_with = "sacct")]
    pub allusers: bool,
    /// What to print; csv has a row for each run
    #[arg(long, value_enum, default_value_t = TableFormat::Text)]
    pub format: TableFormat,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    #[command(flatten)]
    pub room: Room,
}

#[derive(Args)]
pub struct RunOptions {
    /// Write JSON to this file instead of the summary to standard error
    #[arg(long, value_name = "FILE")]
    pub json: Option<PathBuf>,
    /// Sample GPUs this often (such as 2, 500ms or 1m), or not at all
    #[arg(long, value_name = "INTERVAL|off")]
    pub gpu_sample: Option<GpuSample>,
    #[command(flatten)]
    pub room: Room,
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Watch {
    /// The job's id, output file, script or name; without it, your job that started last
    #[arg(value_name = "JOBID", conflicts_with = "listed_jobs")]
    pub job: Option<OsString>,
    #[command(flatten)]
    pub job_option: JobOption,
    /// Print one frame and end
    #[arg(long)]
    pub once: bool,
}

#[derive(Args)]
pub struct Checkup {
    /// The folders to look through; without any, the site's scratch folders
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// The longest that looking through them may take
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = |text: &str| Seconds::parse_between(text, "1ms", "1d"))]
    pub walk_time: Seconds,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("jobs").multiple(true))]
pub struct Doctor {
    /// Instead, read this host's GPUs for 20 s both ourselves and through nvidia-smi or rocm-smi, and compare
    #[arg(long, conflicts_with_all = ["jobs", "json"])]
    pub compare: bool,
    /// Also run a tiny real job, and check its summary
    #[arg(long, group = "jobs")]
    pub submit: bool,
    /// Also check every compute node, or those in a list such as n[1-4], through a tiny job on each
    #[arg(long, value_name = "LIST", num_args = 0..=1, default_missing_value = "", group = "jobs", alias = "all-nodes")]
    pub nodes: Option<String>,
    /// Reach each node through this command in place of a job, such as "ssh -o BatchMode=yes"
    #[arg(long, value_name = "COMMAND", requires = "nodes")]
    pub via: Option<String>,
    /// Check only what is the node's own, taking this host for that node
    #[arg(long, value_name = "NODE", hide = true, conflicts_with = "jobs")]
    pub as_node: Option<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// The longest to wait for a job, which is then cancelled
    #[arg(long, value_name = "TIME", default_value = "5m", requires = "jobs", value_parser = |text: &str| Seconds::parse_between(text, "1s", "7d"))]
    pub wait: Seconds,
    /// For those jobs, such as -p gpu --gres=gpu:1
    #[arg(last = true, value_name = "SBATCH_OPTION", requires = "jobs")]
    pub sbatch_options: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TableFormat {
    Text,
    Csv,
    Json,
}

fn headroom(text: &str) -> Result<f64, String> {
    let factor = match text.strip_suffix('%') {
        Some(percent) => percent.parse().map(|percent: f64| 1.0 + percent / 100.0),
        None => text.parse(),
    };
    let refusal = "it must be a factor from 1 to 100, such as 2, or a share on top, such as 50%";
    factor.ok().filter(|factor| (1.0..=100.0).contains(factor)).ok_or_else(|| refusal.into())
}
