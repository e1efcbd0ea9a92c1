//! The checks of Slurm's configuration, accounting, the store and the settings.

use std::path::Path;
use std::time::Duration;

use crate::history::site_store::SiteStore;
use crate::history::store::Store;
use crate::render::Check;
use crate::settings::{Destination, IdleAction, Settings};
use crate::slurm::sacct;
use crate::slurm::site::Site;
use crate::sys::clock::Deadline;
use crate::sys::fork::Forked;
use crate::sys::identity::Account;
use crate::words::list;

const LONGEST_WAIT: Duration = Duration::from_secs(5);
const SETTINGS_SHOWN: usize = 4;

pub fn epilogue(site: &Site) -> Check {
    if site.has("PrologFlags", "RunInJob") {
        Check::Note(
            "PrologFlags=RunInJob: Slurm runs no SPANK epilogue, so the extern step writes the summary."
                .into(),
        )
    } else {
        Check::Fine("slurmd runs it at each job's end".into())
    }
}

pub fn cgroups(site: &Site, is_node: bool) -> Check {
    let constrains = site.has("TaskPlugin", "cgroup") && site.has("ConstrainRAMSpace", "yes");
    if !constrains && !site.has("JobAcctGatherType", "cgroup") {
        return Check::Note("No cgroup counts memory, so peaks are lower bounds from the process tree. For exact ones, set JobAcctGatherType=jobacct_gather/cgroup in slurm.conf.".into());
    }
    let version = if Path::new("/sys/fs/cgroup/cgroup.controllers").exists() { "v2" } else { "v1" };
    Check::Fine(format!(
        "Slurm counts memory in them{}",
        if is_node { format!(", and this node has {version}") } else { String::new() }
    ))
}

pub fn accounting(site: Option<&Site>) -> Check {
    if site.is_some_and(|site| !site.has("AccountingStorageType", "slurmdbd")) {
        return Check::Note(
            "There is no slurmdbd. Summaries work; `rightsize` shows only stored records.".into(),
        );
    }
    let selection = [
        "--allocations".into(),
        "--starttime=now".into(),
        format!("--user={}", rustix::process::getuid().as_raw()),
    ];
    let lacks_gpus = |site: &Site| {
        site.nodes.iter().any(|node| node.gpus > 0) && !site.has("AccountingStorageTRES", "gres/gpu")
    };
    match sacct::query(&selection, LONGEST_WAIT, drop) {
        Err(error) => Check::broken(
            format!("It cannot be read: {}", sacct::reason(&error)),
            "Summaries come without step details until sacct works on this host.",
        ),
        Ok(_) if site.is_some_and(lacks_gpus) => Check::Note(
            "It does not track GPUs. For `rightsize cluster`, add gres/gpu to AccountingStorageTRES.".into(),
        ),
        Ok(_) => Check::Fine("slurmdbd answers".into()),
    }
}

pub fn store(settings: &Settings) -> Check {
    let Some(account) = Account::current() else {
        return Check::broken("Your user is unknown on this host", "Mend the name service.");
    };
    let Some(store) = Store::of(&account, &settings.store) else {
        return Check::Note(
            "store_dir is none, so srun and salloc print no summary, and `rightsize` has only accounting."
                .into(),
        );
    };
    let folder = store.directory().display().to_string();
    match Deadline::after(LONGEST_WAIT).run(move || store.check_writable()) {
        Some(Ok(())) => Check::Fine(format!("{} can write {folder}", account.name)),
        Some(Err(error)) => Check::broken(
            format!("{} cannot use {folder}: {error}", account.name),
            "Mend its owner and mode, or set store_dir.",
        ),
        None => Check::broken(format!("{folder} does not answer"), "Mend its file system, or set store_dir."),
    }
}

/// Returns `None` if the site has no store for its staff.
pub fn site_store(settings: &Settings) -> Option<Check> {
    let store = SiteStore::of(&settings.site_store, None)?;
    let folder = store.directory().display();
    let writer = &settings.site_store.user;
    if !rustix::process::geteuid().is_root() {
        return Some(Check::Note(format!("Only root can check that {writer} can write {folder}.")));
    }
    let check = || store.become_writer().and_then(|()| store.check_writable());
    Some(match Forked::run(c"rightsize-staff", &[], Deadline::after(LONGEST_WAIT), check) {
        Ok(()) => Check::Fine(format!("{writer} can write {folder}")),
        Err(error) => Check::broken(
            format!("{writer} cannot use {folder}: {error}"),
            "Give it to site_store_user and the staff's group, with mode 2750.",
        ),
    })
}

/// A misspelt name is a valid setting, which leaves the partition that was meant unmeasured, or not exempt.
pub fn unknown_partitions(settings: &Settings, site: &Site) -> Vec<String> {
    let lists =
        [("partitions", &settings.partitions), ("idle_exempt_partitions", &settings.idle.exempt_partitions)];
    let named = lists.into_iter().flat_map(|(key, names)| names.iter().map(move |name| (key, name)));
    let unknown = named.filter(|(_, name)| !site.partitions.contains(name));
    unknown.map(|(key, name)| format!("{key}: this cluster has no partition {name}")).collect()
}

/// With a domain, a leader need not be a user of this cluster.
pub fn unknown_users(settings: &Settings) -> Vec<String> {
    let digest = &settings.digest;
    let leaders =
        digest.leaders.values().flatten().filter(|name| digest.domain.is_none() && !name.contains('@'));
    let exempt = settings.idle.exempt_users.iter().map(|name| ("idle_exempt_users", name));
    let unknown =
        exempt.chain(leaders.map(|name| ("digest.leaders", name))).filter(|(_, name)| !Account::exists(name));
    unknown.map(|(key, name)| format!("{key}: this host has no user {name}")).collect()
}

pub fn settings(settings: &Settings, mut problems: Vec<String>) -> Vec<Check> {
    let more = problems.split_off(problems.len().min(SETTINGS_SHOWN)).len();
    let mut checks: Vec<_> =
        problems.into_iter().map(|problem| Check::broken(problem, "Correct it.")).collect();
    checks.extend((more > 0).then(|| Check::Note(format!("And {more} more like these."))));
    let rules_off: Vec<&str> = settings.policy.off.iter().map(|rule| rule.name()).collect();
    let notes_beyond_ascii: Vec<&str> = settings
        .policy
        .notes
        .iter()
        .filter(|(_, note)| !note.is_ascii())
        .map(|(rule, _)| rule.name())
        .collect();
    let notes = [
        (!notes_beyond_ascii.is_empty()).then(|| {
            format!(
                "The note of {} has letters beyond ASCII. A job's output file shows each of them as \"?\".",
                list(&notes_beyond_ascii)
            )
        }),
        (!settings.enabled).then(|| "Rightsize is off, so nothing is measured.".into()),
        (settings.enabled && !rules_off.is_empty()).then(|| {
            format!(
                "Only these rules are off: {}. To turn everything off, `enabled = false` must stand above the first table.",
                list(&rules_off)
            )
        }),
        (settings.output == Destination::Off).then(|| "output = off: jobs are measured in silence.".into()),
        (!settings.accounting).then(|| "accounting = false: a job's end never asks slurmdbd.".into()),
        match settings.idle.action {
            IdleAction::Warn => None,
            IdleAction::DryRun => Some(format!("Jobs whose GPUs are idle for {} are logged, in a dry run.", settings.idle.limit)),
            IdleAction::Cancel => Some(format!("Jobs whose GPUs are idle for {} are cancelled.", settings.idle.limit)),
        },
        (!settings.partitions.is_empty())
            .then(|| format!("Only jobs in {} are measured.", list(&settings.partitions))),
        settings.prometheus_dir.as_ref().filter(|folder| !folder.is_dir()).map(|folder| {
            format!("prometheus_dir, {}, is not on this host. Each compute node needs it.", folder.display())
        }),
    ];
    checks.extend(notes.into_iter().flatten().map(Check::Note));
    if checks.is_empty() { vec![Check::Fine("All are valid".into())] } else { checks }
}
