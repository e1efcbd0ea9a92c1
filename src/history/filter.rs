//! Picks runs by their script, their name or their folder.

use std::path::{Path, PathBuf};

use glob::Pattern;

use super::workload::Workload;
use crate::model::Submission;

pub enum Filter {
    /// A script that exists, by its path without links.
    ScriptFile(PathBuf),
    /// A script's file name or the end of its path.
    Script(Wildcards),
    /// A job's name, or that of its rule or process.
    Name(Wildcards),
    ScriptOrName(Wildcards),
    /// The folder as it was given and without its links, since Slurm may have kept either.
    Folder([PathBuf; 2]),
}

/// A text that matches itself, and in which `*`, `?` and brackets work as in a shell.
pub struct Wildcards(String, Option<Pattern>);

impl Wildcards {
    fn new(text: &str) -> Self {
        Self(text.into(), Pattern::new(text).ok())
    }

    fn matches(&self, text: &str) -> bool {
        self.0 == text || self.1.as_ref().is_some_and(|pattern| pattern.matches(text))
    }

    fn matches_end_of(&self, path: &str) -> bool {
        self.matches(path) || path.match_indices('/').any(|(slash, _)| self.matches(&path[slash + 1..]))
    }
}

impl Filter {
    pub fn script(text: &str) -> Self {
        Self::script_file(text).unwrap_or_else(|| Self::Script(Wildcards::new(text)))
    }

    pub fn name(text: &str) -> Self {
        Self::Name(Wildcards::new(text))
    }

    pub fn script_or_name(text: &str) -> Self {
        Self::script_file(text).unwrap_or_else(|| Self::ScriptOrName(Wildcards::new(text)))
    }

    pub fn folder(path: &Path) -> Self {
        let given = std::path::absolute(path).unwrap_or_else(|_| path.into());
        Self::Folder([path.canonicalize().unwrap_or_else(|_| given.clone()), given])
    }

    fn script_file(text: &str) -> Option<Self> {
        Path::new(text).canonicalize().ok().filter(|path| path.is_file()).map(Self::ScriptFile)
    }

    pub fn passes(&self, submission: &Submission) -> bool {
        let script = submission.script_path();
        // A job has its script's name unless it was given another, and accounting may know no more of the script.
        let script_or_stand_in = script.as_deref().or(submission.name.as_deref());
        let has_script =
            |wanted: &Wildcards| script_or_stand_in.is_some_and(|path| wanted.matches_end_of(path));
        let has_name = |wanted: &Wildcards| {
            submission.name.as_deref().is_some_and(|name| wanted.matches(name))
                || wanted.matches(&Workload::of(submission, None).shown_name())
        };
        match self {
            Self::ScriptFile(wanted) => {
                // A program often has the name of the job that runs it.
                let is_named_so = || wanted.file_name() == submission.name.as_deref().map(AsRef::as_ref);
                match &script {
                    Some(ran) if leads_to(ran, wanted) => true,
                    Some(ran) => Path::new(ran).file_name() != wanted.file_name() && is_named_so(),
                    None => is_named_so(),
                }
            }
            Self::Script(wanted) => has_script(wanted),
            Self::Name(wanted) => has_name(wanted),
            Self::ScriptOrName(wanted) => has_script(wanted) || has_name(wanted),
            Self::Folder(folders) => {
                let mut places = [&submission.work_dir, &script].into_iter().flatten().map(Path::new);
                places.any(|place| folders.iter().any(|folder| place.starts_with(folder)))
            }
        }
    }
}

/// Whether the path that was submitted leads to `script`, which has no links in it.
pub fn leads_to(ran: &str, script: &Path) -> bool {
    Path::new(ran).canonicalize().is_ok_and(|ran| ran == script)
}
