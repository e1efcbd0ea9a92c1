//! `admin_comment`: each run's figures in slurmdbd, which only root may write.

use std::thread;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};

use super::{Context, Outcome, Results, Sink, Stage, Writer};
use crate::advice::Assessment;
use crate::format::jobstats;
use crate::model::Failure;
use crate::node::epilog::{Libslurm, accounting};
use crate::sys::clock::Deadline;

const LONGEST_WAIT: Duration = Duration::from_secs(40);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// After slurmdbd has been slow, it gets fewer tries, and not at the moment that the job ends.
const FIRST_PAUSE_WHILE_RESTING: Duration = Duration::from_secs(4);

/// A comment, and what picks exactly one row of accounting for it.
#[derive(Clone)]
pub struct Comment {
    pub cluster: String,
    /// The job's raw id, or with a task or an offset the id that `sbatch` printed.
    pub job: u32,
    pub array_task: Option<u32>,
    pub het_offset: Option<u32>,
    /// A second in which this run, and no other with its id, was running.
    pub during: i64,
    pub text: String,
}

pub struct AdminComment;

impl Sink for AdminComment {
    fn loss(&self) -> &'static str {
        "no AdminComment was written"
    }

    fn failure(&self) -> Failure {
        Failure::AdminComment
    }

    fn stage(&self) -> Stage {
        Stage::WhenComplete
    }

    fn writer(&self, _: &Context<'_>) -> Writer {
        Writer::Root
    }

    fn write(&self, context: &Context<'_>, &Results { parts, .. }: &Results<'_>) -> Result<Outcome> {
        let deadline = Deadline::after(LONGEST_WAIT);
        for part in parts {
            if let Some(comment) = comment_for(part)? {
                publish(context.slurm, &comment, deadline)?;
            }
        }
        Ok(Outcome::Written)
    }
}

fn comment_for(Assessment { job, advice }: &Assessment) -> Result<Option<Comment>> {
    let rules: Vec<_> = advice.findings.iter().map(|finding| finding.rule.name()).collect();
    let Some(text) = jobstats::export(job, &rules)? else { return Ok(None) };
    // Without the controller's record it is not known whether the id is an array's.
    if let Some(reason) = job.request.reason() {
        bail!("{reason}");
    }
    let by_index = job.id.array.filter(|_| !accounting::is_cheap_to_find(job.id));
    Ok(Some(Comment {
        cluster: job.submission.cluster.clone().context("the cluster's name is unknown")?,
        job: job.id.het.map_or(job.id.raw, |(leader, _)| leader),
        array_task: by_index.map(|(_, task)| task),
        het_offset: job.id.het.map(|(_, offset)| offset),
        during: (job.started_at.0 + job.elapsed.0 / 2.0) as i64,
        text,
    }))
}

/// It waits for the run's end to reach slurmdbd, since another's comment would come with that.
fn publish(slurm: &'static dyn Libslurm, comment: &Comment, deadline: Deadline) -> Result<()> {
    let mut pause = FIRST_PAUSE;
    if accounting::BACKOFF.is_resting() {
        pause = FIRST_PAUSE_WHILE_RESTING.mul_f64(1.0 + fastrand::f64());
        thread::sleep(pause);
    }
    loop {
        let comment = comment.clone();
        match deadline.run(move || slurm.comment(&comment)) {
            Some(Ok(())) => return Ok(()),
            Some(Err(_)) if deadline.left() > pause => thread::sleep(pause),
            Some(Err(problem)) => bail!(problem),
            None => {
                accounting::BACKOFF.note_slow();
                bail!("slurmdbd did not answer in time");
            }
        }
        pause *= 2;
    }
}
