//! Watches the settings for the site turning us off, without ever waiting long on their file system.
#![forbid(unsafe_code)]

use std::path::PathBuf;
use std::time::Duration;

use crate::settings::{self, Settings, SettingsFile};
use crate::sys::clock::{Deadline, Started};

/// A slower answer is taken at the next checkpoint.
const READ_TIME: Duration = Duration::from_millis(100);

#[derive(Clone)]
struct Source {
    /// It is looked for at the first reading, and kept.
    plugstack_file: Option<PathBuf>,
    arguments: Vec<String>,
}

pub struct Switch {
    source: Source,
    reading: Option<Started<(Source, Option<Settings>)>>,
}

impl Switch {
    /// `arguments` are the words that were on the plugin's line when the job began.
    pub fn new(arguments: Vec<String>) -> Self {
        Self { source: Source { plugstack_file: None, arguments }, reading: None }
    }

    /// Whether the site no longer wants a job in this partition measured.
    pub fn is_off(&mut self, partition: Option<&str>) -> bool {
        let source = self.source.clone();
        let reading = self.reading.get_or_insert_with(|| Started::new(move || read(source)));
        let Some((source, settings)) = reading.wait(Deadline::after(READ_TIME)) else { return false };
        self.reading = None;
        self.source = source;
        settings.is_some_and(|settings| !settings.covers(partition))
    }
}

/// Gives no settings if the file cannot be read, as for a moment while it is replaced, or during an outage of its
/// file system. A sampler cannot be started again, so it stops only for what a file says.
fn read(mut source: Source) -> (Source, Option<Settings>) {
    source.plugstack_file = source.plugstack_file.or_else(settings::plugstack_file);
    let line =
        source.plugstack_file.as_deref().and_then(|file| settings::plugin_lines(file).into_iter().next());
    if let Some(line) = line {
        source.arguments = line.arguments;
    }
    let file = SettingsFile::read(&source.arguments);
    let settings = file.text.is_ok().then(|| Settings::of(&file, &source.arguments).0);
    (source, settings)
}
