//! The progress bar of a long scan.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

/// A scan that is over sooner shows no bar.
const LONG: Duration = Duration::from_millis(400);

/// Bytes read or files seen, on standard error, if that is a terminal. It vanishes when dropped.
pub struct Progress {
    bar: ProgressBar,
    hidden_until: Option<Instant>,
}

impl Progress {
    pub fn new(what: &str, total: Option<u64>) -> Self {
        let template = if total.is_some() {
            "{msg} [{bar:30}] {bytes} of {total_bytes}"
        } else {
            "{msg} {spinner} {bytes}"
        };
        Self::with_template(template, what, total)
    }

    pub fn of_files(folder: &str) -> Self {
        Self::with_template("{spinner} {human_pos} files in {wide_msg}", &crate::render::clean(folder), None)
    }

    fn with_template(template: &str, what: &str, total: Option<u64>) -> Self {
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar =
            ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden()).with_message(what.to_owned());
        Self {
            bar: bar.with_style(style.progress_chars("=> ").tick_chars("-\\|/ ")),
            hidden_until: Some(Instant::now() + LONG),
        }
    }

    pub fn advance(&mut self, amount: usize) {
        if self.hidden_until.take_if(|until| *until <= Instant::now()).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(amount as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
