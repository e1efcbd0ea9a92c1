//! The settings of a Snakemake rule or a Nextflow process.
//!
//! A setting replaces whatever the workflow would work out for each job, so it is given only where the runs show how.
//! Otherwise the workflow keeps its own, and the user is told what to multiply that by.

use std::collections::HashMap;

use super::growth::{Growth, Line, Point, round_up};
use super::sample::{Runs, Sample};
use super::{Form, Part, Subject, Value, as_slurm_options, gpus_by_hand, is_only_a_hint};
use crate::advice::decision::{Decision, Shape};
use crate::advice::facts::Facts;
use crate::advice::option::NewOption;
use crate::model::{Bytes, GpuScope, MemoryRequest, Resource, Tool};

const MIB: f64 = Bytes::mib(1).0 as f64;
const MINUTE: f64 = 60.0;
/// A larger input gets at least this many times the longest run, in proportion to its size.
const TIME_HEADROOM: f64 = 2.0;
/// Inputs of fewer MiB than this are flags, logs or a trial's data. Their size says nothing of the work.
const LEAST_TELLING_INPUT: f64 = 0.25;

/// One rule or process, with all that its settings follow from.
struct Step<'a> {
    tool: Tool,
    facts: &'a Facts<'a>,
    decision: &'a Decision,
    shape: Shape,
    runs: Runs<'a>,
    /// The run that the request is for, unless it is for them all.
    own: Option<&'a Sample>,
}

/// A size that can grow, as one tool takes it.
#[derive(Clone, Copy)]
struct Size {
    resource: Resource,
    key: &'static str,
    /// One of the setting's units gives a node this many bytes, or the job this many seconds.
    unit: f64,
    next: f64,
    /// At most this much of a first attempt's request grows with the input. The rest is a floor, or rounding.
    growing: f64,
    ceiling: Option<f64>,
    /// Some doubt rules out any cut.
    must_stay: bool,
}

pub fn parts(
    tool: Tool,
    facts: &Facts<'_>,
    decision: &Decision,
    samples: &[Sample],
    subject: Subject,
) -> Vec<Part> {
    let own = match subject {
        Subject::Group => None,
        Subject::Run(position) => samples.get(position),
    };
    let step = Step { tool, facts, decision, shape: decision.shape(facts), runs: Runs::of(samples), own };
    if !step.has_settings() {
        return as_slurm_options(decision.passed.options(), "the workflow").into_iter().collect();
    }
    let mut memory = step.memory().map(|size| step.part(size));
    let cores = step.cores(memory.as_ref());
    let mut parts = Vec::new();
    if cores.as_ref().is_some_and(|cores| cores.is_change && cores.instruction().is_none()) {
        // The workflow's own memory may follow its cores, so it is set with them.
        memory = memory.map(|memory| Part { is_change: true, ..memory });
        if tool == Tool::Snakemake && facts.request().is_some_and(|request| request.memory.is_none()) {
            // Accounting does not say whether the rule has this setting, which would win over `mem_mb`.
            parts.push(Part::change(Resource::Memory, Form::Setting("mem_mb_per_cpu", Value::Count(0))));
        }
    }
    let time = step.time().map(|size| step.part(size));
    [step.gpus(), cores, memory, time].into_iter().flatten().chain(parts).collect()
}

impl Step<'_> {
    fn word(&self, snakemake: &'static str, nextflow: &'static str) -> &'static str {
        if self.tool == Tool::Snakemake { snakemake } else { nextflow }
    }

    fn noun(&self) -> &'static str {
        self.word("rule", "process")
    }

    /// Whether the tool's plain settings can say all that the job asks for, and all that is to change.
    fn has_settings(&self) -> bool {
        let Some(request) = self.facts.request() else { return false };
        let is_plain_option = |option: &NewOption| {
            use NewOption::{CpusPerTask, Gpus, Mem, MemPerCpu, Time};
            matches!(option, Gpus { .. } | CpusPerTask(_) | Mem(_) | MemPerCpu(_) | Time(_))
                || is_only_a_hint(option, self.facts)
        };
        let is_plain_memory = match request.memory {
            Some(MemoryRequest::PerGpu(_) | MemoryRequest::WholeNode) => request.default_memory,
            Some(MemoryRequest::PerCpu(_)) => request.default_memory || self.tool == Tool::Snakemake,
            _ => true,
        };
        // Snakemake splits a setting at these two, and would take the rest of such a name for code.
        let has_plain_name =
            self.facts.job.submission.snakemake_rule().is_none_or(|rule| !rule.contains([':', '=']));
        is_plain_memory
            && has_plain_name
            && request.cpus_per_gpu.is_none()
            && self.facts.job.node_count() == 1
            && !self.facts.job.submission.is_snakemake_group()
            && self.decision.passed.options().iter().all(is_plain_option)
    }

    fn changes(&self, resource: Resource) -> bool {
        self.decision.passed.grant().sizes.number(resource) != self.decision.proposal.now.number(resource)
    }

    /// Whether other inputs may be given other sizes, and none has been seen.
    fn is_one_of_unseen(&self) -> bool {
        self.runs.latest.len() == 1 && self.facts.job.submission.workflow_input().is_some()
    }

    fn gpus(&self) -> Option<Part> {
        let request = &self.decision.passed.grant().request;
        let Some(gpus) = request.gpus.clone() else {
            let sentence =
                format!("The GPUs stay as the {} has them, since it is not known how it asks.", self.noun());
            let part = Part { resource: Resource::Gpus, is_change: false, form: Form::Instruction(sentence) };
            return self.facts.job.has_gpus().then_some(part);
        };
        let option = NewOption::Gpus { gpus: gpus.clone(), other_gres: request.other_gres.clone() };
        let noun = self.noun();
        let form = match (self.tool, gpus.scope) {
            _ if self.runs.vary_in(Resource::Gpus) => Form::Instruction(format!(
                "The {noun} keeps its own GPUs, which differ from job to job. For the latest, {option} would do."
            )),
            (Tool::Snakemake, GpuScope::PerJob) => Form::Setting("gpu", Value::Count(gpus.count.into())),
            (Tool::Snakemake, GpuScope::Gres) if request.other_gres.is_empty() => {
                Form::Setting("gres", Value::Text(option.value()))
            }
            _ if self.changes(Resource::Gpus) => {
                gpus_by_hand(&option, self.word("slurm_extra", "clusterOptions")).form
            }
            _ => Form::Instruction(format!("The GPUs need no change, and stay as the {noun} has them.")),
        };
        Some(Part { resource: Resource::Gpus, is_change: self.changes(Resource::Gpus), form })
    }

    fn cores(&self, memory: Option<&Part>) -> Option<Part> {
        let cores = self.shape.cpus_per_task?;
        // A rule that has this resource asks Slurm for that many, whatever its threads.
        let command_line = self.facts.job.submission.command_line.as_deref().unwrap_or_default();
        let snakemake_key = if command_line.contains("cpus_per_task=") { "cpus_per_task" } else { "threads" };
        let (key, noun) = (self.word(snakemake_key, "cpus"), self.noun());
        let is_change = self.changes(Resource::Cores);
        // Where accounting does not give the tasks, the figure is the whole job's, which may have several.
        let is_of_a_task = self.facts.layout.is_some() || self.tool == Tool::Nextflow || cores == 1;
        let form = if self.runs.vary_in(Resource::Cores) {
            Form::Instruction(format!(
                "Keep the {noun}'s own {key}, which differ from job to job, at {cores} or fewer."
            ))
        } else if memory.is_some_and(|memory| memory.instruction().is_some()) {
            // The workflow keeps its own memory, which may follow its cores.
            if !is_change {
                return None;
            }
            Form::Instruction(format!(
                "Set the {noun}'s {key} to {cores}, but do not let its memory shrink with them."
            ))
        } else if is_of_a_task {
            Form::Setting(key, Value::Count(cores.into()))
        } else {
            return None;
        };
        Some(Part { resource: Resource::Cores, is_change, form })
    }

    fn memory(&self) -> Option<Size> {
        let grant = self.decision.passed.grant();
        if grant.request.default_memory {
            return None;
        }
        let (key, shares) = match (grant.request.memory, grant.sizes.memory) {
            (Some(MemoryRequest::PerCpu(each)), Some(all)) if self.tool == Tool::Snakemake => {
                ("mem_mb_per_cpu", all.share_of(each)?)
            }
            _ => (self.word("mem_mb", "memory"), 1.0),
        };
        Some(Size {
            resource: Resource::Memory,
            key,
            unit: MIB * shares,
            next: self.shape.memory_per_node?.as_f64(),
            growing: f64::INFINITY,
            ceiling: self.facts.most_memory().map(Bytes::as_f64),
            must_stay: self.decision.needs.memory.objection().is_some(),
        })
    }

    fn time(&self) -> Option<Size> {
        let need = &self.decision.needs.time;
        let longest = need.seen.filter(|_| need.objection().is_none());
        Some(Size {
            resource: Resource::Time,
            key: self.word("runtime", "time"),
            unit: MINUTE,
            next: self.shape.time?.0,
            growing: longest.map_or(f64::INFINITY, |longest| longest.0.max(1.0) * TIME_HEADROOM),
            ceiling: self.facts.limits.time.map(|limit| limit.0),
            must_stay: need.objection().is_some(),
        })
    }

    /// Returns the largest input of any run that stands, in MiB.
    fn largest_input(&self) -> Option<f64> {
        self.runs.standing.iter().filter_map(|run| input_mib(run)).reduce(f64::max)
    }

    /// Returns the most that any first attempt was given.
    fn most_at_first(&self, size: Size) -> f64 {
        self.runs.first_attempts.iter().filter_map(|run| run.had.number(size.resource)).fold(0.0, f64::max)
    }

    fn part(&self, size: Size) -> Part {
        let resource = size.resource;
        let largest_input = self.largest_input();
        // An amount for each core means nothing until the cores are known.
        let has_loose_unit = size.key == "mem_mb_per_cpu" && self.runs.vary_in(Resource::Cores);
        let has_tiny_inputs = largest_input.is_some_and(|input| input < LEAST_TELLING_INPUT);
        let is_for_many_inputs = self.facts.job.submission.workflow_input().is_some();
        if has_loose_unit || (has_tiny_inputs && (is_for_many_inputs || self.runs.vary_in(resource))) {
            self.multiplied(size)
        } else if self.runs.vary_in(resource) {
            if self.runs.follow_input_size(resource) {
                self.by_each_input(size)
            } else {
                self.multiplied(size)
            }
        } else if largest_input.is_none() && self.is_one_of_unseen() {
            self.multiplied(size)
        } else {
            self.by_largest_input(size, largest_input)
        }
    }

    /// Gives every input that was seen the request for them all, and a larger one more.
    fn by_largest_input(&self, size: Size, largest_input: Option<f64>) -> Part {
        let first = size.next / size.unit;
        let before = self.most_at_first(size).max(size.next) / size.unit;
        let line = |amount, growing| {
            largest_input
                .filter(|&input| input >= LEAST_TELLING_INPUT)
                .map_or(Line::level(amount), |input| Line::above(&[Point { input, amount }], growing))
        };
        let first = line(first, size.growing / size.unit);
        let retry = if before.ceil() as u64 == first.least { first } else { line(before, f64::INFINITY) };
        self.growing(size, first, retry, self.changes(size.resource))
    }

    fn by_each_input(&self, size: Size) -> Part {
        let line = |runs: &[&Sample], amount: &dyn Fn(&Sample) -> Option<f64>, growing| {
            let point =
                |run: &&Sample| Some(Point { input: input_mib(run)?, amount: amount(run)? / size.unit });
            Line::above(&runs.iter().filter_map(point).collect::<Vec<_>>(), growing)
        };
        let first = line(&self.runs.standing, &|run| size.next_of(run), size.growing / size.unit);
        let before = line(&self.runs.first_attempts, &|run| run.had.number(size.resource), f64::INFINITY);
        let changes = |run: &&Sample| size.next_of(run) != run.had.number(size.resource);
        let is_change = self.own.as_ref().map_or_else(|| self.runs.latest.iter().any(changes), changes);
        self.growing(size, first, before.covering(first), is_change)
    }

    fn growing(&self, size: Size, first: Line, retry: Line, is_change: bool) -> Part {
        // The limits that were read may be only some nodes', so whatever a run was given is allowed too.
        let had = self.runs.standing.iter().filter_map(|run| run.had.number(size.resource));
        let granted = had.fold(size.next, f64::max);
        let ceiling = size.ceiling.map(|ceiling| (ceiling.max(granted) / size.unit) as u64);
        let largest_input = self.largest_input();
        let had_at_first = self.most_at_first(size) / size.unit;
        let first = largest_input
            .map_or(first, |input| first.with_no_cut_beyond(input.max(LEAST_TELLING_INPUT), had_at_first));
        let value = Value::Growing(Growth { first, retry, ceiling });
        Part { resource: size.resource, is_change, form: Form::Setting(size.key, value) }
    }

    /// Says what to multiply the workflow's own amount by, so that each input still gets its own request.
    fn multiplied(&self, size: Size) -> Part {
        let now: HashMap<u64, &Sample> = self.runs.latest.iter().map(|&run| (run.input, run)).collect();
        let share = |run: &&Sample| {
            let latest = now[&run.input];
            let share = size.next_of(run)? / latest.had.number(size.resource)?;
            // An earlier run of an input can rule out a cut, but its own request is no reason for a raise.
            Some(if std::ptr::eq(*run, latest) { share } else { share.min(1.0) })
        };
        let factor = self.runs.standing.iter().map(|run| share(run).unwrap_or(1.0)).fold(0.0, f64::max);
        let factor = round_up(factor, 2);
        let is_worthwhile = factor > 1.0 || self.facts.policy.is_worthwhile_cut(1.0, factor);
        let (key, noun) = (size.key, self.noun());
        let why = if self.runs.latest.len() == 1 {
            "may differ for other inputs"
        } else {
            "differs from job to job"
        };
        let sentence = if is_worthwhile {
            // A smaller input still needs what the program takes to start.
            let smallest =
                self.runs.standing.iter().filter_map(|run| size.next_of(run)).fold(size.next, f64::min);
            let least = (smallest / size.unit).ceil();
            let unit = if size.resource == Resource::Time { "minutes" } else { "MB" };
            format!(
                "Multiply the {noun}'s own {key} by {factor}, since it {why}. Give no less than {least} {unit}."
            )
        } else {
            format!("The {noun} keeps its own {key}, which {why}.")
        };
        let is_change = is_worthwhile && self.own.is_none_or(|own| own.changes(size.resource));
        Part { resource: size.resource, is_change, form: Form::Instruction(sentence) }
    }
}

impl Size {
    fn next_of(self, run: &Sample) -> Option<f64> {
        let next = run.next.number(self.resource)?;
        Some(if self.must_stay { next.max(run.had.number(self.resource)?) } else { next })
    }
}

fn input_mib(run: &Sample) -> Option<f64> {
    run.input_size.filter(|&size| size > Bytes::ZERO).map(|size| size.as_f64() / MIB)
}
