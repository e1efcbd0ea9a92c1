//! A job's metrics for Prometheus, where the site has set `prometheus_dir`.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::messages::SamplerSetup;
use crate::model::{Failure, LiveNode, Measured, Seconds};
use crate::node::{health, log, textfile};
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
    /// The node's counters, as this process last wrote them.
    counters: String,
    /// The most busy time that has been written for each GPU, by its index and UUID.
    busy_so_far: BTreeMap<(u32, String), Seconds>,
}

impl Metrics {
    pub fn write(&mut self, setup: &SamplerSetup, uid: u32, live: &LiveNode) {
        let Some(directory) = &setup.prometheus_dir else { return };
        let live = &with_rising_busy_time(live.clone(), &mut self.busy_so_far);
        let user = self.user.get_or_insert_with(|| {
            let account = Deadline::after(LOOK_UP_TIME).run(move || Account::of(uid)).flatten();
            account.map_or_else(|| uid.to_string(), |account| account.name)
        });
        let text = render::metrics(setup.job, user, &setup.node, live, clock::now());
        let outcome = textfile::replace(directory, setup.job, &text);
        if let (Err(error), false) = (&outcome, self.has_failed) {
            log::failure(
                setup.job,
                Failure::Metrics,
                &format!("prometheus_dir: {}: {}", directory.display(), error.kind()),
            );
        }
        self.has_failed = outcome.is_err();
        self.renew_counters(setup);
    }

    /// The epilogue does this too, but a failure may be that none runs.
    pub fn renew_counters(&mut self, setup: &SamplerSetup) {
        if let Some(directory) = &setup.prometheus_dir
            && let Ok(counters) = health::metrics(&setup.node)
            && counters != self.counters
            && textfile::renew_counters(directory, &setup.node).is_ok()
        {
            self.counters = counters;
        }
    }
}

/// The driver's history can correct the last few seconds' load downwards. Prometheus would take a counter that
/// falls for one that began again, so the busy time waits at its highest until the true figure passes it.
fn with_rising_busy_time(mut live: LiveNode, highest: &mut BTreeMap<(u32, String), Seconds>) -> LiveNode {
    if let Measured::Value(gpus) = &mut live.usage.gpus {
        for gpu in gpus {
            let Some(busy) = gpu.busy() else { continue };
            let highest = highest.entry((gpu.identity.index, gpu.identity.uuid.clone())).or_default();
            *highest = highest.max(gpu.sampled * busy);
            gpu.utilization = Measured::Value(1.0);
            gpu.sampled = *highest;
        }
    }
    live
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Moment;
    use crate::model::fixtures::Spec;

    #[test]
    fn a_corrected_load_never_takes_the_counter_back() {
        let mut highest = BTreeMap::new();
        let busy_seconds = [0.5, 0.25, 0.75].map(|load| {
            let live = LiveNode {
                usage: Spec::with_gpus(1, &[load]).node_usage(),
                cpus: None,
                now: Moment::default(),
            };
            let live = with_rising_busy_time(live, &mut highest);
            let gpu = &live.usage.gpus.value().unwrap()[0];
            gpu.busy().unwrap() * gpu.sampled.0
        });
        assert_eq!(busy_seconds.map(|seconds| seconds as u32), [1800, 1800, 2700]);
    }
}
