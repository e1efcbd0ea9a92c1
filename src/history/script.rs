//! Reads a job's script and the code that it names. The caller must already be the script's user.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::advice::script::{self, NamedFile};
use crate::model::{Measured, Run, ScriptFacts, UnixTime};
use crate::slurm::directives::Directives;
use crate::sys::clock::Deadline;
use crate::sys::identity::Account;

/// This is Slurm's default limit on a script.
const MAX_SCRIPT_BYTES: u64 = 4 << 20;
/// No script that a person keeps has this many `#SBATCH` lines or options in them, and comparing them all with each other takes long.
const MAX_DIRECTIVES: usize = 2000;
const MAX_NAMED_FILE_BYTES: u64 = 256 << 10;
/// How long a command waits for a script and the files that it names.
pub const READING_TIME: Duration = Duration::from_secs(2);

pub struct Script {
    pub facts: ScriptFacts,
    /// There is one for each component of a heterogeneous job, and one for any other.
    pub components: Vec<Directives>,
}

impl Script {
    /// Reads from the start of `file`, without moving an offset that the job's own shell may share.
    pub fn read_text(file: &File) -> io::Result<Vec<u8>> {
        let text = read_regular(file, MAX_SCRIPT_BYTES)?;
        if count_directives(&text) > MAX_DIRECTIVES {
            return Err(io::Error::other(format!(
                "it has more #SBATCH lines or options than the limit of {MAX_DIRECTIVES}"
            )));
        }
        Ok(text)
    }

    /// The files that `text` names are looked for from `work_dir`, until `deadline`.
    pub fn of(text: &[u8], work_dir: Option<PathBuf>, deadline: Deadline) -> Self {
        let names = script::named_files(text);
        let named = match work_dir {
            Some(work_dir) if !names.is_empty() => {
                deadline.run(move || read_named(names, &work_dir)).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        Self { facts: script::facts(text, &named), components: Directives::of_script(text) }
    }

    pub fn directives_of(&self, job: &Run) -> Option<&Directives> {
        self.components.get(job.id.het.map_or(0, |(_, offset)| offset as usize))
    }

    /// Tells `job` that this is the script which it ran.
    pub fn attach_to(&self, job: &mut Run) {
        job.script = Some(self.facts.clone());
        self.describe_tied_options(job);
    }

    /// Tells `job` that its next request is for this script, which may not be the one that it ran.
    pub fn lend_ties_to(&self, job: &mut Run) {
        let facts = job.script.get_or_insert_default();
        facts.ties.clone_from(&self.facts.ties);
        facts.array.clone_from(&self.facts.array);
        self.describe_tied_options(job);
    }

    fn describe_tied_options(&self, job: &mut Run) {
        if let Some(directives) = self.directives_of(job)
            && let Measured::Value(request) = &mut job.request
        {
            directives.describe_ties(request);
        }
    }

    /// Fills in how an accounted job's request was spelled, which accounting does not keep.
    pub fn describe(&self, job: &mut Run) {
        let nodes = job.node_count();
        if let Some(directives) = self.directives_of(job)
            && let Measured::Value(request) = &mut job.request
        {
            directives.describe(request, nodes);
        }
    }
}

/// A line with several options counts once for each.
fn count_directives(script: &[u8]) -> usize {
    let lines = script.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b"#SBATCH"));
    let options =
        |line: &[u8]| line.split(u8::is_ascii_whitespace).filter(|word| word.starts_with(b"-")).count();
    lines.map(|line| options(line).max(1)).sum()
}

/// Opens without waiting, in case the path is a pipe.
pub fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)
}

pub fn modified_at(file: &File) -> io::Result<UnixTime> {
    Ok(UnixTime(file.metadata()?.mtime() as f64))
}

fn read_regular(file: &File, max_bytes: u64) -> io::Result<Vec<u8>> {
    let status = file.metadata()?;
    if !status.is_file() || status.len() > max_bytes {
        return Err(io::Error::other(format!(
            "it is not a regular file of at most {} MiB",
            max_bytes.div_ceil(1 << 20)
        )));
    }
    let mut text = vec![0; status.len() as usize];
    file.read_exact_at(&mut text, 0)?;
    Ok(text)
}

fn read_named(names: Vec<String>, work_dir: &Path) -> Vec<NamedFile> {
    let read = |name: String| {
        let in_home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|prefix| name.strip_prefix(prefix));
        let path = match in_home {
            Some(rest) => Account::current()?.home.join(rest),
            None => work_dir.join(&name),
        };
        // Opening a device can have effects of its own, so nothing but a regular file is opened.
        path.metadata().ok().filter(std::fs::Metadata::is_file)?;
        let text = read_regular(&open(&path).ok()?, MAX_NAMED_FILE_BYTES).ok()?;
        Some(NamedFile { name: path.file_name()?.to_string_lossy().into_owned(), text })
    };
    names.into_iter().filter_map(read).collect()
}

/// The caller's scripts as they are now, each read once, for runs whose records do not say what theirs held.
pub struct OwnScripts {
    user: String,
    /// Once a file system has kept the command waiting, no more scripts are read.
    has_hung: AtomicBool,
    by_path: Mutex<HashMap<String, Option<Arc<SavedScript>>>>,
}

pub struct SavedScript {
    pub script: Script,
    modified_at: UnixTime,
}

impl OwnScripts {
    pub fn of(user: String) -> Self {
        Self { user, has_hung: AtomicBool::new(false), by_path: Mutex::default() }
    }

    pub fn has_more_on(&self, job: &Run) -> bool {
        job.script.is_none() && self.is_own(job)
    }

    pub fn is_owner_of(&self, job: &Run) -> bool {
        job.submission.user.as_ref() == Some(&self.user)
    }

    fn is_own(&self, job: &Run) -> bool {
        self.is_owner_of(job) && job.submission.script.is_some()
    }

    /// Returns the script as it is now, if its body is not the one that `job` is known to have run.
    pub fn edited_since(&self, job: &Run) -> Option<Arc<SavedScript>> {
        let ran = job.script.as_ref()?;
        let saved = if self.is_own(job) { self.read(job) } else { None };
        saved.filter(|saved| ran.has_other_body_than(&saved.script.facts))
    }

    pub fn fill_in(&self, job: &mut Run) {
        let Some(saved) = self.read(job) else { return };
        if saved.modified_at > job.started_at {
            return saved.script.lend_ties_to(job);
        }
        if job.sampled_nodes().next().is_none() {
            saved.script.describe(job);
        }
        saved.script.attach_to(job);
    }

    fn read(&self, job: &Run) -> Option<Arc<SavedScript>> {
        let path = job.submission.script_path()?;
        let work_dir = job.submission.work_dir.clone().map(PathBuf::from);
        let read = |path: PathBuf| {
            let file = open(&path).ok()?;
            let text = Script::read_text(&file).ok().filter(|text| text.starts_with(b"#!"))?;
            Some((text, modified_at(&file).ok()?))
        };
        let mut by_path = self.by_path.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = by_path.entry(path.clone()).or_insert_with(|| {
            if self.has_hung.load(Ordering::Relaxed) {
                return None;
            }
            let deadline = Deadline::after(READING_TIME);
            let saved = deadline.run(move || read(path.into())).flatten().map(|(text, modified_at)| {
                SavedScript { script: Script::of(&text, work_dir, deadline), modified_at }
            });
            self.has_hung.store(deadline.has_passed(), Ordering::Relaxed);
            saved.map(Arc::new)
        });
        entry.clone()
    }
}
