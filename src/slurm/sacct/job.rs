//! Builds a job's usage from accounting alone.

use super::accounted_run::{AccountedRun, AskedMemory, TimeLimit};
use super::columns::Column;
use crate::format::jobstats;
use crate::model::{
    Accounting, Allocation, Inventory, JobNode, JobState, Measured, MemoryRequest, NodeReport, Request, Run,
    Seconds, StepId, Submission, UnixTime,
};
use crate::slurm::command_line::script_and_arguments;
use crate::slurm::directives::Directives;
use crate::slurm::hostlist;

/// Without a list of nodes, no more than this many are made up.
const MAX_NODES: u32 = 1 << 16;
/// A job's CPU time is the sum of its steps'. Rows are missing if they hold less than this share of it.
const STEPS_SHARE: f64 = 0.9;
const ROUNDING: Seconds = Seconds(5.0);

impl AccountedRun {
    pub fn accounting(&self) -> Accounting {
        let mut accounting = Accounting::from_steps(self.steps.clone());
        accounting.lacks_steps = self.lacks_steps();
        if self.lost.memory || self.steps.is_empty() {
            accounting.memory = self.largest_step;
            accounting.node_memory = self.largest_step;
        }
        if self.lost.cpu_time {
            accounting.cpu_time = None;
        }
        // With --allocations only the job's own row is there. A real run never uses no time at all.
        accounting.cpu_time = accounting
            .cpu_time
            .into_iter()
            .chain(self.cpu_time)
            .reduce(Seconds::max)
            .filter(|&time| time > Seconds::ZERO);
        accounting.settled =
            (accounting.settled || self.steps.is_empty()) && self.state.is_none_or(JobState::has_ended);
        accounting
    }

    /// Whether the job's own row has far more CPU time than the rows of its steps add up to.
    fn lacks_steps(&self) -> bool {
        let of_steps = self.steps.iter().filter_map(|step| step.cpu_time).reduce(|a, b| a + b);
        of_steps
            .filter(|_| !self.lost.cpu_time)
            .zip(self.cpu_time)
            .is_some_and(|(of_steps, of_job)| of_steps + ROUNDING < of_job * STEPS_SHARE)
    }

    pub fn has_length(&self) -> bool {
        self.elapsed.is_some()
    }

    pub fn has_run(&self) -> bool {
        let had_no_nodes = self.texts.get(Column::NodeList).is_some_and(|list| list.starts_with("None"));
        !had_no_nodes && self.waiting_tasks == 0 && self.state != Some(JobState::Pending)
    }

    pub fn submission(&self) -> Submission {
        let text = |column| self.texts.get(column);
        let owned = |column| text(column).map(str::to_owned);
        let command = text(Column::SubmitLine).and_then(|line| line.split(' ').next()?.rsplit('/').next());
        // Accounting keeps no quotes, so a space in the name or the comment would seem to end the options.
        let line = text(Column::SubmitLine).map(|line| {
            let line = without_spaced_value(line, &["-J", "--job-name"], text(Column::JobName));
            without_spaced_value(&line, &["--comment"], text(Column::Comment))
        });
        let (script, arguments) = match line.as_deref() {
            Some(line) if command == Some("sbatch") => work_of(line, text(Column::JobName)),
            _ => (None, None),
        };
        Submission {
            name: owned(Column::JobName),
            user: owned(Column::User),
            cluster: owned(Column::Cluster),
            account: owned(Column::Account),
            partition: owned(Column::Partition),
            qos: owned(Column::QOS),
            script,
            arguments,
            work_dir: owned(Column::WorkDir),
            comment: owned(Column::Comment),
            has_terminal: command == Some("salloc")
                || (command == Some("srun") && line.as_deref().is_some_and(asks_for_a_terminal)),
            command_line: line,
            interactive: matches!(command, Some("srun" | "salloc")),
        }
    }

    /// The rules that fired at the run's end, where the site publishes them.
    pub fn published_findings(&self) -> Option<Vec<String>> {
        jobstats::findings(self.texts.get(Column::AdminComment)?)
    }

    /// Returns the run, and a warning if it has a `JS1:` comment that could not be read.
    pub fn job(&self, inventory: &Inventory) -> (Run, Option<String>) {
        let text = |column| self.texts.get(column);
        let submission = self.submission();
        let never_ran = !self.has_run();
        let nodes = if never_ran { Vec::new() } else { self.nodes(text(Column::NodeList)) };
        let cpus = self.allocation.cpus.or(self.asked_cpus);
        let asked_memory = self.asked_memory.and_then(|memory| match memory {
            AskedMemory::Total(all) => Some(all),
            AskedMemory::PerCpu(each) => Some(each.times(cpus?)),
            AskedMemory::PerNode(each) => Some(each.times(nodes.len().max(1) as u32)),
        });
        let mut request = Request {
            time_limit: match self.limit {
                TimeLimit::Of(limit) => Some(limit),
                TimeLimit::Partitions => {
                    text(Column::Partition).and_then(|name| inventory.partition(name)?.max_time)
                }
                TimeLimit::Unknown | TimeLimit::Unlimited => None,
            },
            unlimited: self.limit == TimeLimit::Unlimited,
            cpus: self.asked_cpus,
            memory: match self.asked_memory {
                Some(AskedMemory::PerCpu(each)) => Some(MemoryRequest::PerCpu(each)),
                Some(AskedMemory::PerNode(each)) => Some(MemoryRequest::PerNode(each)),
                _ => None,
            },
            constraint: text(Column::Constraints).map(str::to_owned),
            ..Request::default()
        };
        if let Some(line) = &submission.command_line {
            Directives::of_command_line(line).describe(&mut request, nodes.len().max(1) as u32);
        }
        let mut job = Run {
            id: self.id,
            submission,
            state: self.state.unwrap_or(JobState::Ended),
            exit: self.exit,
            started_at: if never_ran { UnixTime::default() } else { self.started_at.unwrap_or_default() },
            elapsed: self.elapsed.unwrap_or_default(),
            lacks_elapsed: !self.has_length() && !never_ran,
            request: Measured::Value(request),
            allocation: Allocation {
                cpus,
                memory: self.allocation.memory.or(asked_memory),
                ..self.allocation.clone()
            },
            resized: self.resized || self.had_wider_step(),
            nodes,
            accounting: Some(Measured::Value(self.accounting())),
            ..Run::blank()
        };
        job.spread_cpus_evenly();
        let problem =
            text(Column::AdminComment).and_then(|comment| jobstats::import(comment, &mut job).err());
        (job, problem)
    }

    /// A step on more nodes than the job ended with shows that the job shrank. A step of a heterogeneous
    /// job can span several components.
    fn had_wider_step(&self) -> bool {
        self.id.het.is_none() && self.nodes.is_some() && self.steps.iter().any(|step| step.nodes > self.nodes)
    }

    fn nodes(&self, list: Option<&str>) -> Vec<JobNode> {
        let listed = list.and_then(hostlist::expand).filter(|names| {
            !names.is_empty() && self.nodes.is_none_or(|count| count as usize == names.len())
        });
        let names = listed.unwrap_or_else(|| {
            (1..=self.nodes.unwrap_or(1).min(MAX_NODES)).map(|number| format!("node {number}")).collect()
        });
        // The batch host is nearly always the first.
        let only_the_script_ran = self.steps.iter().any(|step| step.step == StepId::BATCH)
            && self.steps.iter().all(|step| step.step >= StepId::INTERACTIVE)
            && self.state.is_none_or(JobState::has_ended)
            && !self.lacks_steps();
        let node = |(index, name)| JobNode {
            name,
            cpus: None,
            report: if only_the_script_ran && index > 0 { NodeReport::NoStep } else { NodeReport::Unsampled },
        };
        names.into_iter().enumerate().map(node).collect()
    }
}

/// Replaces `value` by `_` where it holds a space and follows one of `options`.
fn without_spaced_value(line: &str, options: &[&str], value: Option<&str>) -> String {
    let Some(value) = value.filter(|value| value.contains(char::is_whitespace)) else { return line.into() };
    let follows_option = |&(at, _): &(usize, &str)| {
        options.iter().any(|option| line[..at].trim_end_matches([' ', '=']).ends_with(option))
    };
    match line.match_indices(value).find(follows_option) {
        Some((at, _)) => format!("{}_{}", &line[..at], &line[at + value.len()..]),
        None => line.into(),
    }
}

/// Returns the script that an `sbatch` command names, and its arguments.
fn work_of(line: &str, job_name: Option<&str>) -> (Option<String>, Option<String>) {
    let Some(start) = Directives::of_command_line(line).command_start else { return (None, None) };
    let (script, arguments) = script_and_arguments(&line[start..], 0, job_name);
    (Some(script.into()), Some(arguments.into()))
}

fn asks_for_a_terminal(line: &str) -> bool {
    let options = line.get(..Directives::of_command_line(line).command_start.unwrap_or(line.len()));
    options.unwrap_or(line).split(' ').any(|word| word == "--pty" || word.starts_with("--pty="))
}
