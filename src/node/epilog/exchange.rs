//! Moves the nodes' figures to the lead, through slurmd's own authenticated channel.
//!
//! They go up the job's tree to its first node, which passes them on if the lead is another. Each node sends what
//! it has when its share of the deadline is over, and afterwards whatever comes late.

use std::collections::BTreeSet;
use std::mem;
use std::time::Duration;

use super::Libslurm;
use super::controller::{Answer, Query, record};
use super::ending_job::EndingJob;
use super::hold::NodeHold;
use super::inbox::Inbox;
use super::local::Local;
use super::outgoing::OutgoingMessage;
use super::role::{self, Role, Situation, WholeJob};
use super::schedule::Schedule;
use crate::model::messages::{Origin, Report, Reports};
use crate::model::{Failure, Measured, NodeReport, Reason};
use crate::node::tree::{self, Place};
use crate::node::{JobDirectory, health};
use crate::slurm::controller::{self, JobRecord};
use crate::sys::clock::{self, Deadline, Started};

/// Shares of the time that is left.
const REMIND_AFTER: [f64; 2] = [0.04, 0.15];
/// Late reports are passed on in batches, after pauses that double from this share of the deadline.
const FIRST_BATCH_SHARE: f64 = 0.3;

/// One job, or one component of a heterogeneous job.
pub struct Component {
    pub job: u32,
    pub nodes: Vec<String>,
}

/// Where a node sends: the nodes to try in turn, and the id under which they listen.
struct Route {
    job: u32,
    nodes: Vec<String>,
}

pub struct Exchange<'a> {
    slurm: &'static dyn Libslurm,
    ending: &'a EndingJob,
    schedule: Schedule,
    origin: Option<Origin>,
    /// The job's nodes in the order of its tree. Where slurmd names none, a step's word decides only which nodes
    /// hear of this job's figures.
    tree: Option<Vec<String>>,
    /// The query that is under way, or that has not been answered in time.
    query: Option<Query>,
    answer: Option<Answer>,
    pub inbox: Inbox,
}

impl<'a> Exchange<'a> {
    /// `query` is this job's, where a first node that runs the batch step has made it already.
    pub fn new(
        slurm: &'static dyn Libslurm,
        ending: &'a EndingJob,
        schedule: Schedule,
        local: &mut Local,
        query: Option<Query>,
    ) -> Self {
        let content = mem::replace(&mut local.report, NodeReport::NoStep);
        let run_age = match &content {
            NodeReport::Sampled(usage) if usage.complete => Some(clock::now().since(usage.started_at)),
            _ => None,
        };
        let mut reports = mem::take(&mut local.reports);
        reports.add(ending.job, ending.node.clone(), Report { as_of: clock::now(), last: true, content });
        let origin = local.origin.clone();
        let tree = ending.nodes.clone().or_else(|| tree::nodes_named_by(origin.as_ref()?, &ending.node));
        let inbox = Inbox::new(reports, local.listener.take(), JobDirectory::of(ending.job).peers(), run_age);
        Self { slurm, ending, schedule, origin, tree, query, answer: None, inbox }
    }

    /// It asks the controller only on a node that cannot tell otherwise.
    pub fn find_role(&mut self) -> Role {
        loop {
            if let Some(role) = self.role() {
                return role;
            }
            self.learn_of_whole_job();
        }
    }

    fn role(&self) -> Option<Role> {
        let job = self.ending.job;
        let leader = self.leader();
        let leaders_nodes = self.nodes_of(leader);
        let whole_job = self.answer.as_ref().map(|answer| WholeJob {
            leader,
            batch_host: record(answer, leader).and_then(JobRecord::batch_host),
            leaders_first: leaders_nodes.first().map(String::as_str),
        });
        role::choose(Situation {
            job,
            here: &self.ending.node,
            ran_script: self.origin.as_ref().is_some_and(|origin| origin.batch),
            first: self.tree.as_ref().and_then(|nodes| nodes.first()).map(String::as_str),
            whole_job,
        })
    }

    fn leader(&self) -> u32 {
        let het = self.own_record().and_then(|own| own.id().het);
        het.map_or(self.ending.job, |(leader, _)| leader)
    }

    pub fn answer(&self) -> &Answer {
        const NOT_ASKED: &Answer = &Measured::Missing(Reason::ControllerSilent);
        self.answer.as_ref().unwrap_or(NOT_ASKED)
    }

    pub fn own_record(&self) -> Option<JobRecord<'_>> {
        record(self.answer(), self.ending.job)
    }

    fn learn_of_whole_job(&mut self) {
        if let Some(deadline) = self.answer_is_due() {
            self.inbox.wait(deadline, |reports| reports.controller.is_some());
        }
        self.obtain_answer(self.ending.het_job.unwrap_or(self.ending.job), self.schedule.controller);
        let leader = self.leader();
        if record(self.answer(), leader).is_none() && self.answer().value().is_some() {
            self.obtain_answer(leader, self.schedule.controller);
        }
        if self.tree.is_none() {
            let passed_on = mem::take(&mut self.inbox.reports.nodes);
            let mut nodes = if passed_on.is_empty() { self.nodes_of(self.ending.job) } else { passed_on };
            if !nodes.contains(&self.ending.node) {
                nodes.push(self.ending.node.clone());
            }
            self.tree = Some(nodes);
        }
    }

    /// How long to wait for another node to pass on the controller's answer. `None` on the node that is to ask.
    fn answer_is_due(&self) -> Option<Deadline> {
        let EndingJob { job, het_job, nodes, position, .. } = self.ending;
        let is_told = het_job.is_some_and(|leader| leader != *job)
            || position.is_some_and(|position| position > 0)
            || (nodes.is_none() && self.origin.as_ref().is_some_and(|origin| origin.in_later_component));
        // If neither slurmd nor a step named the job's nodes, this node may be in a later component of a
        // heterogeneous job without knowing it.
        is_told
            .then_some(self.schedule.expected_answer)
            .or(self.tree.is_none().then_some(self.schedule.possible_answer))
    }

    /// Takes the answer that another node has passed on, or else the controller's own.
    fn obtain_answer(&mut self, job: u32, deadline: Deadline) {
        if let Some(fields) = self.inbox.reports.controller.take() {
            self.answer = Some(Measured::Value(fields));
            return;
        }
        let query = self.query.take().unwrap_or_else(|| Query::start(self.slurm, job, self.schedule.length));
        let answer = query.wait(deadline);
        match answer.reason() {
            Some(Reason::ControllerResting) | None => {}
            Some(reason) => {
                health::report(Failure::Controller, format_args!("the job's request is unknown: {reason}"))
            }
        }
        self.query = (answer.reason() == Some(&Reason::ControllerSilent)).then_some(query);
        self.answer = Some(answer);
        // A node that has ended meanwhile is no longer in the answer, and is known only by its report.
        self.inbox.wait(deadline, |_| true);
    }

    fn place(&self) -> Option<Place<'_>> {
        Place::of(&self.ending.node, self.tree.as_ref()?)
    }

    /// Returns the way up the tree, and the nodes that send through this one.
    fn branch(&self) -> (Route, Vec<String>) {
        let above = self.place().into_iter().flat_map(Place::ancestors);
        let below = self.place().into_iter().flat_map(Place::descendants);
        let mut nodes: Vec<String> = above.cloned().collect();
        // The controller's or slurmd's list can lack a node that the job has given up.
        if self.place().is_none() {
            nodes.extend(self.tree.iter().flatten().take(1).cloned());
        }
        (Route { job: self.ending.job, nodes }, below.cloned().collect())
    }

    /// A member's part.
    pub fn pass_up(mut self, hold: &mut NodeHold) {
        let (route, below) = self.branch();
        if below.is_empty() {
            self.inbox.close();
        }
        // Where slurmd names no nodes, the first learns them from the controller, which lists only those still held.
        if self.ending.nodes.is_some() {
            hold.release();
        }
        self.inbox.wait_for_nodes(self.ending.job, &below, self.schedule.pass_up(route.nodes.len()));
        self.pass_on(&route, &below, hold);
    }

    /// The part of a first node that is not the lead.
    pub fn relay_to(mut self, leader: u32, lead: &str, hold: &mut NodeHold) {
        let job = self.ending.job;
        let nodes = self.nodes_of(job);
        if self.collect(&nodes, self.schedule.relay) {
            self.inbox.close();
        }
        self.inbox.reports.gathered.push(job);
        // A later component can end long before the first, whose record would be stale by then.
        self.inbox.reports.controller = if leader == job { self.answer().value().cloned() } else { None };
        self.pass_on(&Route { job: leader, nodes: vec![lead.into()] }, &nodes, hold);
    }

    fn send(&self, route: &Route, reports: Reports) -> Started<Result<(), String>> {
        OutgoingMessage::new(self.slurm, route.job, reports).deliver(route.nodes.clone(), self.schedule)
    }

    /// Sends all that is held, and then the reports of `awaited` as they come, until all have or it is too late.
    fn pass_on(&mut self, route: &Route, awaited: &[String], hold: &mut NodeHold) {
        let job = self.ending.job;
        let mut awaited = awaited.to_vec();
        let mut pause = self.schedule.length.mul_f64(FIRST_BATCH_SHARE);
        loop {
            awaited.retain(|node| !self.inbox.reports.has_last(job, node));
            let news = mem::take(&mut self.inbox.reports);
            if news != Reports::default() {
                let sending = self.send(route, news);
                let timely = sending.wait(self.schedule.gather);
                hold.release();
                let outcome = timely.or_else(|| sending.wait(self.schedule.late));
                if let Err(error) = outcome.unwrap_or_else(|| Err("no answer in time".into())) {
                    return health::report(
                        Failure::OtherNodes,
                        format_args!(
                            "cannot send this node's figures to {}: {error}",
                            route.nodes.join(" or ")
                        ),
                    );
                }
            }
            if awaited.is_empty() || self.schedule.late.has_passed() {
                return;
            }
            self.inbox.wait_for_nodes(job, &awaited, Deadline::after(pause).min(self.schedule.late));
            pause = (pause * 2).min(self.schedule.length * 2);
        }
    }

    /// The lead's first part: it gets the controller's answer. A lead that is not first has its place in the tree
    /// like any member, and gets all the figures back from the first node, together with that answer.
    pub fn await_answer(&mut self) {
        if self.answer.is_some() {
            return;
        }
        let job = self.ending.job;
        let (route, below) = self.branch();
        if route.nodes.is_empty() {
            return self.obtain_answer(job, self.schedule.controller);
        }
        self.inbox.wait_for_nodes(job, &below, self.schedule.pass_up(route.nodes.len()));
        self.send(&route, self.inbox.reports.clone());
        self.inbox.wait(self.schedule.relay.later_by(self.schedule.length / 20), |reports| {
            reports.gathered.contains(&job)
        });
        self.obtain_answer(job, self.schedule.clean_up);
    }

    /// The job's components, in order. An ordinary job has one.
    pub fn components(&self) -> Vec<Component> {
        let records = self.answer().value().into_iter().flat_map(|fields| controller::records(fields));
        let mut others: Vec<_> =
            records.map(JobRecord::id).filter_map(|id| Some((id.het?, id.raw))).collect();
        others.retain(|&((leader, _), raw)| leader == self.ending.job && raw != leader);
        others.sort_unstable();
        let jobs = [self.ending.job].into_iter().chain(others.into_iter().map(|(_, raw)| raw));
        jobs.map(|job| Component { job, nodes: self.nodes_of(job) }).collect()
    }

    /// On the lead, waits until every component's figures are in, or it is time to go on without them.
    pub fn gather(&mut self) {
        let components = self.components();
        for Component { job, nodes } in &components[1..] {
            self.pass_on_answer(*job, &nodes[..nodes.len().min(1)], self.schedule.expected_answer);
        }
        for Component { job, nodes } in &components {
            if *job == self.ending.job && self.branch().0.nodes.is_empty() {
                self.collect(nodes, self.schedule.gather);
            } else {
                self.inbox.wait(self.schedule.gather, |reports| reports.gathered.contains(job));
            }
        }
    }

    /// Whether the lead has every node's last report, and no query is open.
    pub fn is_complete(&self) -> bool {
        let is_whole = |Component { job, nodes }: &Component| {
            let count = record(self.answer(), *job).and_then(JobRecord::node_count).unwrap_or(0);
            (nodes.len() >= count as usize || (*job == self.ending.job && self.ending.nodes.is_some()))
                && nodes.iter().all(|node| self.inbox.reports.has_last(*job, node))
        };
        self.query.is_none() && self.components().iter().all(is_whole)
    }

    /// On the lead, with the node released, waits for what the summary had to do without.
    pub fn await_latecomers(&mut self) {
        /// The controller's answer does not come through the socket, so it is looked for this often.
        const POLL: Duration = Duration::from_millis(100);
        while !self.is_complete() && !self.schedule.late.has_passed() {
            self.inbox.wait(Deadline::after(POLL), |_| false);
            let answer = self.query.as_ref().map(|query| query.wait(Deadline::after(Duration::ZERO)));
            if let Some(answer) = answer.filter(|answer| answer.reason() != Some(&Reason::ControllerSilent)) {
                self.query = None;
                self.answer = Some(answer);
            }
        }
    }

    fn nodes_of(&self, job: u32) -> Vec<String> {
        if let Some(nodes) = self.ending.nodes.as_ref()
            && job == self.ending.job
        {
            return nodes.clone();
        }
        // The controller lists only the nodes that are still completing; the others have reported by then.
        let mut nodes = record(self.answer(), job).and_then(JobRecord::nodes).unwrap_or_default();
        let listed: BTreeSet<&String> = nodes.iter().collect();
        let reported = self.inbox.reports.jobs.get(&job).into_iter().flat_map(|reports| reports.keys());
        let finished: Vec<String> = reported.filter(|node| !listed.contains(node)).cloned().collect();
        if !finished.is_empty() {
            nodes.extend(finished);
            nodes.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
        }
        nodes
    }

    /// Waits for the figures of this job's `nodes`, and returns whether all have come. Where slurmd names none,
    /// those that ran no step do not know where to send theirs, so the silent ones are given the controller's answer.
    fn collect(&mut self, nodes: &[String], deadline: Deadline) -> bool {
        let job = self.ending.job;
        if self.ending.nodes.is_some() {
            return self.inbox.wait_for_nodes(job, nodes, deadline);
        }
        for share in REMIND_AFTER {
            self.inbox.wait_for_nodes(job, nodes, Deadline::after(deadline.left().mul_f64(share)));
            let silent: Vec<_> =
                nodes.iter().filter(|node| !self.inbox.reports.has_last(job, node)).cloned().collect();
            // Not tried again, since a node that has just reported no longer listens.
            self.pass_on_answer(job, &silent, Deadline::after(Duration::ZERO));
        }
        // A node that has handed its figures to a relay is no longer listed, but is still counted.
        let count = self.own_record().and_then(JobRecord::node_count).unwrap_or(0) as usize;
        let last_reports = |reports: &Reports| {
            reports.jobs.get(&job).map_or(0, |nodes| nodes.values().filter(|report| report.last).count())
        };
        self.inbox.wait_for_nodes(job, nodes, deadline)
            && self.inbox.wait(deadline, |reports| last_reports(reports) >= count)
    }

    fn pass_on_answer(&self, job: u32, nodes: &[String], retry_until: Deadline) {
        let (Some(fields), false) = (self.answer().value(), nodes.is_empty()) else { return };
        let tree = self.tree.clone().filter(|_| job == self.ending.job).unwrap_or_default();
        let reports = Reports { controller: Some(fields.clone()), nodes: tree, ..Reports::default() };
        OutgoingMessage::new(self.slurm, job, reports).post(nodes.join(","), retry_until);
    }
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;
    use crate::format::encode;
    use crate::node::epilog::Comment;
    use crate::sys::socket;

    /// A cluster in which n2 reports and ends while the controller is being asked.
    struct LateReport(PathBuf);

    impl Libslurm for LateReport {
        fn load_job(&self, job: u32) -> Result<Vec<(String, String)>, String> {
            let mut reports = Reports::default();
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

        fn describe_node(&self, _: &str) -> Result<String, String> {
            unreachable!("the exchange needs no limits")
        }

        fn describe_qos(&self) -> Result<String, String> {
            unreachable!("the exchange needs no limits")
        }
    }

    #[test]
    fn a_node_that_ends_while_the_controller_is_asked_is_still_the_jobs() {
        let folder = tempfile::tempdir().unwrap();
        let slurm = Box::leak(Box::new(LateReport(folder.path().join("peers"))));
        let ending = EndingJob { job: 7, node: "n1".into(), position: Some(0), ..EndingJob::default() };
        let mut local = Local::without_sampler(NodeReport::NoStep, None);
        local.listener = socket::listen(&slurm.0).ok();
        let schedule = Schedule {
            possible_answer: Deadline::after(Duration::ZERO),
            ..Schedule::within(Duration::from_secs(60))
        };
        let mut exchange = Exchange::new(slurm, &ending, schedule, &mut local, None);
        assert_eq!(exchange.find_role(), Role::Lead);
        exchange.gather();
        assert_eq!(exchange.components()[0].nodes, ["n1", "n2"]);
    }
}
