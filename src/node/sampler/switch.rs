//! Follows the settings while a job runs, without ever waiting long on their file system.
#![forbid(unsafe_code)]

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::Duration;

use crate::settings::{self, Settings, SettingsFile};

/// A slower answer is taken at the next checkpoint.
const READ_TIME: Duration = Duration::from_millis(100);

/// One thread does all the reading, since starting one costs more than a reading does.
pub struct Switch {
    questions: Sender<()>,
    answers: Receiver<Option<Arc<Settings>>>,
    is_waiting: bool,
}

impl Switch {
    /// `arguments` are the words that were on the plugin's line when the job began.
    pub fn new(arguments: Vec<String>) -> Self {
        let (questions, asked) = mpsc::channel();
        let (answer, answers) = mpsc::channel();
        let mut source = Source { plugstack_file: None, arguments, last_read: None };
        let serve = move || asked.iter().try_for_each(|()| answer.send(source.read()));
        let _ = thread::Builder::new().spawn(serve);
        Self { questions, answers, is_waiting: false }
    }

    /// Returns the settings as they are now, unless they cannot be read or are slow to come.
    pub fn settings(&mut self) -> Option<Arc<Settings>> {
        if !self.is_waiting {
            let _ = self.questions.send(());
        }
        let answer = self.answers.recv_timeout(READ_TIME);
        self.is_waiting = answer.is_err();
        answer.ok()?
    }
}

struct Source {
    /// It is looked for at the first reading, and kept.
    plugstack_file: Option<PathBuf>,
    arguments: Vec<String>,
    /// The settings are worked out anew only when the file's text or the arguments change.
    last_read: Option<(String, Arc<Settings>)>,
}

impl Source {
    /// A file that cannot be read, as for a moment while it is replaced or during an outage of its file system,
    /// turns nothing off. A sampler cannot be started again, so it stops only for what a file says.
    fn read(&mut self) -> Option<Arc<Settings>> {
        self.follow_plugstack();
        let file = SettingsFile::read(&self.arguments);
        let text = file.text.as_ref().ok()?;
        self.last_read.take_if(|(known, _)| known != text);
        let (_, settings) = self
            .last_read
            .get_or_insert_with(|| (text.clone(), Settings::of(&file, &self.arguments).0.into()));
        Some(Arc::clone(settings))
    }

    fn follow_plugstack(&mut self) {
        self.plugstack_file = self.plugstack_file.take().or_else(settings::plugstack_file);
        let line =
            self.plugstack_file.as_deref().and_then(|file| settings::plugin_lines(file).into_iter().next());
        if let Some(line) = line.filter(|line| line.arguments != self.arguments) {
            self.arguments = line.arguments;
            self.last_read = None;
        }
    }
}
