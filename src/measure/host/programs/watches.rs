//! Chooses the processes whose ends are watched for. Each watched end wakes the sampler and costs a look.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::exits::{self, Exits};
use super::process::{ENOUGH_TO_GROW, Process};
use crate::model::Seconds;

/// Watches are earned at this rate a second, and this many can be saved up.
const WATCHES_A_SECOND: f64 = 0.25;
const MAX_SAVED_WATCHES: f64 = 32.0;
const NEWBORN: Seconds = Seconds(0.9);
/// A job with fewer busy cores than this is at rest.
pub const AT_REST: f64 = 0.05;

pub struct Watches {
    exits: Arc<Exits>,
    saved: f64,
    counted_at: Seconds,
}

/// What the watches will tell the sampler before the next look, and what they will not.
#[derive(Clone, Copy, Default)]
pub struct Cover {
    /// No program runs whose end would have to be found by looking with each sample.
    pub is_enough: bool,
    /// A program that has only just begun is watched.
    pub has_newborn: bool,
    /// The job rests in a wait whose end is not watched for, so only its CPU time will show the next program.
    pub misses_end_of_rest: bool,
}

impl Watches {
    pub fn new(exits: Arc<Exits>) -> Self {
        Self { exits, saved: MAX_SAVED_WATCHES, counted_at: Seconds::ZERO }
    }

    pub fn place(&mut self, processes: &mut BTreeMap<u32, Process>, now: Seconds) -> Cover {
        let passed = now - std::mem::replace(&mut self.counted_at, now);
        self.saved = (self.saved + passed.0 * WATCHES_A_SECOND).min(MAX_SAVED_WATCHES);
        let is_newborn = |process: &Process| now - process.since < NEWBORN;
        let is_busy = |process: &Process| process.new_cpu_time >= ENOUGH_TO_GROW;
        let is_known_wait = |process: &Process| process.keeps_coming_back && process.has_only_waited();
        let cores: f64 =
            processes.values().filter(|process| !is_known_wait(process)).map(|process| process.cores).sum();

        let mut count = processes.values().filter(|process| process.watch.is_some()).count();
        let mut leading: Vec<(&u32, &mut Process)> = processes.iter_mut().rev().collect();
        leading.retain(|(_, process)| process.works() && !process.is_worker);
        for (id, process) in leading.iter_mut().filter(|(_, process)| process.watch.is_none()) {
            let is_more_of_the_same = process.keeps_coming_back && process.is_slight(now);
            // A newborn process may be one of a stream, and is watched only while watches are plentiful.
            let reserve = if is_newborn(process) { MAX_SAVED_WATCHES / 2.0 } else { 0.0 };
            // A crowd of idle processes must leave room for the busy ones.
            let room = if is_busy(process) { exits::MAX_WATCHED } else { exits::MAX_WATCHED / 2 };
            if !is_more_of_the_same && count < room && self.saved >= reserve + 1.0 {
                process.watch = self.exits.watch(**id);
                self.saved -= 1.0;
                count += 1;
            }
        }

        let (watched, unwatched): (Vec<&Process>, Vec<&Process>) =
            leading.iter().map(|(_, process)| &**process).partition(|process| process.watch.is_some());
        // The ranks of one program end together, so a few of them tell.
        let needs_no_watch = |process: &&Process| {
            let can_be_left = if process.keeps_coming_back {
                is_known_wait(process)
            } else {
                !is_busy(process) || is_newborn(process)
            };
            can_be_left || watched.iter().any(|other| other.name() == process.name())
        };
        Cover {
            is_enough: unwatched.iter().all(needs_no_watch),
            has_newborn: watched.iter().any(|process| is_newborn(process)),
            misses_end_of_rest: cores < AT_REST && unwatched.iter().any(|process| is_known_wait(process)),
        }
    }
}
