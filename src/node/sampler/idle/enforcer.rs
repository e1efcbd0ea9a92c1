//! `idle_action`, on the node that decides for the job: gathers the nodes' notices, and has the course's orders carried out.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::Scene;
use super::course::Course;
use crate::model::messages::IdleNotice;
use crate::model::{Event, Failure, Seconds, UnixTime};
use crate::node::idle_errand::{Answer, Errand, Idleness, Location, ROLE, Task};
use crate::node::{EPILOG, health, log};
use crate::settings::{IdleAction, IdleSettings};
use crate::sys::child::{self, Background};
use crate::sys::clock::{self, Deadline};

/// A quiet node says so at every checkpoint. One that has missed this many, and a little time for the way, is unknown.
const MISSED_CHECKPOINTS: f64 = 3.0;
const DELIVERY_TIME: Seconds = Seconds(3.0);
/// A node that could not find its place asks again after this many checkpoints.
const LOCATE_EVERY: f64 = 30.0;
const LAST_WORDS_TIME: Duration = Duration::from_millis(200);

/// What an errand needs to know of the job.
pub struct Subject<'a> {
    pub scene: &'a Scene<'a>,
    pub may_ask_accounting: bool,
}

pub struct Enforcer {
    /// The path of the epilogue's binary.
    program: PathBuf,
    checkpoint: Seconds,
    course: Course,
    /// The settings that the course began under. Under others it begins anew, with a new warning.
    settings: IdleSettings,
    errand: Option<Background>,
    /// Each node's latest notice by its own clock, and our uptime when that came. No two clocks are compared.
    heard: BTreeMap<String, (UnixTime, Seconds)>,
    location: Option<Location>,
    locate_from: Seconds,
}

impl Enforcer {
    pub fn new(checkpoint: Seconds, program: PathBuf) -> Self {
        Self {
            program,
            checkpoint,
            course: Course::new(checkpoint),
            settings: IdleSettings::default(),
            errand: None,
            heard: BTreeMap::new(),
            location: None,
            locate_from: Seconds::ZERO,
        }
    }

    /// Drops whatever was under way, unless it was under these very settings.
    pub fn follow(&mut self, settings: &IdleSettings) {
        if self.settings != *settings {
            self.stop_errand();
            self.course = Course::new(self.checkpoint);
            self.settings = settings.clone();
        }
    }

    pub fn settings(&self) -> &IdleSettings {
        &self.settings
    }

    pub fn is_ending_the_job(&self) -> bool {
        self.course.has_signalled()
    }

    pub fn location(&self) -> Option<&Location> {
        self.location.as_ref()
    }

    /// Has the controller asked for this node's place, which is then known at a later checkpoint.
    pub fn locate(&mut self, subject: &Subject<'_>) {
        self.take_answer(subject.scene.setup.job);
        if self.location.is_none() && self.errand.is_none() && clock::uptime() >= self.locate_from {
            self.locate_from = clock::uptime() + self.checkpoint * LOCATE_EVERY;
            self.start(Task::Locate, subject);
        }
    }

    /// Call it at every checkpoint with the notices of the job's `nodes`, this one's included.
    pub fn decide(&mut self, notices: &BTreeMap<String, IdleNotice>, nodes: u32, subject: &Subject<'_>) {
        let now = clock::uptime();
        let idleness = self.idleness(notices, now).filter(|idle| idle.nodes >= nodes);
        self.take_answer(subject.scene.setup.job);
        if self.errand.is_none() {
            if let Some(task) = self.course.next(idleness, &self.settings, now) {
                self.start(task, subject);
            }
        } else if !self.course.still_holds(idleness, &self.settings) {
            self.stop_errand();
        }
    }

    /// Returns the idleness of all the nodes that have been heard from, if each has lately said that it is quiet.
    fn idleness(&mut self, notices: &BTreeMap<String, IdleNotice>, now: Seconds) -> Option<Idleness> {
        for (node, notice) in notices {
            if self.heard.get(node).is_none_or(|&(as_of, _)| as_of != notice.as_of) {
                self.heard.insert(node.clone(), (notice.as_of, now));
            }
        }
        let longest_silence = self.checkpoint * MISSED_CHECKPOINTS + DELIVERY_TIME;
        self.heard.values().all(|&(_, at)| now - at <= longest_silence).then_some(())?;
        notices.values().try_fold(Idleness { nodes: 0, gpus: 0, time: Seconds(f64::MAX) }, |all, notice| {
            let quiet = notice.quiet?;
            Some(Idleness {
                nodes: all.nodes + 1,
                gpus: all.gpus.saturating_add(quiet.gpus),
                time: all.time.min(quiet.time),
            })
        })
    }

    fn start(&mut self, task: Task, subject: &Subject<'_>) {
        let origin = subject.scene.origin;
        let errand = Errand {
            task,
            job: subject.scene.setup.job,
            node: subject.scene.setup.node.clone(),
            owner: origin.owner.clone(),
            signal: origin.signal.clone(),
            may_ask_accounting: subject.may_ask_accounting,
            settings: self.settings.clone(),
        };
        let stream = |socket: Option<&OwnedFd>| {
            socket.map_or_else(|| Ok(Stdio::null()), |socket| socket.try_clone().map(Stdio::from))
        };
        let start = || -> io::Result<Background> {
            let mut command = Command::new(&self.program);
            command.args([ROLE, &serde_json::to_string(&errand)?]);
            Background::start(
                command.stdin(stream(subject.scene.output)?).stdout(stream(subject.scene.script)?),
            )
        };
        match start() {
            Ok(errand) => self.errand = Some(errand),
            Err(error) => self.fail(errand.job, &format!("{EPILOG} could not be started: {error}")),
        }
    }

    /// Takes the errand's answer, if it has ended.
    fn take_answer(&mut self, job: u32) {
        let Some(outcome) = self.errand.as_mut().and_then(Background::outcome) else { return };
        let said = self.errand.take().and_then(|errand| errand.last_words()).unwrap_or_default();
        match outcome.map(|()| serde_json::from_str(&said)) {
            Ok(Ok(Answer::Located(location))) => self.location = Some(location),
            Ok(Ok(answer)) => {
                if answer == Answer::Cancelled && self.settings.action == IdleAction::Cancel {
                    health::count(Event::IdleJobCancelled);
                }
                if let Some(line) = self.course.take(Some(&answer), &self.settings, clock::uptime()) {
                    log::action(job, &line);
                }
            }
            Ok(Err(_)) => self.fail(job, &format!("{EPILOG} is of another release")),
            Err(failure) => self.fail(job, &failure.cause),
        }
    }

    /// The job's end may be the errand's own doing, which is to be logged.
    pub fn finish(&mut self, job: u32) {
        if let Some(errand) = &mut self.errand
            && child::end_by(&mut errand.child, Deadline::after(LAST_WORDS_TIME)).is_some()
        {
            self.take_answer(job);
        }
    }

    fn fail(&mut self, job: u32, cause: &str) {
        log::failure(job, Failure::IdleAction, &format!("nothing was done about its idle GPUs: {cause}"));
        self.course.take(None, &self.settings, clock::uptime());
    }

    fn stop_errand(&mut self) {
        if let Some(mut errand) = self.errand.take() {
            let _ = errand.child.kill();
            child::end_by(&mut errand.child, Deadline::after(LAST_WORDS_TIME));
        }
    }
}
