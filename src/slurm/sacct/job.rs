//! Builds a job's usage from accounting alone.

use super::accounted_run::{AccountedRun, AskedMemory, TimeLimit};
use super::columns::Column;
use crate::format::jobstats;
use crate::model::{
    Accounting, Allocation, Inventory, JobNode, JobState, Measured, MemoryRequest, NodeReport, Request, Run,
    Seconds, StepId, Submission,
};
use crate::slurm::directives::Directives;
use crate::slurm::hostlist;

/// Without a list of nodes, no more than this many are made up.
const MAX_NODES: u32 = 1 << 16;

impl AccountedRun {
    pub fn accounting(&self) -> Accounting {
        let mut accounting = Accounting::from_steps(self.steps.clone());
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

    pub fn has_run(&self) -> bool {
        let had_no_nodes = self.texts.get(Column::NodeList).is_some_and(|list| list.starts_with("None"));
        !had_no_nodes && self.waiting_tasks == 0 && self.state != Some(JobState::Pending)
    }

    pub fn submission(&self) -> Submission {
        let text = |column| self.texts.get(column);
        let owned = |column| text(column).map(str::to_owned);
        let command = text(Column::SubmitLine).and_then(|line| line.split(' ').next()?.rsplit('/').next());
        // Accounting keeps no quotes, so a space in the name or the comment would seem to end the options.
        let spaced = [Column::JobName, Column::Comment]
            .map(|column| text(column).filter(|text| text.contains(char::is_whitespace)));
        let line = owned(Column::SubmitLine)
            .map(|line| spaced.into_iter().flatten().fold(line, |line, text| line.replacen(text, "_", 1)));
        Submission {
            name: owned(Column::JobName),
            user: owned(Column::User),
            cluster: owned(Column::Cluster),
            account: owned(Column::Account),
            partition: owned(Column::Partition),
            qos: owned(Column::QOS),
            script: line
                .as_deref()
                .filter(|_| command == Some("sbatch"))
                .and_then(|line| Directives::of_command_line(line).command),
            work_dir: owned(Column::WorkDir),
            comment: owned(Column::Comment),
            command_line: line,
            interactive: matches!(command, Some("srun" | "salloc")),
        }
    }

    /// The rules that fired at the run's end, where the site publishes them.
    pub fn published_findings(&self) -> Option<Vec<String>> {
        jobstats::findings(self.texts.get(Column::AdminComment)?)
    }

    /// Also says what in a `JS1:` comment could not be read.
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
            Directives::of_command_line(line).describe(&mut request);
        }
        let mut job = Run {
            id: self.id,
            submission,
            state: self.state.unwrap_or(JobState::Ended),
            exit: self.exit,
            started_at: self.started_at.filter(|_| !never_ran).unwrap_or_default(),
            elapsed: self.elapsed.unwrap_or_default(),
            request: Measured::Value(request),
            allocation: Allocation {
                cpus,
                memory: self.allocation.memory.or(asked_memory),
                ..self.allocation.clone()
            },
            nodes,
            accounting: Some(Measured::Value(self.accounting())),
        };
        job.spread_cpus_evenly();
        let problem =
            text(Column::AdminComment).and_then(|comment| jobstats::import(comment, &mut job).err());
        (job, problem)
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
            && self.state.is_none_or(JobState::has_ended);
        let node = |(index, name)| JobNode {
            name,
            cpus: None,
            report: if only_the_script_ran && index > 0 { NodeReport::NoStep } else { NodeReport::Unsampled },
        };
        names.into_iter().enumerate().map(node).collect()
    }
}
