//! What the command writes: text, in colour where that is wanted; JSON; pages; and warnings.

use std::env;
use std::fmt::{Display, Write as _};
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Stdout, Write};
use std::path::Path;

use anstream::{AutoStream, ColorChoice};
use anyhow::Context;
use clap::builder::styling::{AnsiColor, Style};
use serde_json::Value;

use crate::render::{self, json::SCHEMA};

/// Lets names keep their own letters if `stream` is a terminal and the locale is UTF-8.
pub fn show_unicode_on(stream: &impl IsTerminal) {
    let mut locales = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().filter_map(|name| env::var(name).ok());
    let locale = locales.find(|locale| !locale.is_empty()).unwrap_or_default();
    if stream.is_terminal() && locale.to_ascii_lowercase().replace('-', "").contains("utf8") {
        render::show_unicode();
    }
}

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

    /// Returns the stream itself, for output that is too long to be held whole.
    pub fn stream(&mut self) -> &mut impl Write {
        &mut self.stdout
    }

    pub fn styled(&mut self, text: &str) -> io::Result<()> {
        self.plain(self.coloured(text))
    }

    /// Colours each line of a report or a diff by how it begins.
    pub fn coloured(&self, text: &str) -> String {
        if !self.has_colour {
            return text.into();
        }
        let mut coloured = String::new();
        let mut in_finding = false;
        for line in text.lines() {
            in_finding = line.starts_with("* ") || (in_finding && line.starts_with("  "));
            let starts = |starts: &[&str]| starts.iter().any(|start| line.starts_with(start));
            let style = match () {
                () if in_finding => AnsiColor::Yellow.on_default(),
                () if starts(&["====", "---", "+++"]) => Style::new().bold(),
                () if starts(&["+", "  #SBATCH", "  --", "  sbatch"]) => AnsiColor::Green.on_default(),
                () if starts(&["-", "FIX "]) => AnsiColor::Red.on_default(),
                () => Style::new(),
            };
            let _ = writeln!(coloured, "{style}{line}{style:#}");
        }
        coloured
    }

    pub fn json(&mut self, jobs: impl Iterator<Item = Value>, groups: Vec<Value>) -> io::Result<()> {
        write_json(&mut self.stdout, jobs, groups)
    }

    pub fn flush(&mut self) -> io::Result<()> {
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

/// `-` is standard output. A file that holds anything but a page is kept: `--html slurm-1.out` is an easy slip.
pub fn write_page(path: &Path, page: &str, out: &mut Output) -> anyhow::Result<()> {
    if path == Path::new("-") {
        return Ok(out.plain(page)?);
    }
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(256).read_to_end(&mut start));
    }
    let is_page = start.is_empty() || String::from_utf8_lossy(&start).to_ascii_lowercase().contains("<html");
    anyhow::ensure!(
        is_page,
        "{} exists and is not a web page, so it is left alone; --html takes the name of the page to write",
        path.display()
    );
    std::fs::write(path, page).with_context(|| path.display().to_string())
}

/// Messages quote users' text, which must not steer the terminal.
pub fn warn(message: impl Display) {
    let _ = writeln!(io::stderr(), "rightsize: {}", message.to_string().replace(char::is_control, "?"));
}
