//! The lead's part: it gathers every source, merges them into runs, and hands those to the sinks.

use std::mem;

use super::accounting::{self, Rows};
use super::ending_job::EndingJob;
use super::exchange::{Component, Exchange};
use super::hold::NodeHold;
use super::local::Local;
use super::merge::Sources;
use super::schedule::Schedule;
use super::sinks::{self, Stage};
use super::{Libslurm, limits};
use crate::advice;
use crate::model::{Failure, Inventory, JobState, NodeReport, Reason, Run};
use crate::node::health;
use crate::settings::Settings;
use crate::slurm::controller::JobRecord;
use crate::sys::clock::{Deadline, Started};
use crate::sys::identity::Account;
use crate::words::list;

pub struct Lead<'a> {
    slurm: &'static dyn Libslurm,
    ending: &'a EndingJob,
    settings: &'a Settings,
    schedule: Schedule,
    has_no_steps: bool,
    /// This node's own report shows that the run is worth advice.
    is_eventful: bool,
    /// This node's own part shows that accounting has something to add.
    needs_accounting: bool,
    /// The slower columns only compare tasks, and stand in for what the sampler missed.
    needs_tres: bool,
    accounting: Option<Started<Rows>>,
}

impl<'a> Lead<'a> {
    /// Notes what this node's report shows. The node that ran the script is sure to lead, and may ask accounting now.
    pub fn prepare(
        slurm: &'static dyn Libslurm,
        ending: &'a EndingJob,
        settings: &'a Settings,
        schedule: Schedule,
        local: &Local,
    ) -> Self {
        let usage = if let NodeReport::Sampled(usage) = &local.report { Some(usage) } else { None };
        let script = local.origin.as_ref().filter(|origin| origin.batch);
        let mut lead = Self {
            slurm,
            ending,
            settings,
            schedule,
            has_no_steps: local.report == NodeReport::NoStep,
            is_eventful: usage.is_some_and(|usage| {
                usage.watched >= settings.policy.min_runtime
                    || usage.memory.value().is_some_and(|memory| memory.oom_kills > 0)
            }),
            needs_accounting: accounting::may_add_to(&local.report, script.is_some())
                || script.is_some_and(|origin| origin.command_line.is_none()),
            needs_tres: !(usage.is_some_and(|usage| usage.is_whole())
                && script.is_some_and(|origin| origin.one_task)),
            accounting: None,
        };
        if lead.is_eventful && lead.needs_accounting && script.is_some_and(|origin| !origin.in_array) {
            lead.ask_accounting(schedule.gather);
        }
        lead
    }

    fn ask_accounting(&mut self, deadline: Deadline) {
        let job = self.ending.job;
        let with_tres = self.needs_tres;
        if self.settings.accounting && self.accounting.is_none() {
            self.accounting = Some(Started::new(move || accounting::query(job, with_tres, deadline)));
        }
    }

    pub fn run(&mut self, mut exchange: Exchange<'_>, local: &Local, hold: &mut NodeHold) {
        exchange.await_answer();
        let own = exchange.own_record();
        let partition = own.and_then(|record| record.submission().partition);
        // A batch job that left no trace here began before the plugin was on, or has had its epilogue.
        if (self.has_no_steps && own.is_none_or(JobRecord::is_batch))
            || !self.settings.covers(partition.as_deref())
        {
            return exchange.inbox.close();
        }

        let (rows, mut inventory) = self.gather(&mut exchange, local);
        let is_complete = exchange.is_complete();
        if is_complete {
            exchange.inbox.close();
        }
        let mut jobs = self.merge(&mut exchange, local, rows.as_ref(), !is_complete);
        self.add_associations(&mut jobs, &mut inventory);

        let context = sinks::Context {
            slurm: self.slurm,
            ending: self.ending,
            settings: self.settings,
            schedule: self.schedule,
            local,
            inventory: &inventory,
        };
        let mut sinks = sinks::for_job(&context);
        if !is_complete {
            let prompt: Vec<_> = sinks.extract_if(.., |sink| sink.stage() == Stage::BeforeRelease).collect();
            sinks::write(&prompt, &context, &mut jobs, hold);
            hold.release();
            exchange.await_latecomers();
            jobs = self.merge(&mut exchange, local, rows.as_ref(), false);
            log_silent_nodes(&jobs);
        }
        sinks::write(&sinks, &context, &mut jobs, hold);
    }

    /// Waits for the nodes, and meanwhile for accounting and the limits if the run is worth advice.
    fn gather(&mut self, exchange: &mut Exchange<'_>, local: &Local) -> (Option<Rows>, Inventory) {
        let own = exchange.own_record();
        let state = own.and_then(JobRecord::state);
        let min_runtime = self.settings.policy.min_runtime;
        let is_worth_advice = self.is_eventful
            || own.and_then(JobRecord::run_time).is_some_and(|(_, elapsed)| elapsed >= min_runtime)
            || matches!(state, Some(JobState::Timeout | JobState::OutOfMemory));
        let in_array = local.origin.as_ref().is_some_and(|origin| origin.in_array);
        let may_ask =
            is_worth_advice && own.map_or(!in_array, |record| accounting::is_cheap_to_find(record.id()));
        // Only accounting remembers why a job was requeued.
        if may_ask && (self.needs_accounting || state == Some(JobState::Pending)) {
            self.ask_accounting(self.schedule.gather);
        }
        let slurm = self.slurm;
        let node = self.ending.node.clone();
        let deadline = self.schedule.gather;
        let has_siblings_to_resize =
            in_array && local.origin.as_ref().is_some_and(|origin| origin.auto.is_some());
        let inventory = own.filter(|_| is_worth_advice || has_siblings_to_resize).map(JobRecord::submission);
        let inventory =
            inventory.map(|job| Started::new(move || limits::for_job(slurm, &node, &job, deadline)));

        exchange.gather();
        if may_ask && self.other_nodes_need_accounting(exchange) {
            self.ask_accounting(self.schedule.clean_up);
        }
        let unreadable = Inventory { is_unreadable: true, ..Inventory::default() };
        (
            self.accounting.as_ref().and_then(|query| query.wait(self.schedule.script)),
            inventory.map_or_else(Inventory::default, |query| {
                query.wait(self.schedule.script).unwrap_or(unreadable)
            }),
        )
    }

    fn other_nodes_need_accounting(&self, exchange: &Exchange<'_>) -> bool {
        let reports = &exchange.inbox.reports.jobs;
        exchange.components().iter().any(|Component { job, nodes }| {
            let mut others =
                nodes.iter().filter(|&node| (*job, node) != (self.ending.job, &self.ending.node));
            others.any(|node| {
                let report = reports.get(job).and_then(|reports| reports.get(node));
                report.is_none_or(|report| accounting::may_add_to(&report.content, false))
            })
        })
    }

    /// The reports of a large job are too many to copy, unless they are `needed_again`.
    fn merge(
        &self,
        exchange: &mut Exchange<'_>,
        local: &Local,
        rows: Option<&Rows>,
        needed_again: bool,
    ) -> Vec<Run> {
        let components = exchange.components();
        let held = &mut exchange.inbox.reports;
        let mut reports = if needed_again { held.jobs.clone() } else { mem::take(&mut held.jobs) };
        let sources = Sources {
            silence: if held.met_other_release { Reason::OtherRelease } else { Reason::NoReport },
            ending: self.ending,
            origin: local.origin.as_ref(),
            controller: exchange.answer(),
            accounting: rows,
        };
        let merge = |component: Component| {
            let reports = reports.remove(&component.job).unwrap_or_default();
            sources.merge(component, reports)
        };
        components.into_iter().map(merge).collect()
    }

    /// An association can only bound a raise, so they are looked up only for a job that may get one.
    fn add_associations(&self, jobs: &mut [Run], inventory: &mut Inventory) {
        let policy = &self.settings.policy;
        if inventory.qos.is_none()
            || inventory.associations.is_some()
            || !jobs.iter().any(|job| advice::waits_for_limits(job, inventory, policy))
        {
            return;
        }
        let EndingJob { uid, user, node, .. } = self.ending;
        let uid = *uid;
        let deadline = self.schedule.clean_up;
        let Some(user) = user.clone().or_else(|| Some(deadline.run(move || Account::of(uid))??.name)) else {
            return;
        };
        inventory.associations = limits::associations(node, uid, &user, deadline);
        for job in jobs {
            job.submission.user = Some(user.clone());
        }
    }
}

fn log_silent_nodes(jobs: &[Run]) {
    for reason in [Reason::NoReport, Reason::OtherRelease] {
        let missing = NodeReport::Missing(reason.clone());
        let nodes = jobs.iter().flat_map(|job| &job.nodes).filter(|node| node.report == missing);
        let names: Vec<&str> = nodes.map(|node| node.name.as_str()).collect();
        if !names.is_empty() {
            health::report(Failure::OtherNodes, format_args!("{} went unmeasured: {reason}", list(&names)));
        }
    }
}
