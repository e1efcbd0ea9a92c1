//! What a step's environment says about its job. It is all the user's word.
#![forbid(unsafe_code)]

use std::env;
use std::path::Path;

use super::ffi::{self, Spank};
use super::sbatch_options::SbatchOptions;
use crate::model::StepId;
use crate::model::messages::{Origin, Placement};
use crate::slurm::hostlist;

/// Tells the job's steps on other nodes where to report idle GPUs.
pub const LOG_NODE_VARIABLE: &str = "SLURM_RIGHTSIZE_LOG_NODE";
/// Carries `sbatch`'s command line to the batch step, which removes it before the script runs.
/// `salloc` puts only its own name there.
const COMMAND_LINE_VARIABLE: &str = "SLURM_RIGHTSIZE_COMMAND_LINE";
/// This variable passes on the `--signal` that `sbatch` has settled on.
const SIGNAL_VARIABLE: &str = "SLURM_RIGHTSIZE_SIGNAL";
const SALLOC: &str = "salloc";
/// Anything longer is left out, so that a step's message stays within its limit however it is escaped.
const MAX_TEXT_BYTES: usize = 8 << 10;
const MAX_NAME_CHARS: usize = 256;
/// Slurm's own limit.
const MAX_COMPONENTS: usize = 128;

/// Options such as `--signal` bound the next request, and apart from accounting only `sbatch` itself knows them.
pub fn export_command_line() {
    let words: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    let line = words.join(" ");
    let is_salloc = words.first().is_some_and(|program| Path::new(program).ends_with(SALLOC));
    let line = if is_salloc { SALLOC } else { &line };
    ffi::export(COMMAND_LINE_VARIABLE, if line.len() <= MAX_TEXT_BYTES { line } else { "" });
    let signal = SbatchOptions::find().and_then(|options| options.get("signal"));
    ffi::export(SIGNAL_VARIABLE, &signal.unwrap_or_default());
}

pub fn of_step(spank: &Spank, job: u32, step: StepId) -> Option<Origin> {
    let text =
        |name: &str| spank.job_variable(name).filter(|text| (1..=MAX_TEXT_BYTES).contains(&text.len()));
    let name = |variable| text(variable).filter(|name| name.len() <= MAX_NAME_CHARS);
    let component = het_component(spank, job);
    let node_list = component
        .and_then(|offset| spank.job_variable(&format!("SLURM_JOB_NODELIST_HET_GROUP_{offset}")))
        .or_else(|| spank.job_variable("SLURM_JOB_NODELIST"));
    let first = node_list.as_deref().and_then(hostlist::first_of);
    let has_several_nodes = first.as_ref().is_some_and(|(_, more)| *more);
    let is_single = |variable| spank.job_variable(variable).is_none_or(|count| count == "1");
    let command_line = text(COMMAND_LINE_VARIABLE);
    let is_typed_into = command_line.as_deref() == Some(SALLOC) || text("SLURM_PTY_PORT").is_some();
    let signal = if step == StepId::BATCH {
        name(SIGNAL_VARIABLE)
    } else {
        name("SALLOC_SIGNAL").or_else(|| name("SLURM_SIGNAL"))
    };
    spank.unset_job_variable(COMMAND_LINE_VARIABLE);
    spank.unset_job_variable(SIGNAL_VARIABLE);
    Some(Origin {
        owner: spank.owner()?,
        batch: step == StepId::BATCH,
        name: spank.job_variable("SLURM_JOB_NAME").map(|name| name.chars().take(MAX_NAME_CHARS).collect()),
        first_node: first.map(|(first, _)| first),
        node_list: node_list.filter(|list| list.len() <= MAX_TEXT_BYTES),
        partition: name("SLURM_JOB_PARTITION"),
        user_name: name("SLURM_JOB_USER").or_else(|| name("USER")),
        home: name("HOME"),
        command_line: command_line.filter(|_| step == StepId::BATCH),
        has_terminal: step == StepId::INTERACTIVE || (step != StepId::BATCH && is_typed_into),
        in_later_component: component.is_some_and(|offset| offset > 0),
        said_gpus_per_node: spank.job_variable("SLURM_GPUS_PER_NODE").is_some(),
        in_array: spank.job_variable("SLURM_ARRAY_JOB_ID").is_some(),
        one_task: !has_several_nodes && is_single("SLURM_NTASKS") && is_single("SLURM_HET_SIZE"),
        signal,
        auto: None,
        id: None,
        output: None,
    })
}

/// The job's offset, if it is part of a heterogeneous one. The plain variables then describe another part, or all.
fn het_component(spank: &Spank, job: u32) -> Option<usize> {
    (0..MAX_COMPONENTS)
        .map_while(|offset| spank.job_variable(&format!("SLURM_JOB_ID_HET_GROUP_{offset}")))
        .position(|id| id.parse() == Ok(job))
}

pub fn placement(spank: &Spank, node: &str) -> Placement {
    let counts =
        spank.job_variable("SLURM_JOB_CPUS_PER_NODE").and_then(|list| hostlist::expand_counts(&list));
    let position = |counts: &[u32]| {
        if counts.iter().all(|&cpus| cpus == counts[0]) {
            return Some(0);
        }
        hostlist::expand(&spank.job_variable("SLURM_JOB_NODELIST")?)?.iter().position(|name| name == node)
    };
    Placement {
        cpus: counts.as_deref().and_then(|counts| counts.get(position(counts)?).copied()),
        nodes: counts.map(|counts| counts.len() as u32),
        log_node: spank.job_variable(LOG_NODE_VARIABLE).filter(|name| (1..256).contains(&name.len())),
    }
}
