//! The next request in the words of the workflow tool that submitted the job.
//!
//! A setting of submitit or dask stands for one option that has passed the gate. One of Snakemake or Nextflow holds for
//! every job of a rule or process, whatever its input and attempt, so `profile` works it out from each run's request.

mod growth;
mod profile;
mod python;
mod sample;
pub mod syntax;

pub use sample::Sample;

use super::decision::Decision;
use super::facts::Facts;
use super::option::{NewOption, typed};
use super::outcome::{Advice, Doubt, Hold};
use crate::model::{Resource, Tool};
use growth::Growth;

#[derive(Clone, Debug, PartialEq)]
pub struct ToolRequest {
    pub tool: Tool,
    /// The rule or the process. It is empty for the other tools.
    pub name: String,
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub resource: Resource,
    /// A part that is no change is left out of a summary, but an exported profile has it.
    pub is_change: bool,
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    Setting(&'static str, Value),
    /// This sentence says what to do, where no setting would be safe to paste.
    Instruction(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Count(u64),
    /// This many hundredths.
    Decimal(u64),
    Text(String),
    /// It is in MiB or in minutes.
    Growing(Growth),
}

/// Whose request it is.
#[derive(Clone, Copy)]
pub enum Subject {
    Group,
    /// The run whose sample is at this position.
    Run(usize),
}

impl ToolRequest {
    pub fn changes(&self) -> impl Iterator<Item = &Part> {
        self.parts.iter().filter(|part| part.is_change)
    }

    /// Returns the lines to paste, with only what changes.
    pub fn lines(&self) -> Vec<String> {
        syntax::lines(self.tool, &[(&self.name, self.changes().collect())])
    }

    /// Returns the changes that have to be made by hand.
    pub fn instructions(&self) -> Vec<&str> {
        let counts_on_retries = self.changes().any(Part::counts_on_retries);
        self.changes()
            .filter_map(Part::instruction)
            .chain(counts_on_retries.then(|| retry_advice(self.tool)))
            .collect()
    }

    /// Returns what says where the lines go.
    pub fn heading(&self) -> &'static str {
        match self.tool {
            Tool::Snakemake => "Next time, in the workflow's Snakemake profile:",
            Tool::Nextflow => "Next time, at the end of nextflow.config:",
            Tool::Submitit => "Next time, after the executor's other parameters:",
            Tool::Dask => "Next time, change these arguments of SLURMCluster(...):",
        }
    }

    /// Returns the heading, the lines and the instructions as one text, which is empty if nothing changes.
    pub fn text(&self) -> String {
        let lines = self.lines();
        let heading = (!lines.is_empty()).then(|| self.heading().to_owned());
        let indented = lines.iter().map(|line| format!("  {line}"));
        let instructions = self.instructions().into_iter().map(str::to_owned);
        heading.into_iter().chain(indented).chain(instructions).collect::<Vec<_>>().join("\n")
    }
}

impl Part {
    fn change(resource: Resource, form: Form) -> Self {
        Self { resource, is_change: true, form }
    }

    pub fn instruction(&self) -> Option<&str> {
        match &self.form {
            Form::Instruction(sentence) => Some(sentence),
            Form::Setting(..) => None,
        }
    }

    /// Whether a first attempt gets less than the job had, and only a retry gets that back.
    pub fn counts_on_retries(&self) -> bool {
        matches!(&self.form, Form::Setting(_, Value::Growing(growth)) if growth.first != growth.retry)
    }

    /// Returns a setting that does for the work of both, if there is one.
    pub fn covering(&self, other: &Self) -> Option<Self> {
        let (Form::Setting(key, ours), Form::Setting(other_key, theirs)) = (&self.form, &other.form) else {
            return None;
        };
        let value = match (ours, theirs) {
            _ if key != other_key => return None,
            (Value::Growing(ours), Value::Growing(theirs)) => Value::Growing(ours.covering(*theirs)),
            (Value::Count(ours), Value::Count(theirs)) if self.resource == Resource::Cores => {
                Value::Count(*ours.max(theirs))
            }
            _ if ours == theirs => ours.clone(),
            _ => return None,
        };
        Some(Self { form: Form::Setting(key, value), ..self.clone() })
    }
}

pub fn retry_advice(tool: Tool) -> &'static str {
    if tool == Tool::Nextflow {
        "Set errorStrategy = 'retry', so that a task that needs more gets it."
    } else {
        "Give Snakemake --retries 1 or more, so that a job that needs more gets it."
    }
}

/// Gives `advice` its request in the tool's words, if a tool submitted the job. `samples` are in the order that their
/// runs started.
pub(super) fn add_request(
    advice: &mut Advice,
    facts: &Facts<'_>,
    decision: &Decision,
    samples: &[Sample],
    subject: Subject,
) {
    let Some(tool) = facts.job.tool() else { return };
    let submission = &facts.job.submission;
    let parts = match tool {
        Tool::Snakemake | Tool::Nextflow => profile::parts(tool, facts, decision, samples, subject),
        Tool::Submitit => python::for_submitit(facts, &advice.next_request),
        Tool::Dask => python::for_dask(facts, &advice.next_request),
    };
    // A size that follows the input is not held back by a larger one.
    advice.held_back.retain(|held| {
        held.reason != Hold::Doubt(Doubt::LargerRun)
            || !parts.iter().any(|part| part.resource == held.resource && part.is_change)
    });
    // The parts would be scripts, and the user has none.
    advice.stage_split = None;
    let name = submission.snakemake_rule().or(submission.nextflow_process()).unwrap_or_default().into();
    advice.tool_request = Some(ToolRequest { tool, name, parts });
}

/// Stands for options that the tool has no settings for. They may depend on each other, so none is given alone.
fn as_slurm_options(options: &[NewOption], place: &str) -> Option<Part> {
    let resource = options.first()?.name().resource().unwrap_or(Resource::Cores);
    let sentence =
        format!("Next time, change these options that {place} gives Slurm: {}", typed(options).join(" "));
    Some(Part::change(resource, Form::Instruction(sentence)))
}

/// Says why a change of GPUs is no setting: `place` holds other options too, which a setting would drop.
fn gpus_by_hand(option: &NewOption, place: &str) -> Part {
    let sentence =
        format!("Change the GPUs to {option} in {place} by hand, since it may hold other options too.");
    Part::change(Resource::Gpus, Form::Instruction(sentence))
}

/// Whether the request's only `--time-min` is a hint to the scheduler, which the job can do without.
fn is_only_a_hint(option: &NewOption, facts: &Facts<'_>) -> bool {
    matches!(option, NewOption::TimeMin(_))
        && facts.request().is_some_and(|request| request.time_min.is_none())
}
