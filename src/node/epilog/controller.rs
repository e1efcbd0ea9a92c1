//! Asks the controller about the job, and leaves it alone for a while after it has been slow.

use std::time::Duration;

use super::Libslurm;
use super::backoff::Backoff;
use crate::model::{Measured, Reason};
use crate::slurm::controller::{self, JobRecord};
use crate::sys::clock::{Deadline, Started};

/// Without its answer a job gets no advice, so one slow answer is forgiven and the first rest is short.
pub const BACKOFF: Backoff =
    Backoff { file: "controller-was-slow", first_rest: Duration::from_secs(20), tolerated: 1 };
/// libslurm gives up by itself well before this.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

pub type Fields = Vec<(String, String)>;
pub type Answer = Measured<Fields>;

/// It is `None` inside while the controller is being left alone.
pub struct Query(Option<Started<Option<Result<Fields, String>>>>);

impl Query {
    /// An answer that takes longer than `patience` counts as slow.
    pub fn start(slurm: &'static dyn Libslurm, job: u32, patience: Duration) -> Self {
        let ask = move || {
            let call = Started::new(move || slurm.load_job(job));
            let timely = call.wait(Deadline::after(patience));
            if timely.is_some() {
                BACKOFF.note_timely();
                return timely;
            }
            BACKOFF.note_slow();
            call.wait(Deadline::after(LONGEST_WAIT))
        };
        Self((!BACKOFF.is_resting()).then(|| Started::new(ask)))
    }

    /// After [`Reason::ControllerSilent`], it can be waited for again.
    pub fn wait(&self, deadline: Deadline) -> Answer {
        let Some(started) = &self.0 else { return Measured::missing(Reason::ControllerResting) };
        match started.wait(deadline).flatten() {
            Some(answer) => {
                answer.map_err(|error| format!("the controller could not be asked ({error})")).into()
            }
            None => Measured::missing(Reason::ControllerSilent),
        }
    }
}

pub fn record(answer: &Answer, job: u32) -> Option<JobRecord<'_>> {
    controller::records(answer.value()?).find(|record| record.id().raw == job)
}
