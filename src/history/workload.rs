//! Which runs belong to one workload, which is what a person would call the same job.

use std::path::Path;

use super::GroupKind;
use crate::advice::{hash, script};
use crate::model::{self, DaskWorkers, JobId, Run, ScriptFacts, Submission, is_generated};
use crate::slurm::directives::Directives;
use crate::words::count;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Workload {
    pub kind: GroupKind,
    /// The script's path, the rule or the process, or the job's name.
    pub name: String,
    /// The program of a job that has no script of its own, where that is known.
    pub program: Option<String>,
    /// The function of a job of submitit, or the workers of one of dask. Each of those tools has one program for all.
    pub variant: Option<String>,
    /// The folder of the workflow, or of a job that has no script of its own.
    pub folder: Option<String>,
    user: Option<String>,
    cluster: Option<String>,
}

impl Workload {
    pub fn of(submission: &Submission, script: Option<&ScriptFacts>) -> Self {
        let work_dir = submission.work_dir.as_deref();
        let workload = |kind, name: &str, folder: Option<&str>| Self {
            kind,
            name: name.into(),
            program: None,
            variant: None,
            folder: folder.map(str::to_owned),
            user: submission.user.clone(),
            cluster: submission.cluster.clone(),
        };
        if let Some(rule) = submission.snakemake_rule() {
            return workload(GroupKind::SnakemakeRule, rule, work_dir);
        }
        if let Some(process) = submission.nextflow_process() {
            return workload(GroupKind::NextflowProcess, process, work_dir.map(nextflow_folder));
        }
        if submission.script.as_deref().is_some_and(|path| !is_generated(path))
            && let Some(path) = submission.script_path()
        {
            return workload(GroupKind::Script, &path, None);
        }
        // A job that was given no name has its script's, which is as random as the script's own.
        let name =
            Some(submission.shown_name()).filter(|name| !is_generated(name)).unwrap_or("generated script");
        let program =
            script.and_then(|script| script.program.clone()).or_else(|| wrapped_program(submission));
        Self { program, variant: script.and_then(variant), ..workload(GroupKind::Name, name, work_dir) }
    }

    /// Returns a number that one user's runs have in common if they are of one workload, and the same component of it.
    pub fn key(run: &Run) -> u64 {
        let workload = Self::of(&run.submission, run.script.as_ref());
        let cluster = workload.cluster.as_deref().map(str::to_ascii_lowercase);
        hash((Self { user: None, cluster, ..workload }, run.id.het.map(|(_, offset)| offset)))
    }

    /// Returns such a number that also tells users apart, and that no release works out otherwise. It is the same
    /// for all variants.
    pub fn lasting_key(&self, id: JobId) -> u64 {
        let component = id.het.map(|(_, offset)| offset.to_string());
        let cluster = self.cluster.as_deref().map(str::to_ascii_lowercase);
        let parts = [&self.program, &self.folder, &self.user, &cluster, &component]
            .map(|part| part.as_deref().unwrap_or_default());
        let text = [&[self.kind.name(), &self.name][..], &parts].concat().join("\0");
        u64::from_str_radix(&model::script::hash([text.as_bytes()])[..16], 16).unwrap_or(0)
    }

    /// Returns the workload of a run like this one's whose script is not known.
    pub fn without_script(&self) -> Self {
        Self { program: None, variant: None, ..self.clone() }
    }

    /// Every job from `--wrap` has the same name, so its program is added.
    pub fn shown_name(&self) -> String {
        match &self.program {
            Some(program) if self.name == "wrap" => format!("wrap: {program}"),
            _ => self.name.clone(),
        }
    }
}

fn variant(script: &ScriptFacts) -> Option<String> {
    let in_words = |workers: DaskWorkers| {
        let (processes, threads) = (count(workers.processes, "worker"), count(workers.threads, "thread"));
        format!("{processes} with {threads} and {}", workers.memory_limit)
    };
    script.function.clone().or_else(|| script.dask_workers.map(in_words))
}

/// Nextflow runs each task in `WORK/ab/cdef...`, named after its hash.
fn nextflow_folder(work_dir: &str) -> &str {
    let is_hash_prefix = |name: &str| name.len() == 2 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
    let prefix_folder = Path::new(work_dir)
        .parent()
        .filter(|parent| parent.file_name().and_then(|name| name.to_str()).is_some_and(is_hash_prefix));
    prefix_folder.and_then(|folder| folder.parent()?.to_str()).unwrap_or(work_dir)
}

fn wrapped_program(submission: &Submission) -> Option<String> {
    let line = submission.command_line.as_deref().filter(|line| line.contains("--wrap"))?;
    script::program(line.get(Directives::of_command_line(line).wrap_start?..)?.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn workload(name: &str, script: Option<&str>, work_dir: &str, command_line: &str) -> Workload {
        let submission = Submission {
            name: Some(name.into()),
            script: script.map(Into::into),
            work_dir: Some(work_dir.into()),
            command_line: Some(command_line.into()),
            ..Submission::default()
        };
        Workload::of(&submission, None)
    }

    #[test]
    fn wrapped_jobs_go_by_their_program() {
        let wrapped =
            |command: &str| workload("wrap", None, "/h", &format!("sbatch --mem=1G --wrap={command}"));
        assert_eq!(wrapped("python a.py 1"), wrapped("python a.py 2"));
        assert_ne!(wrapped("python a.py"), wrapped("python b.py"));
        assert_eq!(wrapped("gzip big").shown_name(), "wrap: gzip");
    }

    #[test]
    fn generated_scripts_go_by_the_jobs_name() {
        let generated = |name, script| workload(name, Some(script), "/h", "sbatch");
        assert_eq!(
            generated("dask-worker", "/tmp/tmpa1_x9zqk.sh"),
            generated("dask-worker", "/tmp/tmp0qwertyu.sh")
        );
        assert_eq!(
            generated("submitit", "logs/.submission_file_0f3a9c1d2b4e4f6a8b7c.sh"),
            generated("submitit", "logs/.submission_file_77aa9c1d2b4e4f6a0000.sh")
        );
        assert_ne!(generated("a", "/tmp/run_202601011200.sh"), generated("a", "/tmp/run_202601011300.sh"));
    }

    #[test]
    fn two_workflows_rules_of_one_name_stay_apart() {
        let rule =
            |folder| workload("x", None, folder, "sbatch --comment rule_align_wildcards_a --wrap=snakemake");
        assert_ne!(rule("/h/rna"), rule("/h/dna"));
        let process = |folder| workload("nf-ALIGN_(1)", Some(".command.run"), folder, "sbatch .command.run");
        assert_eq!(process("/h/rna/work/ab/12cd"), process("/h/rna/work/0f/99ee"));
        assert_ne!(process("/h/rna/work/ab/12cd"), process("/h/dna/work/ab/12cd"));
    }
}
