//! What `sbatch` is about to submit, in the form that the workload's stored runs have.
#![forbid(unsafe_code)]

use std::env;
use std::path::{Path, PathBuf};

use super::ffi;
use super::sbatch_options::SbatchOptions;
use crate::history::script::{self, Script};
use crate::model::{JobState, Run, Submission};
use crate::slurm::directives::{Directive, Directives};
use crate::slurm::options::OptionName;
use crate::sys::clock::Deadline;

/// This is the script that `sbatch` makes of `--wrap`.
const WRAP_HEAD: &str = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n";

pub struct Submitted {
    /// These are the options that hold, wherever each was given.
    pub options: Directives,
    /// The script's path as it was typed.
    pub typed_script: Option<String>,
    /// The command line sets a size, so that a change to the script would not.
    pub overrides_sizes: bool,
    /// The command line has several components.
    pub is_heterogeneous: bool,
    submission: Submission,
    wrapped: Option<String>,
}

impl Submitted {
    /// It touches no file.
    pub fn of(sbatch: &SbatchOptions) -> Self {
        let words: Vec<String> = env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        // Each word is to stay one word, whatever it holds.
        let is_plain = |c: char| !c.is_whitespace() && !"\"'#\\".contains(c);
        let plain: Vec<String> = words
            .iter()
            .map(|word| {
                format!("{}{}", word.replace(|c| !is_plain(c), "_"), if word.is_empty() { "_" } else { "" })
            })
            .collect();
        let line = plain.join(" ");
        let typed = Directives::of_command_line(&line);
        let first_of_command = typed.command_start.map(|start| line[..start].matches(' ').count());
        let command = first_of_command.and_then(|first| words[first..].split_first());

        let wrapped = sbatch.get("wrap");
        let typed_script = command.filter(|_| wrapped.is_none()).map(|(script, _)| script.clone());
        let here = env::current_dir().unwrap_or_default();
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let file_name = typed_script
            .as_deref()
            .and_then(|script| Some(Path::new(script).file_name()?.to_str()?.to_owned()));
        let submission = Submission {
            name: sbatch.get("job-name").or(file_name).or_else(|| wrapped.as_ref().map(|_| "wrap".into())),
            cluster: ffi::cluster_name(),
            script: typed_script.as_ref().map(|script| text(here.join(script))),
            work_dir: Some(text(
                sbatch.get("chdir").map_or_else(|| here.clone(), |folder| here.join(folder)),
            )),
            comment: sbatch.get("comment"),
            arguments: command.map(|(_, arguments)| arguments.join(" ")),
            command_line: Some(words.join(" ")),
            ..Submission::default()
        };
        Self {
            options: settled_options(sbatch),
            overrides_sizes: typed.options.iter().any(|option| option.name.resource().is_some()),
            is_heterogeneous: typed_script.as_deref() == Some(":"),
            typed_script,
            submission,
            wrapped,
        }
    }

    /// Reads the script, unless that came on standard input.
    pub fn script(&self, deadline: Deadline) -> Option<Script> {
        let text = match (&self.wrapped, &self.submission.script) {
            (Some(command), _) => format!("{WRAP_HEAD}{command}\n").into_bytes(),
            (None, path) => Script::read_text(&script::open(Path::new(path.as_ref()?)).ok()?).ok()?,
        };
        Some(Script::of(&text, self.submission.work_dir.as_ref().map(PathBuf::from), deadline))
    }

    pub fn as_run(&self, script: &Script) -> Run {
        Run {
            submission: self.submission.clone(),
            state: JobState::Pending,
            script: Some(script.facts.clone()),
            ..Run::blank()
        }
    }

    pub fn has_own_script(&self) -> bool {
        self.submission.has_own_script()
    }
}

fn settled_options(sbatch: &SbatchOptions) -> Directives {
    let directive = |name: OptionName| {
        let value = sbatch.get(name.to_string().trim_start_matches('-'))?;
        // Slurm writes these with a prefix of its own.
        let value = value.replace("gres:", "").replace("gres/", "");
        Some(Directive { name, value, span: 0..0, value_span: 0..0 })
    };
    Directives {
        options: OptionName::all().filter_map(directive).collect(),
        exclusive: sbatch.get("exclusive").as_deref() == Some("exclusive"),
        ..Directives::default()
    }
}
