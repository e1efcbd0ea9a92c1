//! Which workflow tool submitted a job, and what the tool's own files say of it.

use super::{Bytes, Run, ScriptFacts, Submission};

/// A program that writes and submits jobs, and has its own words for their sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Snakemake,
    Nextflow,
    Submitit,
    Dask,
}

/// The workers that one job of dask-jobqueue starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DaskWorkers {
    pub processes: u32,
    /// These two are for each process.
    pub threads: u32,
    pub memory_limit: Bytes,
}

impl DaskWorkers {
    /// Returns what the cluster was given as `memory`.
    pub fn memory(self) -> Bytes {
        self.memory_limit.times(self.processes)
    }
}

impl Tool {
    pub fn of(submission: &Submission, script: Option<&ScriptFacts>) -> Option<Self> {
        let is_named_as_dask = submission.name.as_deref() == Some("dask-worker");
        let starts_dask = script.is_some_and(|script| script.dask_workers.is_some());
        if submission.snakemake_rule().is_some() {
            Some(Self::Snakemake)
        } else if submission.nextflow_process().is_some() {
            Some(Self::Nextflow)
        } else if submission.interactive || submission.has_own_script() {
            None
        } else if submission.script_file_name().is_some_and(|name| name.contains("submission_file_")) {
            Some(Self::Submitit)
        } else if starts_dask || (is_named_as_dask && script.is_none()) {
            // A person who wraps a worker's command has Slurm's options, and no `SLURMCluster`.
            submission.script.is_some().then_some(Self::Dask)
        } else {
            None
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Snakemake => "snakemake",
            Self::Nextflow => "nextflow",
            Self::Submitit => "submitit",
            Self::Dask => "dask",
        }
    }
}

impl Run {
    pub fn tool(&self) -> Option<Tool> {
        Tool::of(&self.submission, self.script.as_ref())
    }

    pub fn dask_workers(&self) -> Option<DaskWorkers> {
        self.script.as_ref()?.dask_workers.filter(|_| self.tool() == Some(Tool::Dask))
    }
}

impl Submission {
    /// Snakemake's Slurm executor names every job after the whole run, and puts the rule in the comment.
    pub fn snakemake_rule(&self) -> Option<&str> {
        let commented = self.snakemake_comment().and_then(|comment| comment.split("_wildcards").next());
        commented.or_else(|| self.name.as_deref()?.strip_prefix("snakejob.")?.split('.').next())
    }

    /// Whether the job ran a group of rules, which is named as a rule is. Only its log's folder says so.
    pub fn is_snakemake_group(&self) -> bool {
        let line_and_name = self.command_line.as_deref().zip(self.snakemake_rule());
        line_and_name.is_some_and(|(line, name)| line.contains(&format!("/group_{name}/")))
    }

    /// Nextflow names a job `nf-PROCESS_(TAG)`. People also give such names to the scripts that start Nextflow.
    pub fn nextflow_process(&self) -> Option<&str> {
        let task = self.name.as_deref()?.strip_prefix("nf-")?;
        if self.script_file_name().is_some_and(|name| name != ".command.run") {
            return None;
        }
        task.split("_(").next()?.split(" (").next()
    }

    /// Returns what tells a job from the others of its rule or process: its wildcards, its number or its tag. A rule or
    /// a process that runs only once has none.
    pub fn workflow_input(&self) -> Option<&str> {
        if let Some(comment) = self.snakemake_comment() {
            return Some(comment.split_once("_wildcards")?.1);
        }
        let name = self.name.as_deref()?;
        let (_, input) = match name.strip_prefix("snakejob.") {
            Some(rule_and_number) => rule_and_number.split_once('.')?,
            None => name.split_once('(')?,
        };
        Some(input)
    }

    /// Returns the name that a person knows the job by. Snakemake's own name for it is random.
    pub fn title(&self) -> Option<&str> {
        self.snakemake_rule().or(self.name.as_deref())
    }

    /// Where accounting keeps no comments, the command line has the comment's first word.
    fn snakemake_comment(&self) -> Option<&str> {
        let submitted = || {
            let options = self.command_line.as_deref()?.split(" --wrap").next()?;
            options.split_once(" --comment")?.1.strip_prefix([' ', '='])?.split(' ').next()
        };
        self.comment.as_deref().or_else(submitted)?.strip_prefix("rule_")
    }

    fn script_file_name(&self) -> Option<&str> {
        self.script.as_deref()?.rsplit('/').next()
    }
}
