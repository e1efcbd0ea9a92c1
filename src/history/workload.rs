//! Which runs are the same work: by workflow rule, else by script, else by name.

use crate::history::GroupKind;
use crate::model::Submission;

/// What groups runs: the kind, the name, and what else must be the same.
pub type GroupKey = (GroupKind, String, String);

pub fn key(submission: &Submission) -> GroupKey {
    let name = submission.shown_name();
    let user = submission.user.as_deref().unwrap_or_default();
    // Snakemake's Slurm executor names every job after the run, and puts the rule in the comment.
    let commented = submission
        .comment
        .as_deref()
        .or_else(|| submitted_comment(submission.command_line.as_deref()?))
        .and_then(|comment| comment.strip_prefix("rule_")?.split("_wildcards").next());
    let by_cluster_option = || name.strip_prefix("snakejob.")?.split('.').next();
    if let Some(rule) = commented.or_else(by_cluster_option) {
        return (GroupKind::SnakemakeRule, rule.into(), user.into());
    }
    // Nextflow names a job nf-PROCESS_(TAG).
    if let Some(process) =
        name.strip_prefix("nf-").and_then(|rest| rest.split("_(").next()?.split(" (").next())
    {
        return (GroupKind::NextflowProcess, process.into(), user.into());
    }
    match submission.script_path() {
        Some(script) => (GroupKind::Script, script, user.into()),
        None => (
            GroupKind::Name,
            name.into(),
            format!("{user}\0{}", submission.work_dir.as_deref().unwrap_or_default()),
        ),
    }
}

/// Its first word, for sites whose accounting does not keep comments.
fn submitted_comment(command_line: &str) -> Option<&str> {
    let options = command_line.split(" --wrap").next()?;
    options.split_once(" --comment")?.1.strip_prefix([' ', '='])?.split(' ').next()
}
