//! The summary of a job that has no output file, for its `srun` or `salloc` to print.

use anyhow::{Context as _, Result};

use super::{Context, Outcome, Results, Sink, Stage, Writer, store};
use crate::advice::Assessment;
use crate::model::{Failure, Record, RecordPart, Run};
use crate::render;

pub struct Client;

impl Sink for Client {
    fn loss(&self) -> &'static str {
        "no summary was left for srun or salloc"
    }

    fn failure(&self) -> Failure {
        Failure::Summary
    }

    fn stage(&self) -> Stage {
        Stage::BeforeRelease
    }

    fn writer(&self, context: &Context<'_>) -> Writer {
        store::writer_in_home(context)
    }

    fn write(&self, context: &Context<'_>, &Results { parts, .. }: &Results<'_>) -> Result<Outcome> {
        let (store, _) = store::users_store(context)?;
        // The client needs only the text, and the runs' ids and times.
        let outline = |Assessment { job, .. }: &Assessment| {
            let mut run =
                Run { id: job.id, started_at: job.started_at, elapsed: job.elapsed, ..Run::blank() };
            run.submission.cluster.clone_from(&job.submission.cluster);
            RecordPart { run, receipt: None }
        };
        let record = Record {
            summary: Some(render::summary(parts)),
            ..Record::new(parts.iter().map(outline).collect())
        };
        store.post(&record).with_context(|| store.directory().display().to_string())?;
        Ok(Outcome::Written)
    }
}
