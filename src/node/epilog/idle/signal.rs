//! The signal with which a job has asked to be told that its end is near. The controller does not say which that is.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use anyhow::{Context, Result};

use super::{STEP_TIME, as_owner};
use crate::history::script::Script;
use crate::model::messages::ScriptCall;
use crate::model::{JobId, Seconds};
use crate::node::idle_errand::Errand;
use crate::slurm::controller::JobRecord;
use crate::slurm::directives::{Directives, signal_lead};
use crate::slurm::options::OptionName;
use crate::slurm::{command, sacct};
use crate::sys::clock::Deadline;
use crate::sys::socket;

#[derive(Debug, PartialEq)]
pub struct Signal {
    /// A name such as `USR1`, or a number.
    pub name: String,
    /// It goes to the script, and not to the job's steps.
    is_for_script: bool,
    pub lead: Seconds,
}

pub fn of_job(errand: &Errand, record: JobRecord<'_>) -> Option<Signal> {
    let elsewhere = || if record.is_batch() { in_script(errand) } else { in_accounting(errand, record) };
    Signal::parse(&errand.signal.clone().or_else(elsewhere)?)
}

/// A job that was submitted without the plugin has only this.
fn in_script(errand: &Errand) -> Option<String> {
    let read = || {
        let (_, files) = socket::peek_with_fds(io::stdout().as_fd(), ScriptCall::MAX_BYTES)?;
        let script = File::from(files.into_iter().next().ok_or(io::ErrorKind::NotFound)?);
        let components = Directives::of_script(&Script::read_text(&script)?);
        Ok(components.first().and_then(|options| options.value(OptionName::Signal)).map(str::to_owned))
    };
    as_owner(errand, read).ok()?
}

/// Only accounting has the command line of `srun` or `salloc`.
fn in_accounting(errand: &Errand, record: JobRecord<'_>) -> Option<String> {
    let ask = || sacct::figures_of(record.id().raw, false, Deadline::after(STEP_TIME)).ok();
    let runs = errand.may_ask_accounting.then(ask)??;
    let line = sacct::this_run(&runs, errand.job, errand.owner.uid, None)?.submission().command_line?;
    Directives::of_command_line(&line).value(OptionName::Signal).map(str::to_owned)
}

impl Signal {
    /// Reads a value such as `B:USR1@300`.
    fn parse(value: &str) -> Option<Self> {
        let (flags, rest) = value.split_once(':').unwrap_or(("", value));
        let name = rest.split('@').next()?;
        let is_plain =
            (1..=16).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        is_plain.then(|| Self {
            name: name.into(),
            is_for_script: flags.contains(['B', 'b']),
            lead: signal_lead(value),
        })
    }

    /// The signal is the user's word, so it is sent as the user.
    pub fn send(&self, errand: &Errand, job: JobId) -> Result<()> {
        let signal = format!("--signal={}", self.name);
        let job = job.to_string();
        let target = self.is_for_script.then_some("--batch");
        let arguments: Vec<&str> =
            [signal.as_str()].into_iter().chain(target).chain([job.as_str()]).collect();
        as_owner(errand, || command::run("scancel", &arguments, Deadline::after(STEP_TIME)))
            .map(drop)
            .context("its signal cannot be sent")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_slurms_forms_is_read_and_nothing_else() {
        let read =
            |value| Signal::parse(value).map(|signal| (signal.name, signal.is_for_script, signal.lead.0));
        assert_eq!(read("B:SIGUSR1@300"), Some(("SIGUSR1".into(), true, 300.0)));
        assert_eq!(read("R:10"), Some(("10".into(), false, 60.0)));
        assert_eq!(read("USR2@90"), Some(("USR2".into(), false, 90.0)));
        assert_eq!([read(""), read("B:"), read("USR1 --user=root")], [None, None, None]);
    }
}
