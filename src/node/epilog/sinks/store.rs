//! The record in the user's store.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::{Context, Outcome, Results, Sink, Stage, Writer};
use crate::advice::Assessment;
use crate::history::store::Store;
use crate::model::{Failure, Record, RecordPart};
use crate::render;
use crate::sys::clock::Deadline;
use crate::sys::identity::Account;

/// A node may be rebooted or powered down as soon as it is free, but a home that hangs must not cost every job much.
const HOLD_TIME: Duration = Duration::from_millis(500);
const WRITE_TIME: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct UserStore {
    /// It is set if the record made it time to look at the store's size and age.
    to_prune: OnceCell<Store>,
}

impl Sink for UserStore {
    fn loss(&self) -> &'static str {
        "no record was stored"
    }

    fn failure(&self) -> Failure {
        Failure::Record
    }

    fn stage(&self) -> Stage {
        Stage::WhenComplete
    }

    fn writer(&self, context: &Context<'_>) -> Writer {
        writer_in_home(context)
    }

    fn write(&self, context: &Context<'_>, &Results { parts, .. }: &Results<'_>) -> Result<Outcome> {
        let (store, user) = users_store(context)?;
        let part = |Assessment { job, advice }: &Assessment| {
            let mut run = job.clone();
            run.submission.user = Some(user.clone());
            RecordPart { run, receipt: Some(advice.receipt()) }
        };
        // An earlier release's `srun` looks for its summary here.
        let summary = (!context.local.has_batch_step()).then(|| render::summary(parts));
        let record = Record { summary, ..Record::new(parts.iter().map(part).collect()) };
        let added = store
            .add(&record, &context.ending.node)
            .with_context(|| store.directory().display().to_string())?;
        if added.is_pruning_due {
            let _ = self.to_prune.set(store);
        }
        Ok(Outcome::Written)
    }

    fn tidy(&self) -> Result<()> {
        let Some(store) = self.to_prune.get() else { return Ok(()) };
        store
            .prune()
            .with_context(|| format!("the store was not pruned: {}", store.directory().display()))?;
        store.renew_index().context("the store's index was not renewed")
    }
}

pub fn writer_in_home(context: &Context<'_>) -> Writer {
    let hold = Deadline::after(HOLD_TIME).min(context.schedule.release);
    Writer::User { hold, limit: Deadline::after(WRITE_TIME) }
}

/// Returns the store of the job's user, and that user's name.
pub fn users_store(context: &Context<'_>) -> Result<(Store, String)> {
    let account =
        account(context).context("the node does not know the job's user, and no step named a home")?;
    let store = Store::of(&account, &context.settings.store).context("the site stores nothing")?;
    Ok((store, account.name))
}

/// The step's word will do for a path that is opened only as the user.
fn account(context: &Context<'_>) -> Option<Account> {
    Account::of(context.ending.uid).or_else(|| {
        let origin = context.local.origin.as_ref()?;
        let name = context.ending.user.clone().or_else(|| origin.user_name.clone())?;
        Some(Account { name, home: origin.home.clone().filter(|home| home.starts_with('/'))?.into() })
    })
}
