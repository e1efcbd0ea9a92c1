//! The course from a warning to a cancellation. It only decides: what it is told and what it orders are plain data.

use crate::model::Seconds;
use crate::node::idle_errand::{Answer, Idleness, Task};
use crate::settings::{IdleAction, IdleSettings};

/// However late a warning comes, the job has this share of the usual notice after it.
const LEAST_NOTICE: f64 = 0.75;
/// After its signal, a job is cancelled once it has been quiet for this long, or for the lead that it asked for.
const SETTLING: Seconds = Seconds(20.0);
/// No job gets longer than this to save its work.
pub const LONGEST_LEAD: Seconds = Seconds::minutes(30.0);
/// The controller is asked again after this many checkpoints. The pause then doubles each time, up to the longest.
const FIRST_PAUSE: f64 = 2.0;
const LONGEST_PAUSE: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Watching,
    /// The job may be ended from this time on.
    Warned {
        not_before: Seconds,
    },
    Signalled {
        at: Seconds,
        lead: Seconds,
    },
    /// Nothing more is done in this stretch of idleness.
    Settled,
}

/// All its times are the node's uptime.
pub struct Course {
    stage: Stage,
    checkpoint: Seconds,
    /// The time of the next try, and the pause before it.
    retry: Option<(Seconds, Seconds)>,
}

impl Course {
    pub fn new(checkpoint: Seconds) -> Self {
        Self { stage: Stage::Watching, checkpoint, retry: None }
    }

    pub fn has_signalled(&self) -> bool {
        matches!(self.stage, Stage::Signalled { .. })
    }

    /// Whether an order that is being carried out still stands, given how idle the job is now.
    pub fn still_holds(&self, idleness: Option<Idleness>, settings: &IdleSettings) -> bool {
        let least = match self.stage {
            Stage::Signalled { lead, .. } => settling(lead, settings),
            Stage::Watching | Stage::Warned { .. } | Stage::Settled => settings.warning_time(),
        };
        idleness.is_some_and(|idle| idle.time >= least)
    }

    /// Returns what to do now. `idleness` is `None` unless every node has lately said how long it has been quiet.
    pub fn next(
        &mut self,
        idleness: Option<Idleness>,
        settings: &IdleSettings,
        now: Seconds,
    ) -> Option<Task> {
        let idle_for = |least: Seconds| idleness.filter(|idle| idle.time >= least);
        let task = match (self.stage, idle_for(settings.warning_time())) {
            (Stage::Signalled { at, lead }, _) => {
                let settling = settling(lead, settings);
                // Where only the GPUs are watched, it cannot be seen when the job has done.
                let least_wait = if settings.spares_busy_jobs { SETTLING.min(lead) } else { lead };
                let settled = idle_for(settling).filter(|_| now - at >= least_wait);
                // Saving may take longer than the job's lead, but GPUs that work after it mean that the job goes on.
                let time_to_save = if idleness.is_some() { LONGEST_LEAD } else { lead };
                if settled.is_none() && now - at > time_to_save + settling + self.checkpoint * 4.0 {
                    *self = Self::new(self.checkpoint);
                }
                settled.map(Task::Cancel)
            }
            (_, None) => {
                *self = Self::new(self.checkpoint);
                None
            }
            (Stage::Watching, Some(idleness)) => {
                let time_left = (settings.limit - idleness.time).max(settings.notice() * LEAST_NOTICE);
                Some(Task::Warn { idleness, time_left })
            }
            (Stage::Warned { not_before }, _) => {
                idle_for(settings.limit).filter(|_| now >= not_before).map(Task::End)
            }
            (Stage::Settled, _) => None,
        };
        task.filter(|_| self.retry.is_none_or(|(at, _)| now >= at))
    }

    /// Takes the answer to the last order, or `None` if that failed. Returns what to log.
    pub fn take(&mut self, answer: Option<&Answer>, settings: &IdleSettings, now: Seconds) -> Option<String> {
        let is_first_try = self.retry.is_none();
        let last_pause = self.retry.take().map(|(_, pause)| pause);
        let mut try_again = || {
            let [first, longest] = [FIRST_PAUSE, LONGEST_PAUSE].map(|count| self.checkpoint * count);
            let pause = last_pause.map_or(first, |pause| (pause * 2.0).min(longest));
            self.retry = Some((now + pause, pause));
        };
        let is_dry_run = settings.action == IdleAction::DryRun;
        let (prefix, is) = if is_dry_run { ("dry run: ", "would be") } else { ("", "was") };
        let (stage, done) = match answer {
            None | Some(Answer::Located(_)) => {
                try_again();
                return None;
            }
            Some(Answer::NobodyWaits) => {
                try_again();
                return is_first_try.then(|| {
                    format!("{prefix}its GPUs are idle, but it is spared while nobody waits for them")
                });
            }
            Some(Answer::Spared(reason)) => {
                (Stage::Settled, format!("spared, although its GPUs are idle: {reason}"))
            }
            Some(Answer::Warned) => (
                Stage::Warned { not_before: now + settings.notice() * LEAST_NOTICE },
                "warned that its GPUs are idle".into(),
            ),
            Some(&Answer::Signalled(lead)) => (
                Stage::Signalled { at: now, lead: lead.min(LONGEST_LEAD) },
                "sent its signal, since its GPUs are idle".into(),
            ),
            Some(Answer::Cancelled) => {
                (Stage::Settled, format!("cancelled, since its GPUs were idle for {}", settings.limit))
            }
        };
        self.stage = stage;
        Some(format!("{prefix}it {is} {done}"))
    }
}

/// Returns how long a job must have been quiet, once it has had its signal.
fn settling(lead: Seconds, settings: &IdleSettings) -> Seconds {
    SETTLING.min(lead).min(settings.limit).max(Seconds(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a course with the usual times, and returns the minute and the first letter of each order. `quiet_for`
    /// takes the minute and returns minutes.
    fn orders(
        quiet_for: impl Fn(f64) -> Option<f64>,
        answer: impl Fn(Task, f64) -> Option<Answer>,
    ) -> Vec<(u32, char)> {
        let settings = IdleSettings { action: IdleAction::Cancel, ..IdleSettings::default() };
        let mut course = Course::new(Seconds(10.0));
        let mut orders = Vec::new();
        for now in (0..6 * 300).map(|checkpoint| Seconds(f64::from(checkpoint) * 10.0)) {
            let minute = now.0 / 60.0;
            let idleness =
                quiet_for(minute).map(|time| Idleness { nodes: 1, gpus: 1, time: Seconds::minutes(time) });
            if let Some(task) = course.next(idleness, &settings, now) {
                orders.push((minute as u32, format!("{task:?}").chars().next().unwrap()));
                let answer = answer(task, minute);
                if answer == Some(Answer::Cancelled) {
                    break;
                }
                course.take(answer.as_ref(), &settings, now);
            }
        }
        orders
    }

    fn obliging(task: Task, lead: Option<f64>) -> Answer {
        match (task, lead) {
            (Task::Warn { .. }, _) => Answer::Warned,
            (Task::End(_), Some(lead)) => Answer::Signalled(Seconds(lead)),
            _ => Answer::Cancelled,
        }
    }

    #[test]
    fn an_abandoned_job_is_warned_and_ends_in_the_minute_of_its_limit() {
        assert_eq!(orders(Some, |task, _| Some(obliging(task, None))), [(90, 'W'), (120, 'E')]);
        assert_eq!(
            orders(Some, |task, _| Some(obliging(task, Some(600.0)))),
            [(90, 'W'), (120, 'E'), (120, 'C')]
        );
    }

    #[test]
    fn work_or_a_silent_node_starts_it_all_anew() {
        let works_at_100 = |minute| Some(if minute < 100.0 { minute } else { minute - 100.0 });
        assert_eq!(
            orders(works_at_100, |task, _| Some(obliging(task, None))),
            [(90, 'W'), (190, 'W'), (220, 'E')]
        );
        let dies_at_119 = |minute| Some(minute).filter(|&minute| minute < 119.0);
        assert_eq!(orders(dies_at_119, |task, _| Some(obliging(task, None))), [(90, 'W')]);
    }

    #[test]
    fn a_job_may_finish_saving_and_one_that_goes_back_to_work_is_left() {
        let busy_until = |end: f64| {
            move |minute: f64| Some(if minute <= 120.0 { minute } else { (minute - end).max(0.0) })
        };
        let answer = |task, _| Some(obliging(task, Some(600.0)));
        assert_eq!(orders(busy_until(125.0), answer), [(90, 'W'), (120, 'E'), (125, 'C')]);
        assert_eq!(orders(busy_until(140.0), answer), [(90, 'W'), (120, 'E'), (140, 'C')]);
        let trains_until_140 =
            |minute: f64| busy_until(140.0)(minute).filter(|&time| time > 0.0 && minute < 200.0);
        assert_eq!(orders(trains_until_140, answer), [(90, 'W'), (120, 'E')]);
        assert_eq!(orders(busy_until(250.0), answer), [(90, 'W'), (120, 'E')]);
    }

    #[test]
    fn a_late_warning_still_leaves_time_and_the_controller_is_asked_ever_less() {
        let found = orders(Some, |task, minute| (minute >= 150.0).then(|| obliging(task, None)));
        let [.., (warned, 'W'), (ended, 'E')] = found[..] else { panic!("{found:?}") };
        assert!(warned <= 155 && ended >= warned + 22 && found.len() < 20, "{found:?}");
    }
}
