//! Figures of a running job, fetched through Slurm by a step that overlaps the job's own.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result, bail};

use crate::advice::{Assessment, Policy, advise_so_far};
use crate::history::selection::Selector;
use crate::model::{Identity, JobNode, JobState, LiveNode, NodeReport, QueuedJob, Reason, Run};
use crate::node::frames::{self, Assembler};
use crate::render::Running;
use crate::slurm::{WATCH_STEP, command, queue};
use crate::sys::clock::Deadline;
use crate::sys::{child, detach};
use crate::words::list;

const QUEUE_TIME: Duration = Duration::from_secs(20);
const START_TIME: Duration = Duration::from_secs(30);
const END_TIME: Duration = Duration::from_secs(3);
/// Of root's environment, another user's `srun` gets only these.
const FOR_OWNER: [&str; 3] = ["SLURM_CONF", "SLURM_CONF_SERVER", "LD_LIBRARY_PATH"];

pub fn own_jobs() -> Result<Vec<QueuedJob>> {
    queue::own_jobs(Deadline::after(QUEUE_TIME)).context("the controller cannot be asked")
}

pub fn running_jobs() -> Result<Vec<QueuedJob>> {
    queue::jobs("--states=RUNNING", Deadline::after(QUEUE_TIME)).context("the controller cannot be asked")
}

/// The caller's own jobs, or for root those that `selectors` name, whoever's they are.
pub fn watchable_jobs(selectors: &[Selector]) -> Result<Vec<QueuedJob>> {
    if selectors.is_empty() || !rustix::process::geteuid().is_root() {
        return own_jobs();
    }
    let ids: Vec<String> = selectors.iter().map(|selector| selector.0.submitted().to_string()).collect();
    match queue::jobs(&format!("--jobs={}", ids.join(",")), Deadline::after(QUEUE_TIME)) {
        Err(error) if error.to_string().contains("Invalid job id") => Ok(Vec::new()),
        jobs => jobs.context("the controller cannot be asked"),
    }
}

/// The components of the one running job among `jobs` that `selector` means; without it, of the latest to start.
pub fn choose(jobs: &[QueuedJob], selector: Option<Selector>) -> Result<Vec<QueuedJob>> {
    let named = || {
        jobs.iter()
            .map(|queued| &queued.job)
            .filter(|job| selector.is_none_or(|selector| selector.matches(job.id)))
    };
    let running = || named().filter(|job| job.state == JobState::Running && job.has_run());
    let Some(latest) = running().max_by_key(|job| (job.started_at.0 as i64, job.id.raw)).map(|job| job.id)
    else {
        match (selector, named().next()) {
            (Some(_), Some(job)) => bail!("job {} is {}, not running", job.id, job.state),
            (Some(selector), None) if rustix::process::geteuid().is_root() => {
                bail!("there is no running job {}", selector.0)
            }
            (Some(selector), None) => bail!("you have no running job {}", selector.0),
            (None, _) => bail!("you have no running job"),
        }
    };
    if selector.is_some() && latest.het.is_none() && running().count() > 1 {
        bail!("several tasks of that array are running; name one: {}", list(running().map(|job| job.id)));
    }
    let is_part = |QueuedJob { job, .. }: &&QueuedJob| {
        let is_of_latest =
            job.id == latest || (latest.het.is_some() && job.id.submitted() == latest.submitted());
        is_of_latest && running().any(|run| run.id == job.id)
    };
    Ok(jobs.iter().filter(is_part).cloned().collect())
}

/// A component's position, a node, and its frame or its end.
type Event = (usize, String, Option<LiveNode>);

pub struct Feed {
    jobs: Vec<Run>,
    steps: Vec<Child>,
    events: Receiver<Event>,
    /// A node that has ended keeps its last frame.
    latest: Vec<BTreeMap<String, Option<LiveNode>>>,
}

impl Feed {
    /// Returns once every node has been heard from, or will not be.
    pub fn start(queued: Vec<QueuedJob>) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let (jobs, owners): (Vec<Run>, Vec<Identity>) =
            queued.into_iter().map(|queued| (queued.job, queued.owner)).unzip();
        let mut feed = Self { steps: Vec::new(), events, latest: vec![BTreeMap::new(); jobs.len()], jobs };
        for (part, (job, owner)) in feed.jobs.iter().zip(&owners).enumerate() {
            feed.steps.push(start_step(job, owner, part, sender.clone()).context("cannot run srun")?);
        }
        drop(sender);
        let deadline = Deadline::after(START_TIME);
        let is_waiting = |feed: &Self| {
            feed.jobs.iter().zip(&feed.latest).any(|(job, heard)| heard.len() < job.nodes.len())
        };
        while is_waiting(&feed) && !deadline.has_passed() && feed.receive(deadline.left()).is_some() {}
        if feed.latest.iter().flat_map(BTreeMap::values).all(Option::is_none) {
            let complaint = feed.stop();
            bail!(
                "job {} cannot be seen at work: {}",
                feed.jobs[0].id,
                complaint
                    .as_deref()
                    .unwrap_or("nothing is sampling it. The plugin is off, or no step has run yet")
            );
        }
        Ok(feed)
    }

    /// Takes what has come, waiting up to `time` for the first. Whether there was any, or `None` once the job has ended.
    pub fn receive(&mut self, time: Duration) -> Option<bool> {
        let first = match self.events.recv_timeout(time) {
            Ok(event) => event,
            Err(RecvTimeoutError::Timeout) => return Some(false),
            Err(RecvTimeoutError::Disconnected) => return None,
        };
        for (part, node, frame) in [first].into_iter().chain(self.events.try_iter()) {
            let held = self.latest[part].entry(node).or_default();
            *held = frame.or(held.take());
        }
        Some(true)
    }

    pub fn parts(&self, policy: &Policy) -> Vec<Running> {
        let part = |(job, frames): (&Run, &BTreeMap<String, Option<LiveNode>>)| {
            let frame = |node: &JobNode| frames.get(&node.name).and_then(Option::as_ref);
            let (mut job, moments) =
                (job.clone(), job.nodes.iter().map(|node| Some(frame(node)?.now.clone())).collect());
            for node in &mut job.nodes {
                node.cpus = frame(node).and_then(|live| live.cpus).or(node.cpus);
                node.report = frame(node).map_or_else(
                    || NodeReport::Missing(Reason::NotLive),
                    |live| NodeReport::Sampled(Box::new(live.usage.clone())),
                );
            }
            job.elapsed = job.elapsed.max(job.run_length());
            Running { so_far: Assessment { advice: advise_so_far(&job, policy), job }, moments }
        };
        self.jobs.iter().zip(&self.latest).map(part).collect()
    }

    /// The steps end, with status 0, when their input does. Returns srun's complaint, if it made one.
    fn stop(&mut self) -> Option<String> {
        for step in &mut self.steps {
            drop(step.stdin.take());
        }
        let deadline = Deadline::after(END_TIME);
        let mut complaints = Vec::new();
        for mut step in self.steps.drain(..) {
            child::end_by(&mut step, deadline);
            let _ = step.stderr.map(|stderr| deadline.read_to_end(stderr, 4096, &mut complaints));
        }
        String::from_utf8_lossy(&complaints).lines().next().map(str::to_owned)
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop();
    }
}

fn start_step(job: &Run, owner: &Identity, part: usize, events: Sender<Event>) -> io::Result<Child> {
    let mut srun = command::srun()?;
    let nodes = job.nodes.len();
    srun.args(job.id.het.map(|(_, offset)| format!("--het-group={offset}")));
    srun.args([
        format!("--jobid={}", job.id.het.map_or(job.id.raw, |(leader, _)| leader)),
        format!("--nodes={nodes}"),
        format!("--ntasks={nodes}"),
        format!("--job-name={WATCH_STEP}"),
    ])
    .args([
        "--overlap",
        "--ntasks-per-node=1",
        "--cpus-per-task=1",
        "--mem=0",
        "--gres=none",
        "--mpi=none",
        "--cpu-bind=none",
    ])
    .args(["--wait=0", "--immediate=20", "--quiet", "--chdir=/", "--export=NONE"])
    .args(frames::COMMAND);
    if owner.uid == rustix::process::geteuid().as_raw() {
        // In a group of its own, so that the terminal's Ctrl-C reaches only us.
        srun.process_group(0);
    } else {
        // Slurm lets only the owner start a step. That user can look into the process, so it keeps nothing of root's.
        srun.env_clear().envs(FOR_OWNER.iter().filter_map(|&name| Some((name, env::var_os(name)?))));
        detach::as_stranger(&mut srun, owner);
    }
    let mut step = srun.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut output = BufReader::new(step.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?);
    thread::spawn(move || {
        let mut assembler = Assembler::default();
        let mut line = Vec::new();
        while output
            .by_ref()
            .take(frames::MAX_BYTES as u64)
            .read_until(b'\n', &mut line)
            .is_ok_and(|length| length > 0)
        {
            if let Some((node, frame)) = assembler.take(&line) {
                let _ = events.send((part, node, frame));
            }
            line.clear();
        }
    });
    Ok(step)
}
