//! `idle_action`: warns, signals and cancels an idle job for its sampler.
//!
//! A sampler knows only what the job's steps have told it. So each time, the controller must first confirm that the
//! idle GPUs are all that the job has, and that the job is not exempt. Whatever cannot be confirmed spares the job.

mod signal;
mod tell;

use std::io;
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Libslurm;
use crate::model::{JobId, JobState};
use crate::node::idle_errand::{Answer, Errand, Idleness, Location, Task};
use crate::node::tree::Place;
use crate::render::idle;
use crate::settings::{IdleAction, IdleSettings};
use crate::slurm::controller::{self, JobRecord};
use crate::slurm::waiting::{self, Holdings};
use crate::slurm::{command, inventory};
use crate::sys::capabilities::{self, Capabilities};
use crate::sys::clock::Deadline;
use crate::sys::fork::Forked;
use crate::sys::identity::Account;
use crate::sys::self_limits::{self, KillTimer};

const LIFE: Duration = Duration::from_secs(90);
const STEP_TIME: Duration = Duration::from_secs(20);
/// To become the job's user, and to end what runs as that user.
const NEEDED: Capabilities = Capabilities::SETUID.union(Capabilities::SETGID).union(Capabilities::KILL);

pub fn main(slurm: &dyn Libslurm, errand: &str) -> ExitCode {
    let answer = || -> Result<String> {
        rustix::thread::set_name(c"rightsize-idle")?;
        capabilities::keep_only(NEEDED)?;
        self_limits::die_with_parent();
        KillTimer::start(LIFE)?;
        let errand: Errand = serde_json::from_str(errand).context("the sampler is of another release")?;
        let fields =
            slurm.load_job(errand.job).map_err(|error| anyhow!("the controller cannot be asked: {error}"))?;
        let record = controller::records(&fields).find(|record| record.id().raw == errand.job);
        Ok(serde_json::to_string(&run(&errand, record.context("the controller does not know the job")?)?)?)
    };
    let (line, status) = answer()
        .map_or_else(|error| (format!("{error:#}"), ExitCode::FAILURE), |line| (line, ExitCode::SUCCESS));
    eprintln!("{line}");
    status
}

fn run(errand: &Errand, record: JobRecord<'_>) -> Result<Answer> {
    let nodes = record.nodes().unwrap_or_default();
    let idleness = match errand.task {
        Task::Locate => return Ok(Answer::Located(locate(&errand.node, &nodes, record)?)),
        Task::Warn { idleness, .. } | Task::End(idleness) | Task::Cancel(idleness) => idleness,
    };
    if let Some(reason) = reason_to_spare(errand, idleness, record, &nodes) {
        return Ok(Answer::Spared(reason));
    }
    if let Some(mistake) = mistaken_exemption(&errand.settings)? {
        return Ok(Answer::Spared(mistake));
    }
    let job = record.id();
    let settings = &errand.settings;
    let is_for_real = settings.action == IdleAction::Cancel;
    let tell = |line: String| tell::tell(errand, record, &line, false);

    if let Task::Warn { time_left, .. } = errand.task {
        if is_for_real {
            tell(idle::cancel_warning(
                job,
                idleness.gpus,
                idleness.time,
                time_left,
                settings.needs_waiting_job,
            ))?;
        }
        return Ok(Answer::Warned);
    }
    let is_first_step = matches!(errand.task, Task::End(_));
    if is_first_step && settings.needs_waiting_job && !is_anyone_waiting(record, &nodes)? {
        return Ok(Answer::NobodyWaits);
    }
    if !is_for_real {
        return Ok(Answer::Cancelled);
    }
    let reason = idle::reason(idleness.gpus, settings.limit, settings.needs_waiting_job);
    // The signal may itself end the job, so the reason is given before it.
    if let Some(signal) = is_first_step.then(|| signal::of_job(errand, record)).flatten() {
        note_in_accounting(record, &idle::comment("signalled", &reason))?;
        tell(idle::signal_notice(job, &signal.name, &reason))?;
        signal.send(errand, job)?;
        return Ok(Answer::Signalled(signal.lead));
    }
    note_in_accounting(record, &idle::comment("cancelled", &reason))?;
    tell::tell(errand, record, &idle::cancel_notice(job, &reason), true)?;
    cancel(job)?;
    Ok(Answer::Cancelled)
}

fn locate(node: &str, nodes: &[String], record: JobRecord<'_>) -> Result<Location> {
    let place = Place::of(node, nodes).context("the job does not hold this node")?;
    Ok(Location {
        nodes: nodes.len() as u32,
        parent: place.ancestors().next().cloned(),
        decider: record.batch_host().unwrap_or(&nodes[0]).into(),
    })
}

fn reason_to_spare(
    errand: &Errand,
    idleness: Idleness,
    record: JobRecord<'_>,
    nodes: &[String],
) -> Option<String> {
    let allocation = record.allocation();
    if record.state() != Some(JobState::Running) || !nodes.contains(&errand.node) {
        Some("it is not running".into())
    } else if record.id().het.is_some() {
        Some("it is a heterogeneous job".into())
    } else if allocation.shares_gpu {
        Some("it has only a share of a GPU".into())
    } else if nodes.len() != idleness.nodes as usize || allocation.gpus != Some(idleness.gpus) {
        Some("not all of its GPUs were measured".into())
    } else {
        exemption(&errand.settings, errand.owner.uid, record)
    }
}

fn exemption(settings: &IdleSettings, uid: u32, record: JobRecord<'_>) -> Option<String> {
    let user =
        if settings.exempt_users.is_empty() { None } else { Account::of(uid).map(|account| account.name) };
    if user.is_none() && !settings.exempt_users.is_empty() {
        return Some("this node does not know its user, who may be exempt".into());
    }
    let submission = record.submission();
    let lists = [
        ("user", user, &settings.exempt_users),
        ("user", Some(uid.to_string()), &settings.exempt_users),
        ("account", submission.account, &settings.exempt_accounts),
        ("QOS", submission.qos, &settings.exempt_qos),
        ("partition", submission.partition, &settings.exempt_partitions),
    ];
    lists.into_iter().find_map(|(what, name, exempt)| {
        let name = name?;
        exempt
            .iter()
            .any(|listed| listed.eq_ignore_ascii_case(&name))
            .then(|| format!("its {what} is exempt"))
    })
}

/// A name that does not exist is a slip, and may have been meant for this very job.
fn mistaken_exemption(settings: &IdleSettings) -> Result<Option<String>> {
    if let Some(user) = settings.exempt_users.iter().find(|user| !Account::exists(user)) {
        return Ok(Some(format!("idle_exempt_users names {user}, whom this node does not know")));
    }
    if settings.exempt_partitions.is_empty() {
        return Ok(None);
    }
    let known =
        inventory::partition_names(Deadline::after(STEP_TIME)).context("the partitions cannot be read")?;
    let unknown = settings.exempt_partitions.iter().find(|name| !known.contains(name));
    Ok(unknown.map(|name| format!("idle_exempt_partitions names {name}, which is no partition")))
}

fn is_anyone_waiting(record: JobRecord<'_>, nodes: &[String]) -> Result<bool> {
    let gpu_kind = record.allocation().gpu_kind;
    let held = Holdings { nodes, gpu_kind: gpu_kind.as_deref(), reservation: record.reservation() };
    waiting::is_anyone_waiting(&held, Deadline::after(STEP_TIME)).context("the queue cannot be read")
}

/// The controller passes its `AdminComment` on to slurmdbd at the job's end. What others have put there is kept.
fn note_in_accounting(record: JobRecord<'_>, note: &str) -> Result<()> {
    let others = record.admin_comment().unwrap_or_default().split("; ");
    let parts: Vec<&str> = others
        .filter(|part| !part.is_empty() && !part.starts_with(idle::COMMENT_OPENING))
        .chain([note])
        .collect();
    let arguments =
        ["update", &format!("JobId={}", record.id()), &format!("AdminComment={}", parts.join("; "))];
    command::run("scontrol", &arguments, Deadline::after(STEP_TIME))
        .map(drop)
        .context("the reason cannot be recorded")
}

/// A task of an array is named as such, since its raw id may mean the whole array.
fn cancel(job: JobId) -> Result<()> {
    command::run("scancel", &[&job.to_string()], Deadline::after(STEP_TIME))
        .map(drop)
        .context("scancel failed")
}

/// Does `work` in a child that has become the job's user. It may use the standard input and output.
fn as_owner<T: Serialize + DeserializeOwned>(
    errand: &Errand,
    work: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    let output = io::stdin();
    let script = io::stdout();
    Forked::run(c"rightsize-warn", &[output.as_fd(), script.as_fd()], Deadline::after(STEP_TIME), || {
        errand.owner.become_irrevocably()?;
        self_limits::die_with_parent();
        work()
    })
}
