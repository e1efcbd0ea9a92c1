//! The command line of `cluster` and `digest`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::when::{When, when};
use super::{Common, SacctColumns, TableFormat};
use crate::history::fleet::{self, Period, Scope};

// Which runs are wanted, and where they are read from.
#[derive(Args)]
pub struct Choice {
    /// From when: a time ago such as 12h or 30d, or a date such as 2026-12-01; without it a week, or a whole file
    #[arg(long, value_name = "WHEN", value_parser = when)]
    pub since: Option<When>,
    /// Until when, in the same forms; a date means the start of that day
    #[arg(long, value_name = "WHEN", value_parser = when)]
    pub until: Option<When>,
    /// Only these users' jobs
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    pub user: Vec<String>,
    /// Only these accounts' jobs
    #[arg(long, short = 'A', value_name = "NAMES", value_delimiter = ',')]
    pub account: Vec<String>,
    /// Only these partitions' jobs
    #[arg(long, short, value_name = "NAMES", value_delimiter = ',')]
    pub partition: Vec<String>,
    /// What to ask; without it, the site's store if you may read that, and else accounting
    #[arg(long, value_enum, group = "place")]
    pub source: Option<LiveSource>,
    /// Read the lines that `syslog = true` writes, or an export, instead; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., group = "place", alias = "syslog")]
    pub log: Vec<PathBuf>,
    /// Read saved sacct output instead; - is standard input
    #[arg(long, value_name = "FILE", group = "place")]
    pub sacct: Option<PathBuf>,
    #[command(flatten)]
    pub columns: SacctColumns,
}

#[derive(Args)]
pub struct Cluster {
    #[command(flatten)]
    pub choice: Choice,
    /// What each row of the table is
    #[arg(long, value_enum, default_value_t = By::User)]
    pub by: By,
    /// List the worst jobs behind each row, 10 unless a number is given
    #[arg(long, value_name = "COUNT", num_args = 0..=1, default_missing_value = "10")]
    pub jobs: Option<NonZeroUsize>,
    /// Print a flat row for each run instead: JSON Lines, or CSV with --format csv
    #[arg(long, conflicts_with_all = ["by", "jobs", "html"])]
    pub export: bool,
    /// List the running jobs that have idle GPUs instead: your own, or as root all
    #[arg(long, conflicts_with_all = ["by", "jobs", "html", "export", "since", "until", "place"])]
    pub now: bool,
    /// What to print
    #[arg(long, value_enum, default_value_t = TableFormat::Text)]
    pub format: TableFormat,
    #[command(flatten)]
    pub common: Common,
}

#[derive(Args)]
pub struct Digest {
    #[command(flatten)]
    pub choice: Choice,
    /// Also tell each account's coordinators of its jobs
    #[arg(long, conflicts_with = "user")]
    pub coordinators: bool,
    /// Send the messages through sendmail, at most one a period to each person, and do not print them
    #[arg(long)]
    pub send: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LiveSource {
    SiteStore,
    Accounting,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum By {
    User,
    Account,
    Partition,
    Qos,
    GpuType,
}

impl From<By> for fleet::By {
    fn from(by: By) -> Self {
        match by {
            By::User => Self::User,
            By::Account => Self::Account,
            By::Partition => Self::Partition,
            By::Qos => Self::Qos,
            By::GpuType => Self::GpuType,
        }
    }
}

impl Choice {
    pub fn scope(&self, period: Period) -> Scope {
        Scope {
            period,
            users: self.user.clone(),
            accounts: self.account.clone(),
            partitions: self.partition.clone(),
        }
    }
}
