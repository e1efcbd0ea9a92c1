//! `site_store` and `syslog`: the staff's copy of each run.
//!
//! Only the user's own process knows the script and the history, and so the advice that was given. It leaves the copy
//! in memory for root. Should it fail to, root makes one from the figures alone, so no user can hide a job.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::FileExt;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::{Context, Outcome, Results, Sink, Stage, Writer};
use crate::format::to_json;
use crate::history::site_store::{SiteStore, StaffCopy, without_names};
use crate::model::Failure;
use crate::node::{health, log};
use crate::sys::clock::Deadline;
use crate::sys::fork::Forked;
use crate::sys::identity::Account;
use crate::sys::{files, self_limits};

const DRAFT_TIME: Duration = Duration::from_secs(10);
const WRITE_TIME: Duration = Duration::from_secs(15);
const PRUNE_TIME: Duration = Duration::from_secs(90);
const LOOK_UP_TIME: Duration = Duration::from_secs(2);

/// Returns the sinks that the settings ask for.
pub fn sinks(context: &Context<'_>) -> Vec<Box<dyn Sink>> {
    let settings = context.settings;
    let store = SiteStore::of(&settings.site_store, context.ending.cluster.clone());
    if store.is_none() && !settings.syslog {
        return Vec::new();
    }
    let draft = Rc::new(Draft(files::in_memory(&[]).ok()));
    let mut sinks: Vec<Box<dyn Sink>> = vec![Box::new(Drafter(Rc::clone(&draft)))];
    if settings.syslog {
        sinks.push(Box::new(Syslog(Rc::clone(&draft))));
    }
    sinks.extend(store.map(|store| Box::new(ToSiteStore { store, draft }) as Box<dyn Sink>));
    sinks
}

/// A file in memory, which the user's process and root share.
struct Draft(Option<File>);

impl Draft {
    fn save(&self, copy: &StaffCopy) -> io::Result<()> {
        let file = self.0.as_ref().ok_or(io::ErrorKind::OutOfMemory)?;
        file.set_len(0)?;
        file.write_all_at(&to_json(copy), 0)
    }

    fn saved(&self) -> Option<StaffCopy> {
        let mut file = self.0.as_ref()?;
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).ok()?;
        serde_json::from_slice(&bytes).ok()
    }

    fn saved_or_made(&self, context: &Context<'_>, results: &Results<'_>) -> StaffCopy {
        self.saved().unwrap_or_else(|| copy_of(context, results, false))
    }
}

/// `was_given` says that the advice in the results is what the user got.
fn copy_of(context: &Context<'_>, Results { parts, history }: &Results<'_>, was_given: bool) -> StaffCopy {
    let unnamed = || parts.iter().map(|part| without_names(part.job.clone())).collect();
    let reworded = was_given.then(|| history.assess(unnamed(), context));
    // A step's word for the user's name will not do here.
    let uid = context.ending.uid;
    let looked_up = || Some(Deadline::after(LOOK_UP_TIME).run(move || Account::of(uid))??.name);
    let user = context.ending.user.clone().or_else(looked_up).unwrap_or_else(|| uid.to_string());
    StaffCopy::of(parts, reworded.as_deref(), &user, context.inventory, &context.settings.policy)
}

struct Drafter(Rc<Draft>);

impl Sink for Drafter {
    fn loss(&self) -> &'static str {
        "the staff's copy lacks the advice that was given"
    }

    fn failure(&self) -> Failure {
        Failure::SiteStore
    }

    fn stage(&self) -> Stage {
        Stage::WhenComplete
    }

    fn writer(&self, context: &Context<'_>) -> Writer {
        Writer::User { hold: context.schedule.release, limit: Deadline::after(DRAFT_TIME) }
    }

    fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.0.0.as_ref().map(AsFd::as_fd)
    }

    fn write(&self, context: &Context<'_>, results: &Results<'_>) -> Result<Outcome> {
        self.0.save(&copy_of(context, results, true))?;
        Ok(Outcome::Written)
    }
}

struct Syslog(Rc<Draft>);

impl Sink for Syslog {
    fn loss(&self) -> &'static str {
        "the run's line was not sent to syslog"
    }

    fn failure(&self) -> Failure {
        Failure::Syslog
    }

    fn stage(&self) -> Stage {
        Stage::WhenComplete
    }

    fn writer(&self, _: &Context<'_>) -> Writer {
        Writer::Root
    }

    fn write(&self, context: &Context<'_>, results: &Results<'_>) -> Result<Outcome> {
        self.0.saved_or_made(context, results).rows.iter().try_for_each(|row| log::run_to_syslog(row))?;
        Ok(Outcome::Written)
    }
}

struct ToSiteStore {
    store: SiteStore,
    draft: Rc<Draft>,
}

impl ToSiteStore {
    /// Does `work` in a child that has become the store's writer, and that is killed if it takes too long.
    fn as_writer(&self, time: Duration, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        Forked::run(c"rightsize-staff", &[], Deadline::after(time), || {
            self.store.become_writer()?;
            self_limits::die_with_parent();
            work()
        })
    }
}

impl Sink for ToSiteStore {
    fn loss(&self) -> &'static str {
        "no copy went to the site's store"
    }

    fn failure(&self) -> Failure {
        Failure::SiteStore
    }

    fn stage(&self) -> Stage {
        Stage::WhenComplete
    }

    fn writer(&self, _: &Context<'_>) -> Writer {
        Writer::Root
    }

    fn write(&self, context: &Context<'_>, results: &Results<'_>) -> Result<Outcome> {
        let copy = self.draft.saved_or_made(context, results);
        let added = self.as_writer(WRITE_TIME, || self.store.add(&copy, &context.ending.node));
        let folder = self.store.directory().display();
        // A store that is full needs pruning most, but one that hangs would only hang again.
        if !added.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::TimedOut)
            && let Err(error) = self.as_writer(PRUNE_TIME, || self.store.prune_if_due())
            && added.is_ok()
        {
            health::report(
                Failure::Upkeep,
                format_args!("the site's store was not pruned: {folder}: {error}"),
            );
        }
        added.with_context(|| folder.to_string())?;
        Ok(Outcome::Written)
    }
}
