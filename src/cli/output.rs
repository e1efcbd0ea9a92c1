//! The terminal: colour where it is wanted, warnings, and progress.

use std::fmt::Display;
use std::io::{self, BufWriter, Stdout, Write};
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde_json::Value;

use crate::render::json::SCHEMA;

/// A scan that is over sooner shows no bar.
const LONG: Duration = Duration::from_millis(400);

pub struct Output {
    stdout: BufWriter<Stdout>,
    has_colour: bool,
}

impl Output {
    pub fn new() -> Self {
        Self {
            stdout: BufWriter::with_capacity(1 << 16, io::stdout()),
            has_colour: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
        }
    }

    pub fn plain(&mut self, text: impl AsRef<[u8]>) -> io::Result<()> {
        self.stdout.write_all(text.as_ref())
    }

    /// Colours each line of a report or a diff by how it begins.
    pub fn styled(&mut self, text: &str) -> io::Result<()> {
        if !self.has_colour {
            return self.plain(text);
        }
        let mut in_finding = false;
        for line in text.lines() {
            in_finding = line.starts_with("* ") || (in_finding && line.starts_with("  "));
            let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
            let style = match () {
                () if in_finding => AnsiColor::Yellow.on_default(),
                () if starts(&["====", "---", "+++"]) => Style::new().bold(),
                () if starts(&["+", "  #SBATCH", "  --", "  sbatch"]) => AnsiColor::Green.on_default(),
                () if starts(&["-"]) => AnsiColor::Red.on_default(),
                () => Style::new(),
            };
            writeln!(self.stdout, "{style}{line}{style:#}")?;
        }
        Ok(())
    }

    pub fn json(&mut self, jobs: impl Iterator<Item = Value>, groups: Vec<Value>) -> io::Result<()> {
        write_json(&mut self.stdout, jobs, groups)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

/// A job a line, so that a long list is never held whole.
pub fn write_json(
    out: &mut impl Write,
    jobs: impl Iterator<Item = Value>,
    groups: Vec<Value>,
) -> io::Result<()> {
    fn list(out: &mut impl Write, key: &str, items: impl Iterator<Item = Value>) -> io::Result<()> {
        write!(out, ", \"{key}\": [")?;
        for (index, item) in items.enumerate() {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            serde_json::to_writer(&mut *out, &item)?;
        }
        out.write_all(b"\n]")
    }
    write!(out, "{{\"schema\": {SCHEMA}")?;
    list(out, "jobs", jobs)?;
    if !groups.is_empty() {
        list(out, "groups", groups.into_iter())?;
    }
    out.write_all(b"}\n")
}

/// Messages quote users' text, which must not steer the terminal.
pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "rightsize: {}", message.to_string().replace(char::is_control, "?"));
}

/// Bytes read, on standard error, if that is a terminal. It vanishes when dropped.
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
        let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar =
            ProgressBar::with_draw_target(total, ProgressDrawTarget::hidden()).with_message(what.to_owned());
        Self {
            bar: bar.with_style(style.progress_chars("=> ").tick_chars("-\\|/ ")),
            hidden_until: Some(Instant::now() + LONG),
        }
    }

    pub fn advance(&mut self, bytes: usize) {
        if self.hidden_until.take_if(|until| *until <= Instant::now()).is_some() {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(bytes as u64);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
