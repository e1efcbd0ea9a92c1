//! `--nodes`: has each compute node check itself, and gathers the answers.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::LONGEST_WAIT;
use crate::cli::arguments::Doctor;
use crate::model::NodeState;
use crate::render::doctor::{self, Check, NodeChecks};
use crate::slurm::{command, hostlist, queue};
use crate::sys::clock::{Deadline, WaitLimit};
use crate::sys::{child, parallel};
use crate::words::list;

const NODES_AT_ONCE: usize = 32;
/// A node whose turn comes late still gets this long to start its job.
const LEAST_WAIT: Duration = Duration::from_secs(10);
const CHECK_TIME: Duration = Duration::from_secs(90);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// `names` is a list of nodes as Slurm writes one, or empty for all.
pub fn check(names: &str, options: &Doctor) -> Result<Vec<NodeChecks>> {
    let program = std::env::current_exe()?.to_string_lossy().into_owned();
    let deadline = Deadline::after(options.wait.duration());
    let check_one = |node: &NodeState| {
        let checks = if node.is_down && options.via.is_none() {
            Err(Check::Note(format!("Not checked, since it is {}. --via reaches such a node.", node.state)))
        } else {
            ask(node, &program, options, deadline).map_err(|error| {
                let mend = "It needs this program under the same path. For a busy node, use --wait or --via.";
                Check::broken(format!("Not checked: {error}"), mend)
            })
        };
        NodeChecks { name: node.name.clone(), checks }
    };
    Ok(parallel::waiting_on(NODES_AT_ONCE, &chosen(names)?, check_one))
}

/// Returns each node once, with the first of its partitions.
fn chosen(names: &str) -> Result<Vec<NodeState>> {
    let mut nodes = BTreeMap::new();
    for node in queue::nodes(Deadline::after(LONGEST_WAIT)).context("the controller cannot be asked")? {
        nodes.entry(node.name.clone()).or_insert(node);
    }
    if !names.is_empty() {
        let wanted = hostlist::expand(names).with_context(|| format!("{names:?} is not a list of nodes"))?;
        let unknown: Vec<_> = wanted.iter().filter(|&name| !nodes.contains_key(name)).collect();
        ensure!(unknown.is_empty(), "there is no node {} in a partition that you can see", list(unknown));
        nodes.retain(|name, _| wanted.contains(name));
    }
    Ok(nodes.into_values().collect())
}

fn ask(
    node: &NodeState,
    program: &str,
    options: &Doctor,
    deadline: Deadline,
) -> io::Result<Vec<(String, Check)>> {
    let wait = deadline.left().max(LEAST_WAIT);
    let (mut command, wait) = match &options.via {
        Some(via) => (through(via, node)?, Duration::ZERO),
        None => (in_a_job(node, &options.sbatch_options, wait)?, wait),
    };
    command.args([program, "doctor", "--json", "--as-node", &node.name]);
    let mut printed = Vec::new();
    child::stream(&mut command, WaitLimit::Until(Deadline::after(wait + CHECK_TIME)), |output| {
        output.take(MAX_ANSWER_BYTES).read_to_end(&mut printed)
    })?;
    // A site's prolog or a login script may print lines of its own.
    let checks = String::from_utf8_lossy(&printed).lines().find_map(doctor::checks_in);
    checks.ok_or_else(|| io::Error::other("its answer cannot be read"))
}

fn through(via: &str, node: &NodeState) -> io::Result<Command> {
    let mut words = via.split_whitespace();
    let mut command = Command::new(words.next().ok_or_else(|| io::Error::other("--via names no command"))?);
    command.args(words).arg(&node.name);
    Ok(command)
}

fn in_a_job(node: &NodeState, site_options: &[String], wait: Duration) -> io::Result<Command> {
    let mut srun = command::srun()?;
    srun.args(["--job-name=rightsize-doctor", "--nodes=1", "--ntasks=1", "--time=2", "--chdir=/", "--quiet"]);
    srun.arg(format!("--partition={}", node.partition)).arg(format!("--immediate={}", wait.as_secs()));
    srun.args(site_options).arg(format!("--nodelist={}", node.name));
    Ok(srun)
}
