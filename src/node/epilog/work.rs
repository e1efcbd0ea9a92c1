//! The epilogue's work, in order. It is root until the figures are merged, and the job's user from then on.

use std::fs::File;
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};

use super::ending_job::EndingJob;
use super::exchange::{self, Component, Exchange, Query, record};
use super::local::Local;
use super::merge::Sources;
use super::schedule::Schedule;
use super::{Libslurm, accounting, publish, script};
use crate::advice::Assessment;
use crate::history::store::Store;
use crate::model::{Identity, Inventory, JobId, JobState, NodeReport, Reason, Record, RecordPart, Run};
use crate::node::{JobDirectory, node_file, output, textfile};
use crate::settings::Settings;
use crate::slurm::controller::JobRecord;
use crate::slurm::inventory;
use crate::slurm::inventory::Scope;
use crate::sys::clock::Deadline;
use crate::sys::identity::Account;
use crate::sys::self_limits::{self, KillTimer};
use crate::{advice, render};

/// The process outlives the deadline by this much, so that the hook sees it miss and says so.
const OVERRUN: Duration = Duration::from_millis(200);
/// For storing, after the node has been released.
const STORE_TIME: Duration = Duration::from_secs(10);

pub fn run(slurm: &'static dyn Libslurm, plugstack: &[String]) -> Result<()> {
    self_limits::drop_inherited_limits();
    let (settings, problems) = Settings::load(plugstack);
    let kill_timer = KillTimer::start(settings.deadline + OVERRUN)?;
    let schedule = Schedule::within(settings.deadline);
    for problem in problems {
        eprintln!("{problem}");
    }
    let ending = EndingJob::from_environment()?;
    let directory = JobDirectory::of(ending.job);
    let has_steps = directory.exists();
    let is_covered = settings.covers(ending.partition.as_deref());
    if !has_steps && !is_covered {
        return Ok(());
    }
    directory.create()?;
    let Some(lock) = directory.lock_as_epilogue() else { return Ok(()) };
    let saved = directory.origin();
    // Most jobs' lead knows that it is, and can ask the controller while the sampler hands over.
    let is_first = ending.nodes.as_ref().is_some_and(|nodes| nodes.first() == Some(&ending.node));
    let is_lead = is_covered && is_first && saved.as_ref().is_some_and(|origin| origin.batch);
    let query = is_lead.then(|| exchange::query(slurm, ending.job));
    let mut local = if has_steps {
        Local::collect(&directory, saved, schedule.sampler)
    } else {
        Local::without_sampler(NodeReport::NoStep, None)
    };
    let merged = if is_covered {
        merge_on_lead(slurm, &ending, &settings, schedule, &mut local, query)
    } else {
        Ok(None)
    };

    // The site's own Epilog may reset the GPUs, which an open NVML would block.
    if let Some(sampler) = local.sampler.take() {
        let _ = schedule.clean_up.read_to_end(sampler, 1024, &mut Vec::new());
    }
    directory.kill_sampler();
    directory.remove();
    drop(lock);
    if let Some(metrics) = &settings.prometheus_dir
        && let Err(error) = textfile::sweep(metrics)
    {
        eprintln!("prometheus_dir: {}: {error}", metrics.display());
    }
    let Some((mut jobs, mut inventory)) = merged? else { return Ok(()) };
    add_associations(&mut jobs, ending.uid, &mut inventory, &settings, schedule.clean_up);
    if settings.admin_comment && !accounting::is_resting() {
        let parts: Vec<_> =
            jobs.iter().map(|job| Assessment::of(job.clone(), &inventory, &settings.policy)).collect();
        if let Err(error) = publish::start(&parts) {
            eprintln!("no AdminComment was written: {error:#}");
        }
    }

    let owner =
        local.origin.as_ref().map(|origin| origin.owner.clone()).filter(|owner| owner.uid == ending.uid);
    owner
        .unwrap_or_else(|| Identity::look_up(ending.uid, ending.gid))
        .become_irrevocably()
        .context("cannot become the job's user")?;
    if let Some(waiting) = &local.script {
        script::attach(waiting, &mut jobs, schedule.script);
    }
    let assess = |mut job: Run| {
        job.check_coverage();
        Assessment::of(job, &inventory, &settings.policy)
    };
    let parts: Vec<_> = jobs.into_iter().map(assess).collect();
    let summary = render::summary(&parts);
    let mark = local.origin.as_ref().and_then(|origin| origin.output.as_ref());
    let appended = output::output_file(local.output.as_ref(), mark)
        .and_then(|file| file.map_or(Ok(()), |file| output::append(&file, &summary)));
    if let Err(error) = appended {
        eprintln!("no summary was written: {error:#}");
    }

    kill_timer.set(STORE_TIME);
    release_node()?;
    store(parts, (!local.has_batch_step()).then_some(summary), &ending, &settings)
}

/// An association can only bound a raise, so the controller is asked only for a job that may get one.
fn add_associations(
    jobs: &mut [Run],
    uid: u32,
    inventory: &mut Inventory,
    settings: &Settings,
    deadline: Deadline,
) {
    if inventory.qos.is_none()
        || inventory.associations.is_some()
        || !jobs.iter().any(|job| advice::waits_for_limits(job, inventory, &settings.policy))
    {
        return;
    }
    let Some(account) = deadline.run(move || Account::of(uid)).flatten() else { return };
    inventory.associations = inventory::associations(&account.name, deadline);
    for job in jobs {
        job.submission.user = Some(account.name.clone());
    }
}

fn store(
    parts: Vec<Assessment>,
    summary: Option<String>,
    ending: &EndingJob,
    settings: &Settings,
) -> Result<()> {
    let account = Account::of(ending.uid).context("the job's user is unknown")?;
    let Some(store) = Store::of(&account, &settings.store) else { return Ok(()) };
    let part = |Assessment { mut job, advice }| {
        job.submission.user = Some(account.name.clone());
        RecordPart { run: job, receipt: Some(advice.receipt()) }
    };
    let record = Record { summary, ..Record::new(parts.into_iter().map(part).collect()) };
    Ok(store.add(&record, &ending.node)?)
}

fn release_node() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(File::options().write(true).open("/dev/null")?)?)
}

/// Returns the merged job on the lead node, and `None` on every other.
fn merge_on_lead(
    slurm: &'static dyn Libslurm,
    ending: &EndingJob,
    settings: &Settings,
    schedule: Schedule,
    local: &mut Local,
    query: Option<Query>,
) -> Result<Option<(Vec<Run>, Inventory)>> {
    let has_no_steps = local.report == NodeReport::NoStep;
    let is_eventful = is_eventful(&local.report, settings);
    let is_whole = matches!(&local.report, NodeReport::Sampled(usage) if usage.is_whole());
    let script = local.origin.as_ref().filter(|origin| origin.batch);
    // The slower columns only compare tasks, and stand in for what the sampler missed.
    let with_tres = !(is_whole && script.is_some_and(|origin| origin.one_task));
    let ask_accounting = |id| thread::spawn(move || accounting::query(id, with_tres, schedule.gather));
    let asked = script
        .filter(|origin| is_eventful && !origin.in_array)
        .map(|_| ask_accounting(JobId::plain(ending.job)));
    let mut exchange = Exchange::new(slurm, ending, schedule, local);
    let Some(controller) = exchange.find_role(local, query)? else { return Ok(None) };
    let own = record(&controller, ending.job);
    let partition = own.and_then(|record| record.submission().partition);
    // A batch job that left no trace here began before the plugin was on, or has had its epilogue.
    if (has_no_steps && own.is_none_or(JobRecord::is_batch)) || !settings.covers(partition.as_deref()) {
        return Ok(None);
    }

    let is_long =
        own.and_then(JobRecord::run_time).is_some_and(|(_, elapsed)| elapsed >= settings.policy.min_runtime);
    let hit_a_limit =
        matches!(own.and_then(JobRecord::state), Some(JobState::Timeout | JobState::OutOfMemory));
    let wants_more = is_eventful || is_long || hit_a_limit;
    let (components, accounting, inventory) = thread::scope(|scope| {
        let id = own.map_or(JobId::plain(ending.job), JobRecord::id);
        let accounting = asked.or_else(|| wants_more.then(|| ask_accounting(id)));
        let inventory = (wants_more && own.is_some()).then(|| {
            scope.spawn(|| {
                inventory::cached(
                    node_file("inventory").ok().as_deref(),
                    Scope {
                        partition: partition.as_deref(),
                        user: None,
                        may_ask_slurmdbd: !accounting::is_resting(),
                    },
                    schedule.gather,
                )
            })
        });
        (
            exchange.gather(&controller),
            accounting.and_then(|thread| thread.join().ok()),
            inventory.and_then(|thread| thread.join().ok()),
        )
    });

    let met_other_release = exchange.reports.met_other_release;
    if met_other_release {
        eprintln!("another node's figures cannot be read, since it runs another release");
    }
    let sources = Sources {
        silence: if met_other_release { Reason::OtherRelease } else { Reason::NoReport },
        ending,
        origin: local.origin.as_ref(),
        controller: &controller,
        accounting: accounting.as_ref(),
    };
    let merge = |component: Component| {
        let reports = exchange.reports.jobs.remove(&component.job).unwrap_or_default();
        sources.merge(component, reports)
    };
    Ok(Some((components.into_iter().map(merge).collect(), inventory.unwrap_or_default())))
}

/// Whether this node's own report shows that accounting and the inventory are worth the wait.
fn is_eventful(report: &NodeReport, settings: &Settings) -> bool {
    let NodeReport::Sampled(usage) = report else { return false };
    usage.watched >= settings.policy.min_runtime
        || usage.memory.value().is_some_and(|memory| memory.oom_kills > 0)
}
