//! Reads the workload's other runs from the user's store, and afterwards sees to what depends on that store. All of it
//! runs as the job's user.

use std::io;
use std::time::Duration;

use anyhow::{Context as _, Result};

use super::Context;
use super::store::users_store;
use crate::advice::{self, Advice, Assessment, Member};
use crate::history::recall;
use crate::model::{Reason, Run};
use crate::node::epilog::resize;
use crate::sys::clock::Deadline;

/// Reading gets this share of the deadline, and no less than this even when the deadline is close.
const SHARE_OF_DEADLINE: f64 = 0.1;
const LEAST_TIME: Duration = Duration::from_millis(100);
/// With more records than this beyond the index, reading them would not be over in time.
const MAX_UNINDEXED_BYTES: u64 = 8 << 20;

pub struct Recalled {
    /// There is a list for each of the job's components.
    others: Result<Vec<Vec<Member<Run>>>, Reason>,
    is_index_due: bool,
}

impl Recalled {
    pub fn nothing() -> Self {
        Self { others: Ok(Vec::new()), is_index_due: false }
    }

    pub fn of(jobs: &[Run], context: &Context<'_>) -> Self {
        let unread = |reason: Reason, is_index_due| Self { others: Err(reason), is_index_due };
        if context.settings.store.directory.is_none() {
            return Self::nothing();
        }
        let store = match users_store(context) {
            Ok((store, _)) => store,
            Err(error) => return unread(error.to_string().into(), false),
        };
        let share = Deadline::after(context.schedule.length.mul_f64(SHARE_OF_DEADLINE));
        let deadline =
            if context.schedule.end.has_passed() { share } else { share.min(context.schedule.script) };
        let jobs = jobs.to_vec();
        let policy = context.settings.policy.clone();
        let read = deadline.max(Deadline::after(LEAST_TIME)).run(move || {
            let others_of_each =
                |index: &_| jobs.iter().map(|job| recall::others_like(job, index, &policy)).collect();
            store
                .with_index(MAX_UNINDEXED_BYTES, others_of_each)
                .map(|(index, others)| (others, index.is_due()))
        });
        match read {
            Some(Ok((others, is_index_due))) => Self { others: Ok(others), is_index_due },
            Some(Err(error)) => unread(error.to_string().into(), error.kind() == io::ErrorKind::WouldBlock),
            None => unread("the store did not answer in time".to_owned().into(), true),
        }
    }

    pub fn assess(&self, jobs: Vec<Run>, context: &Context<'_>) -> Vec<Assessment> {
        let assess = |(component, job): (usize, Run)| {
            let others =
                self.others.as_ref().ok().and_then(|all| all.get(component)).map_or(&[][..], Vec::as_slice);
            let advice = advice::advise_with(others, &job, context.inventory, &context.settings.policy);
            Assessment {
                advice: Advice { unread_history: self.others.as_ref().err().cloned(), ..advice },
                job,
            }
        };
        jobs.into_iter().enumerate().map(assess).collect()
    }

    /// Call it once the run has been stored, and nothing waits any more.
    pub fn tidy(&self, parts: &[Assessment], context: &Context<'_>) -> Result<()> {
        let Ok((store, _)) = users_store(context) else { return Ok(()) };
        if self.is_index_due {
            store.renew_index().context("the store's index was not renewed")?;
        }
        let Some(part) = parts.first().filter(|_| context.settings.auto) else { return Ok(()) };
        resize::waiting_siblings(&part.job, &store, context.inventory, &context.settings.policy)
            .context("the array's waiting tasks were not resized")
    }
}
