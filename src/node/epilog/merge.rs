//! Builds a job's usage from its nodes' reports, the controller's record and accounting's rows.

use std::collections::BTreeMap;

use super::accounting::Rows;
use super::controller::{Answer, record};
use super::ending_job::EndingJob;
use super::exchange::Component;
use crate::model::messages::{Origin, Report};
use crate::model::{
    Accounting, GpuScope, GpuSharing, JobId, JobNode, JobState, Measured, NodeReport, Reason, Run, StepId,
    Submission,
};
use crate::slurm::controller::JobRecord;
use crate::slurm::directives::{Directives, signal_lead};
use crate::slurm::sacct;

pub struct Sources<'a> {
    pub ending: &'a EndingJob,
    pub origin: Option<&'a Origin>,
    pub controller: &'a Answer,
    pub accounting: Option<&'a Rows>,
    /// Why a node that sent nothing that could be read has no figures.
    pub silence: Reason,
}

impl Sources<'_> {
    pub fn merge(&self, component: Component, mut reports: BTreeMap<String, Report>) -> Run {
        let record = record(self.controller, component.job);
        let cpus = if component.job == self.ending.job { self.ending.cpus_per_node.as_ref() } else { None };
        let node = |(index, name): (usize, String)| JobNode {
            cpus: cpus.and_then(|cpus| cpus.get(index).copied()),
            report: reports
                .remove(&name)
                .map_or_else(|| NodeReport::Missing(self.silence.clone()), |report| report.content),
            name,
        };
        let mut names = component.nodes;
        if self.ending.nodes.is_none() || component.job != self.ending.job {
            // The controller no longer names a node that has ended, but still counts it.
            let count = record.and_then(JobRecord::node_count).unwrap_or(0) as usize;
            names.resize(count.max(names.len()), JobNode::UNKNOWN_NAME.into());
        }
        let nodes: Vec<JobNode> = names.into_iter().enumerate().map(node).collect();
        let sampled = nodes.iter().filter_map(JobNode::usage).map(|usage| (usage.started_at, usage.watched));
        let longest = sampled.max_by(|a, b| a.1.0.total_cmp(&b.1.0));
        let run_time = record.and_then(JobRecord::run_time).or(longest);
        let run = self.accounting.and_then(Measured::value).and_then(|runs| {
            sacct::this_run(runs, component.job, self.ending.uid, run_time.map(|(start, _)| start))
        });
        let (started_at, elapsed) = run_time.unwrap_or_default();

        let mut job = Run {
            id: record.map_or(JobId::plain(component.job), JobRecord::id),
            submission: Submission {
                command_line: run
                    .and_then(|run| run.submission().command_line)
                    .or_else(|| self.origin?.command_line.clone()),
                ..self.submission(record)
            },
            restarts: record.and_then(JobRecord::restarts),
            resized: record.is_some_and(JobRecord::was_resized),
            script: None,
            auto: self.origin.and_then(|origin| origin.auto),
            shows_crash: false,
            state: state(record.and_then(JobRecord::state), run.and_then(|run| run.state)),
            exit: record.filter(|record| record.state() == Some(JobState::Failed)).and_then(JobRecord::exit),
            started_at,
            elapsed,
            lacks_elapsed: false,
            request: Measured::from_option(
                record.map(JobRecord::request),
                self.controller.reason().cloned().unwrap_or(Reason::ControllerForgot),
            ),
            allocation: record
                .map(JobRecord::allocation)
                .or_else(|| Some(run?.allocation.clone()))
                .unwrap_or_default(),
            nodes,
            accounting: self.accounting.map(|runs| {
                let rows = run.map(|run| Accounting::from_steps(run.steps.clone()));
                Measured::from_option(rows, runs.reason().cloned().unwrap_or(Reason::NotInAccountingYet))
            }),
        };
        if let Measured::Value(request) = &mut job.request
            && let Some(gpus) = request.gpus.as_mut().filter(|gpus| gpus.scope == GpuScope::Gres)
            && self.origin.is_some_and(|origin| origin.said_gpus_per_node)
        {
            gpus.scope = GpuScope::PerNode;
        }
        if let (Measured::Value(request), Some(line)) = (&mut job.request, &job.submission.command_line) {
            Directives::of_command_line(line).describe_ties(request);
        }
        // A value with a space in it hides the options after it on the command line.
        if let (Measured::Value(request), Some(signal)) =
            (&mut job.request, self.origin.and_then(|origin| origin.signal.as_deref()))
        {
            request.signal_lead = Some(signal_lead(signal));
        }
        job.spread_cpus_evenly();
        keep_memory_as_given(&mut job);
        doubt_idle_nodes(&mut job);
        // `srun` always runs a step, so an allocation without one was `salloc`'s. Unlike a node that went unused,
        // it may have had a login at work in it.
        let has_no_step = job.nodes.iter().all(|node| {
            node.report == NodeReport::NoStep || node.usage().is_some_and(|usage| usage.steps == 0)
        });
        let by_accounting = run.is_some_and(|run| run.submission().has_terminal);
        job.submission.has_terminal = job.submission.interactive
            && (has_no_step || by_accounting || self.origin.is_some_and(|origin| origin.has_terminal));
        keep_only_allocated_gpus(&mut job);
        job
    }

    fn submission(&self, record: Option<JobRecord<'_>>) -> Submission {
        let known = record.map_or_else(
            || Submission {
                name: self.origin.and_then(|origin| origin.name.clone()),
                partition: self.ending.partition.clone(),
                interactive: !self.origin.is_some_and(|origin| origin.batch),
                ..Submission::default()
            },
            JobRecord::submission,
        );
        Submission { cluster: self.ending.cluster.clone().or(known.cluster), ..known }
    }
}

fn state(controllers: Option<JobState>, accounted: Option<JobState>) -> JobState {
    let accounted = accounted.filter(|state| state.has_ended());
    match controllers {
        Some(state) if state.has_ended() => state,
        // Only accounting remembers why it was requeued.
        Some(JobState::Pending) => accounted.unwrap_or(JobState::Requeued),
        _ => accounted.unwrap_or(JobState::Ended),
    }
}

/// By the end of a run that was rescued, the controller has the next run's memory.
fn keep_memory_as_given(job: &mut Run) {
    let Some(auto) = job.auto.filter(|auto| auto.is_cut()) else { return };
    let units = if auto.is_per_cpu { job.allocation.cpus } else { Some(job.node_count()) };
    if let Measured::Value(request) = &mut job.request
        && request.memory.replace(auto.request(auto.given)) != request.memory
    {
        job.allocation.memory = units.map(|units| auto.given.times(units));
    }
}

/// A node where the plugin was off when the steps began also has nothing to show.
fn doubt_idle_nodes(job: &mut Run) {
    let steps =
        job.accounting().into_iter().flat_map(|rows| &rows.steps).filter(|step| step.step != StepId::EXTERN);
    let widest = steps.filter_map(|step| step.nodes).max().unwrap_or(0) as usize;
    if widest > job.nodes.iter().filter(|node| node.report != NodeReport::NoStep).count() {
        for node in job.nodes.iter_mut().filter(|node| node.report == NodeReport::NoStep) {
            node.report = NodeReport::Missing(Reason::SamplerNotStarted);
        }
    }
}

/// A step's GPUs are partly the user's word. The controller's is final.
fn keep_only_allocated_gpus(job: &mut Run) {
    let allocated = job.allocation.gpus;
    let shares = job.allocation.shares_gpu;
    for node in &mut job.nodes {
        let NodeReport::Sampled(usage) = &mut node.report else { continue };
        let saw_whole_device =
            usage.gpus.value().is_some_and(|gpus| gpus.iter().any(|gpu| gpu.sharing != GpuSharing::Shared));
        if shares && saw_whole_device {
            usage.gpus = Measured::missing(Reason::SharedGpu);
        } else if !shares && allocated == Some(0) {
            usage.gpus = Measured::Value(Vec::new());
            usage.sampled_steps.clear();
        }
    }
}
