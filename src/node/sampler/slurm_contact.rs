//! The errands for which the sampler needs Slurm, and so runs the epilogue binary: leaving its figures with its parent
//! in the job's tree in case this node dies, passing on which GPUs are idle, and asking whether the job still exists.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::format::encode;
use crate::model::messages::{IdleNotice, Origin, Report, Reports, SamplerSetup};
use crate::model::{Failure, NodeReport, NodeUsage};
use crate::node::tree::{self, Place};
use crate::node::{EPILOG, JOB_IS_GONE, log};
use crate::sys::child::Background;
use crate::sys::{clock, files};

/// These two count checkpoints, which makes them 3 and 10 minutes by default.
const SHARE_EVERY: u32 = 18;
const ASK_EVERY: u32 = 60;

pub struct SlurmContact {
    program: PathBuf,
    job: u32,
    node: String,
    /// It is `None` on the job's first node, and until a step has named the job's nodes.
    parent: Option<String>,
    /// The children of one parent each send at another checkpoint of the round.
    turn: u32,
    checkpoints: u32,
    checkpoints_without_steps: u32,
    /// Twice in a row, since after the first the epilogue may just be on its way.
    times_gone: u32,
    sharing: Option<Background>,
    asking: Option<Background>,
    telling: Option<Background>,
    /// The idle GPUs of each node and whether it was quiet, as they were last passed on.
    last_told: BTreeMap<String, (Option<u32>, bool)>,
    has_told: bool,
}

impl SlurmContact {
    /// `program` is the path of the epilogue's binary.
    pub fn new(setup: &SamplerSetup, program: PathBuf) -> Self {
        Self {
            program,
            job: setup.job,
            node: setup.node.clone(),
            parent: None,
            turn: 0,
            checkpoints: 0,
            checkpoints_without_steps: 0,
            times_gone: 0,
            sharing: None,
            asking: None,
            telling: None,
            last_told: BTreeMap::new(),
            has_told: false,
        }
    }

    pub fn find_place(&mut self, origin: &Origin) {
        let nodes = tree::nodes_named_by(origin, &self.node).unwrap_or_default();
        if let Some(place) = Place::of(&self.node, &nodes) {
            self.parent = place.ancestors().next().cloned();
            self.turn = place.position().saturating_sub(1) as u32 % SHARE_EVERY;
        }
    }

    pub fn has_parent(&self) -> bool {
        self.parent.is_some()
    }

    pub fn set_parent(&mut self, parent: String) {
        self.parent = Some(parent);
    }

    fn is_own_turn(&self) -> bool {
        self.checkpoints % SHARE_EVERY == self.turn
    }

    /// Call it at every checkpoint. False once the job, or the product, is known to be gone.
    pub fn run(&mut self, usage: NodeUsage, has_no_steps: bool) -> bool {
        self.checkpoints = self.checkpoints.wrapping_add(1);
        if let Some(Err(failure)) = Background::reap(&mut self.sharing) {
            log::failure(self.job, Failure::OtherNodes, &failure.cause);
        }
        // The first round is left out, so that a short job sends nothing before its end.
        if self.checkpoints >= SHARE_EVERY && self.is_own_turn() && self.sharing.is_none() {
            self.sharing = self.share(usage);
        }

        if let Some(outcome) = Background::reap(&mut self.asking) {
            let is_gone =
                outcome.as_ref().is_err_and(|failure| failure.status.code() == Some(JOB_IS_GONE.into()));
            self.times_gone = if is_gone { self.times_gone + 1 } else { 0 };
            if let (Err(failure), false) = (outcome, is_gone) {
                log::failure(self.job, Failure::Controller, &failure.cause);
            }
        }
        self.checkpoints_without_steps = if has_no_steps { self.checkpoints_without_steps + 1 } else { 0 };
        if self.checkpoints_without_steps >= ASK_EVERY && self.asking.is_none() {
            self.checkpoints_without_steps = 0;
            self.asking = self.start("is-running", &self.node, Ok(Stdio::null()));
        }
        // With the product removed, no epilogue can come and nothing can be asked.
        self.times_gone < 2 && (!has_no_steps || self.program.exists())
    }

    fn share(&self, usage: NodeUsage) -> Option<Background> {
        let mut reports = Reports { sent_at: clock::now(), ..Reports::default() };
        let report =
            Report { as_of: reports.sent_at, last: false, content: NodeReport::Sampled(Box::new(usage)) };
        reports.add(self.job, self.node.clone(), report);
        self.send(&reports, self.parent.as_ref()?)
    }

    /// Call it at every checkpoint with the notices of this node and of those below it. It passes on each change,
    /// and tells again now and then in case that was lost. A quiet node is told of every time, since a job is ended only
    /// on fresh word. The first node passes them to the `decider`.
    pub fn tell_of_idleness(&mut self, notices: &BTreeMap<String, IdleNotice>, decider: Option<&str>) {
        if let Some(Err(failure)) = Background::reap(&mut self.telling) {
            log::failure(self.job, Failure::OtherNodes, &failure.cause);
        }
        let Some(target) = self.parent.as_deref().or(decider) else { return };
        // `idle_warning` is only for a job that has a log.
        let gist =
            |notice: &IdleNotice| (notice.idle_gpus.filter(|_| decider.is_some()), notice.quiet.is_some());
        let gists = notices.iter().map(|(node, notice)| (node.clone(), gist(notice)));
        let idle: BTreeMap<_, _> = gists.filter(|(_, gist)| *gist != (None, false)).collect();
        let has_quiet_node = idle.values().any(|&(_, is_quiet)| is_quiet);
        let is_due = has_quiet_node || idle != self.last_told || (self.has_told && self.is_own_turn());
        if is_due && self.telling.is_none() && target != self.node {
            self.telling = self.send(
                &Reports { sent_at: clock::now(), idle: notices.clone(), ..Reports::default() },
                target,
            );
            self.last_told = idle;
            self.has_told = true;
        }
    }

    fn send(&self, reports: &Reports, node: &str) -> Option<Background> {
        self.start("share", node, files::in_memory(&encode(reports)).map(Stdio::from))
    }

    fn start(&self, role: &str, node: &str, stdin: io::Result<Stdio>) -> Option<Background> {
        let started = stdin.and_then(|stdin| {
            Background::start(
                Command::new(&self.program).args([role, &self.job.to_string(), node]).stdin(stdin),
            )
        });
        started
            .inspect_err(|error| {
                log::failure(self.job, Failure::Epilogue, &format!("{EPILOG} could not be started: {error}"))
            })
            .ok()
    }
}
