//! Starts a rescue while the step goes on, as one does whose pool waits for ever for a worker that was killed. A step
//! that ends sees to that itself.
#![forbid(unsafe_code)]

use std::process::Stdio;

use crate::model::Failure;
use crate::model::messages::Origin;
use crate::node::log;
use crate::node::rescue::{ROLE, Rescue};
use crate::sys::child::Background;
use crate::sys::own_program;

const MAX_TRIES: u32 = 3;

#[derive(Default)]
pub struct Rescuer {
    helper: Option<Background>,
    tries: u32,
}

impl Rescuer {
    /// `has_kill` says whether a process has been killed for memory. It is asked only of a job whose memory was cut.
    pub fn update(&mut self, job: u32, origin: &Origin, has_kill: impl FnOnce() -> bool) {
        let Some((id, memory)) = origin.id.zip(origin.auto).filter(|(_, memory)| memory.is_cut()) else {
            return;
        };
        let log_loss =
            |cause: &str| log::failure(job, Failure::Rescue, &format!("it was not rescued: {cause}"));
        match Background::reap(&mut self.helper) {
            Some(Ok(())) => self.tries = MAX_TRIES,
            Some(Err(failure)) => log_loss(&failure.cause),
            None => {}
        }
        if self.helper.is_none() && self.tries < MAX_TRIES && has_kill() {
            self.tries += 1;
            let start = || {
                let rescue = serde_json::to_string(&Rescue { owner: origin.owner.clone(), job: id, memory })?;
                Background::start(own_program::in_role(ROLE).arg(rescue).stdin(Stdio::null()))
            };
            self.helper = start().inspect_err(|error| log_loss(&error.to_string())).ok();
        }
    }
}
