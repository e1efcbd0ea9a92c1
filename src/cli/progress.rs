//! The progress bar of a long scan.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output::warn;
use crate::history::catalog::Catalog;
use crate::history::sources::SavedFile;
use crate::history::{Observer, sources};
use crate::sys::lines::Watched;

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

/// Opens a file, or standard input for `-`, with a progress bar.
pub fn open(path: &Path) -> Result<impl Read + Send + use<>> {
    let (input, size): (Box<dyn Read + Send>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path).with_context(|| path.display().to_string())?;
        let size = file.metadata().ok().filter(std::fs::Metadata::is_file).map(|status| status.len());
        (Box::new(file), size)
    };
    let mut progress = Progress::new("Reading", size);
    Ok(Watched(input, move |bytes| progress.advance(bytes)))
}

/// Shows on standard error what `history` has to tell while it fetches runs.
pub struct Terminal;

impl Observer for Terminal {
    fn warn(&self, message: &str) {
        warn(message);
    }

    fn asking_accounting(&self) -> Box<dyn FnMut(usize)> {
        let mut progress = Progress::new("Asking slurmdbd", None);
        Box::new(move |bytes| progress.advance(bytes))
    }
}

/// Reads the runs in a file of saved accounting.
pub fn saved_runs(file: SavedFile<'_>) -> Result<Catalog> {
    sources::saved(open(file.path)?, file, &Terminal)
}
