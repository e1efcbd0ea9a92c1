//! A job's metrics for Prometheus, where the site has set `prometheus_dir`.
#![forbid(unsafe_code)]

use std::time::Duration;

use crate::model::LiveNode;
use crate::model::messages::SamplerSetup;
use crate::node::{log, textfile};
use crate::render;
use crate::sys::clock::{self, Deadline};
use crate::sys::identity::Account;

/// A name service that takes longer leaves the user's number as the label.
const LOOK_UP_TIME: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Metrics {
    user: Option<String>,
    /// A failure that goes on is logged once.
    has_failed: bool,
}

impl Metrics {
    pub fn write(&mut self, setup: &SamplerSetup, uid: u32, live: &LiveNode) {
        let Some(directory) = &setup.prometheus_dir else { return };
        let user = self.user.get_or_insert_with(|| {
            let account = Deadline::after(LOOK_UP_TIME).run(move || Account::of(uid)).flatten();
            account.map_or_else(|| uid.to_string(), |account| account.name)
        });
        let text = render::metrics(setup.job, user, &setup.node, live, clock::now());
        let outcome = textfile::replace(directory, setup.job, &text);
        if let (Err(error), false) = (&outcome, self.has_failed) {
            log::failure(setup.job, &format!("prometheus_dir: {}: {}", directory.display(), error.kind()));
        }
        self.has_failed = outcome.is_err();
    }
}
