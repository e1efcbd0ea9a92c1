//! The summary at the end of a batch job's output.

use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::Result;

use super::{Context, Outcome, Results, Sink, Stage, Writer};
use crate::model::Failure;
use crate::node::output::{JobFiles, Placed};
use crate::render;
use crate::sys::clock::Deadline;

/// An overloaded node can have used up the deadline before the writing begins.
const LEAST_TIME: Duration = Duration::from_secs(2);

pub struct JobFile;

impl Sink for JobFile {
    fn loss(&self) -> &'static str {
        "no summary was written"
    }

    fn failure(&self) -> Failure {
        Failure::Summary
    }

    fn stage(&self) -> Stage {
        Stage::BeforeRelease
    }

    /// Once the node is released, a dependent job may be reading the file, so the writer gets little more time.
    fn writer(&self, context: &Context<'_>) -> Writer {
        let limit = context.schedule.end.max(Deadline::after(LEAST_TIME));
        Writer::User { hold: context.schedule.release, limit }
    }

    fn write(&self, context: &Context<'_>, &Results { parts, .. }: &Results<'_>) -> Result<Outcome> {
        let origin = context.local.origin.as_ref();
        let files = JobFiles::of(
            context.local.output.as_ref().map(AsFd::as_fd),
            origin.and_then(|origin| origin.output.as_ref()),
            context.ending.job,
            origin.and_then(|origin| origin.name.as_deref()).unwrap_or_default(),
        );
        let placed = files.append_summary(&render::summary(parts))?;
        Ok(if placed == Placed::Written { Outcome::Written } else { Outcome::Skipped })
    }
}
