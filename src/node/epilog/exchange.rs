//! Moves the nodes' figures to the lead, through slurmd's own authenticated channel.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;
use std::time::Duration;
use std::{fs, mem};

use anyhow::{Context, Result};

use super::Libslurm;
use super::ending_job::EndingJob;
use super::local::Local;
use super::outgoing::OutgoingMessage;
use super::schedule::Schedule;
use crate::model::messages::{Origin, Report, Reports};
use crate::model::{Measured, NodeReport, Reason, UnixTime};
use crate::node::{JobDirectory, reports};
use crate::slurm::controller::{self, JobRecord};
use crate::slurm::hostlist;
use crate::sys::clock::{self, Deadline, Started};
use crate::sys::socket;

/// Shares of the time that is left.
const REMIND_AFTER: [f64; 2] = [0.04, 0.15];

pub type Fields = Vec<(String, String)>;

pub type Query = Started<Result<Fields, String>>;

pub fn query(slurm: &'static dyn Libslurm, job: u32) -> Query {
    Started::new(move || slurm.load_job(job))
}

/// One job, or one component of a heterogeneous job.
pub struct Component {
    pub job: u32,
    pub nodes: Vec<String>,
}

pub struct Exchange<'a> {
    slurm: &'static dyn Libslurm,
    ending: &'a EndingJob,
    schedule: Schedule,
    listener: Option<OwnedFd>,
    run_start: UnixTime,
    pub reports: Reports,
}

impl<'a> Exchange<'a> {
    pub fn new(
        slurm: &'static dyn Libslurm,
        ending: &'a EndingJob,
        schedule: Schedule,
        local: &mut Local,
    ) -> Self {
        let now = clock::now();
        let content = mem::replace(&mut local.report, NodeReport::NoStep);
        let run_start = if let NodeReport::Sampled(usage) = &content { usage.started_at } else { now };
        let mut reports = mem::take(&mut local.reports);
        reports.add(ending.job, ending.node.clone(), Report { as_of: now, last: true, content });
        let listener = local.listener.take().or_else(|| {
            let path = JobDirectory::of(ending.job).peers();
            let _ = fs::remove_file(&path);
            socket::listen(&path).ok()
        });
        Self { slurm, ending, schedule, listener, run_start, reports }
    }

    /// Does this node's part. On the lead, returns the controller's answer; the others have nothing left to do.
    /// `asked` is this job's query, where a first node that runs the batch step has made it already.
    pub fn find_role(&mut self, local: &Local, asked: Option<Query>) -> Result<Option<Measured<Fields>>> {
        let job = self.ending.job;
        let here = &self.ending.node;
        // Where slurmd names no nodes, a step's word decides only which node hears of this job's figures.
        let hinted = || local.origin.as_ref()?.first_node.as_ref().filter(|node| hostlist::is_one_name(node));
        let first = self
            .ending
            .nodes
            .as_ref()
            .map_or_else(hinted, |nodes| nodes.first())
            .filter(|&first| first != here);
        if local.has_batch_step() {
            if first.is_some() {
                self.wait(self.schedule.gather.earlier_by(self.schedule.gather.left() / 8), |reports| {
                    reports.gathered.contains(&job)
                });
            }
            let deadline = if first.is_some() { self.schedule.clean_up } else { self.schedule.controller };
            return Ok(Some(match asked {
                Some(asked) => self.answer_to(asked, deadline),
                None => self.answer(job, deadline),
            }));
        }
        if let Some(first) = first {
            return self.send(job, first).map(|()| None);
        }

        if let Some(deadline) = self.answer_is_due(local.origin.as_ref()) {
            self.wait(deadline, |reports| reports.controller.is_some());
        }
        let mut answer = self.answer(self.ending.het_job.unwrap_or(job), self.schedule.controller);
        let leader = record(&answer, job).and_then(|own| own.id().het).map_or(job, |(leader, _)| leader);
        if record(&answer, leader).is_none() && answer.value().is_some() {
            answer = self.answer_to(query(self.slurm, leader), self.schedule.controller);
        }
        let nodes = self.nodes_of(job, &answer);
        if let Some(first) = nodes.first().filter(|&first| first != here) {
            return self.send(job, first).map(|()| None);
        }
        let leaders_first = || self.nodes_of(leader, &answer).into_iter().next();
        let lead =
            record(&answer, leader).and_then(JobRecord::batch_host).map(str::to_owned).or_else(leaders_first);
        let Some(lead) = lead.filter(|lead| (leader, lead) != (job, here)) else { return Ok(Some(answer)) };

        let is_awaited = |node: &&String| leader != job || **node != lead;
        let awaited: Vec<String> = nodes.iter().filter(is_awaited).cloned().collect();
        self.collect(&awaited, &answer, self.schedule.relay);
        self.reports.gathered.push(job);
        // A later component can end long before the first, whose record would be stale by then.
        self.reports.controller = if leader == job { answer.value().cloned() } else { None };
        self.send(leader, &lead).map(|()| None)
    }

    /// How long to wait for another node to pass on the controller's answer. `None` on the node that is to ask.
    fn answer_is_due(&self, origin: Option<&Origin>) -> Option<Deadline> {
        let EndingJob { job, het_job, nodes, position, .. } = self.ending;
        let is_told = het_job.is_some_and(|leader| leader != *job)
            || position.is_some_and(|position| position > 0)
            || (nodes.is_none() && origin.is_some_and(|origin| origin.in_later_component));
        // If neither slurmd nor a step named the job's nodes, this node may be in a later component of a
        // heterogeneous job without knowing it.
        let may_be_told = nodes.is_none() && origin.is_none_or(|origin| origin.first_node.is_none());
        is_told
            .then_some(self.schedule.expected_answer)
            .or(may_be_told.then_some(self.schedule.possible_answer))
    }

    /// The job's components, in order. An ordinary job has one.
    fn components(&self, answer: &Measured<Fields>) -> Vec<Component> {
        let records = answer.value().into_iter().flat_map(|fields| controller::records(fields));
        let mut others: Vec<_> =
            records.map(JobRecord::id).filter_map(|id| Some((id.het?, id.raw))).collect();
        others.retain(|&((leader, _), raw)| leader == self.ending.job && raw != leader);
        others.sort_unstable();
        let jobs = [self.ending.job].into_iter().chain(others.into_iter().map(|(_, raw)| raw));
        jobs.map(|job| Component { job, nodes: self.nodes_of(job, answer) }).collect()
    }

    /// Waits until every component's figures are in, or it is time to go on without them.
    pub fn gather(&mut self, answer: &Measured<Fields>) -> Vec<Component> {
        let components = self.components(answer);
        for Component { job, nodes } in &components[1..] {
            if let Some(message) = self.answer_for(*job, &nodes[..nodes.len().min(1)], answer) {
                message.post(self.schedule.expected_answer);
            }
        }
        for Component { job, nodes } in &components {
            if *job == self.ending.job && nodes.first() == Some(&self.ending.node) {
                self.collect(nodes, answer, self.schedule.gather);
            } else {
                self.wait(self.schedule.gather, |reports| reports.gathered.contains(job));
            }
        }
        self.components(answer)
    }

    fn nodes_of(&self, job: u32, answer: &Measured<Fields>) -> Vec<String> {
        if let Some(nodes) = self.ending.nodes.as_ref()
            && job == self.ending.job
        {
            return nodes.clone();
        }
        // The controller lists only the nodes that are still completing; the others have reported by then.
        let mut nodes = record(answer, job).and_then(JobRecord::nodes).unwrap_or_default();
        let listed: BTreeSet<&String> = nodes.iter().collect();
        let reported = self.reports.jobs.get(&job).into_iter().flat_map(|reports| reports.keys());
        let finished: Vec<String> = reported.filter(|node| !listed.contains(node)).cloned().collect();
        if !finished.is_empty() {
            nodes.extend(finished);
            nodes.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        }
        nodes
    }

    fn answer(&mut self, job: u32, deadline: Deadline) -> Measured<Fields> {
        match self.reports.controller.take() {
            Some(fields) => Measured::Value(fields),
            None => self.answer_to(query(self.slurm, job), deadline),
        }
    }

    fn answer_to(&mut self, query: Query, deadline: Deadline) -> Measured<Fields> {
        let answer = query.wait(deadline);
        // A node that has ended meanwhile is no longer in the answer, and is known only by its report.
        if let Some(listener) = &self.listener {
            reports::receive(&mut self.reports, listener, self.run_start, self.schedule.clean_up);
        }
        match answer {
            Some(answer) => {
                answer.map_err(|error| format!("the controller could not be asked ({error})")).into()
            }
            None => Measured::missing(Reason::ControllerSilent),
        }
    }

    /// Waits for the figures of this job's `nodes`. Where slurmd names none, those that ran no step do not know
    /// where to send theirs, so the silent ones are given the controller's answer.
    fn collect(&mut self, nodes: &[String], answer: &Measured<Fields>, deadline: Deadline) {
        let job = self.ending.job;
        let reminders = if self.ending.nodes.is_none() { REMIND_AFTER.as_slice() } else { &[] };
        for &share in reminders {
            self.wait_for_nodes(nodes, Deadline::after(deadline.left().mul_f64(share)));
            let silent: Vec<_> =
                nodes.iter().filter(|node| !self.reports.has_last(job, node)).cloned().collect();
            if let Some(message) = self.answer_for(job, &silent, answer) {
                // Not tried again, since a node that has just reported no longer listens.
                message.post(Deadline::after(Duration::ZERO));
            }
        }
        self.wait_for_nodes(nodes, deadline);
    }

    fn answer_for(&self, job: u32, nodes: &[String], answer: &Measured<Fields>) -> Option<OutgoingMessage> {
        if nodes.is_empty() {
            return None;
        }
        let fields = answer.value()?.clone();
        let mut reports = Reports { controller: Some(fields), ..Reports::default() };
        Some(OutgoingMessage::new(self.slurm, job, nodes.join(","), &mut reports))
    }

    fn wait_for_nodes(&mut self, nodes: &[String], deadline: Deadline) {
        let job = self.ending.job;
        let mut nodes = nodes.iter().peekable();
        self.wait(deadline, |reports| {
            while nodes.next_if(|node| reports.has_last(job, node)).is_some() {}
            nodes.peek().is_none()
        });
    }

    fn wait(&mut self, deadline: Deadline, mut is_done: impl FnMut(&Reports) -> bool) {
        let Some(listener) = &self.listener else { return };
        while !is_done(&self.reports) && !deadline.has_passed() && deadline.until_readable(listener).is_ok() {
            reports::receive(&mut self.reports, listener, self.run_start, deadline);
        }
    }

    fn send(&mut self, job: u32, node: &str) -> Result<()> {
        OutgoingMessage::new(self.slurm, job, node.into(), &mut self.reports)
            .deliver(self.schedule.gather)
            .with_context(|| format!("cannot send this node's figures to {node}"))
    }
}

pub fn record(answer: &Measured<Fields>, job: u32) -> Option<JobRecord<'_>> {
    controller::records(answer.value()?).find(|record| record.id().raw == job)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::format::encode;
    use crate::node::epilog::Comment;

    /// A cluster in which n2 reports and ends while the controller is being asked.
    struct LateReport(PathBuf);

    impl Libslurm for LateReport {
        fn load_job(&self, job: u32) -> Result<Fields, String> {
            let mut reports = Reports { sent_at: clock::now(), ..Reports::default() };
            reports.add(
                job,
                "n2".into(),
                Report { as_of: clock::now(), last: true, content: NodeReport::NoStep },
            );
            let data = encode(&reports);
            let delivery = [&[0; 4], &(data.len() as u32).to_be_bytes(), data.as_slice()].concat();
            socket::send(socket::connect(&self.0).unwrap(), &delivery, &[]).unwrap();
            Ok(vec![("JobIDRaw".into(), job.to_string()), ("NodeList".into(), "n1".into())])
        }

        fn forward(&self, _: &str, _: &str, _: &[u8]) -> Result<(), String> {
            unreachable!("the lead has nothing to send")
        }

        fn comment(&self, _: &Comment) -> Result<(), String> {
            unreachable!("the exchange writes no comment")
        }
    }

    #[test]
    fn a_node_that_ends_while_the_controller_is_asked_is_still_the_jobs() {
        let folder = tempfile::tempdir().unwrap();
        let slurm = Box::leak(Box::new(LateReport(folder.path().join("peers"))));
        let ending = EndingJob {
            job: 7,
            uid: 1000,
            gid: 1000,
            node: "n1".into(),
            position: Some(0),
            nodes: None,
            cpus_per_node: None,
            het_job: None,
            partition: None,
            cluster: None,
        };
        let mut local = Local::without_sampler(NodeReport::NoStep, None);
        local.listener = socket::listen(&slurm.0).ok();
        let schedule = Schedule {
            possible_answer: Deadline::after(Duration::ZERO),
            ..Schedule::within(Duration::from_secs(60))
        };
        let mut exchange = Exchange::new(slurm, &ending, schedule, &mut local);
        let answer = exchange.find_role(&local, None).unwrap().unwrap();
        assert_eq!(exchange.gather(&answer)[0].nodes, ["n1", "n2"]);
    }
}
