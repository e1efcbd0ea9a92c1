//! What staff are given of a job's end: its figures and its advice, but not what its user ran.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::advice::{Advice, Assessment, Policy};
use crate::format::{record_v1, row_v1};
use crate::history::GroupKind;
use crate::history::fleet::row::{row_of, short_name};
use crate::history::workload::Workload;
use crate::model::{Cuts, Inventory, NodeReport, Receipt, Record, RecordPart, Run, RunRow};

/// The lines to write, without their line breaks.
#[derive(Serialize, Deserialize)]
pub struct StaffCopy {
    /// There is one for each of the job's components.
    pub rows: Vec<String>,
    pub record: String,
    /// In seconds since 1970.
    pub ended_at: f64,
}

impl StaffCopy {
    /// `reworded` is the same job assessed [`without_names`], from which the findings' words are taken. It is `None`
    /// if the advice in `parts` is not what the user was given. The copy then has no request, since that could lack
    /// what the script and the history rule out.
    pub fn of(
        parts: &[Assessment],
        reworded: Option<&[Assessment]>,
        user: &str,
        inventory: &Inventory,
        policy: &Policy,
    ) -> Self {
        let mut rows = Vec::new();
        let mut record_parts = Vec::new();
        for (index, Assessment { job, advice }) in parts.iter().enumerate() {
            let mut job = job.clone();
            job.submission.user = Some(user.into());
            let run = without_arguments(without_names(job.clone()));
            let workload = Workload::of(&job.submission, job.script.as_ref());
            let name =
                if workload.kind == GroupKind::Name { run.submission.shown_name() } else { &workload.name };
            let row = RunRow { workload: short_name(name).into(), ..row_of(&job, advice, inventory, policy) };
            rows.push(row_v1::write(&match reworded {
                Some(_) => RunRow { was_given: true, ..row },
                None => RunRow { cuts: Cuts::default(), ..row.without_request() },
            }));
            let receipt = reworded.map(|reworded| receipt(advice, &reworded[index].advice));
            record_parts.push(RecordPart { run, receipt });
        }
        let record = Record::new(record_parts);
        let line = String::from_utf8_lossy(&record_v1::write(&record)).into_owned();
        Self { rows, record: line, ended_at: record.key.ended_at.0 }
    }
}

fn receipt(given: &Advice, reworded: &Advice) -> Receipt {
    let mut receipt = given.receipt();
    for finding in &mut receipt.findings {
        let same_rule = reworded.findings.iter().find(|other| other.rule.name() == finding.rule);
        finding.message = same_rule.map_or_else(
            || format!("See `rightsize explain {}`.", finding.rule),
            |other| other.message.clone(),
        );
    }
    receipt
}

/// Numbers the job's programs in place of naming them, and drops what is quoted from its script.
pub fn without_names(mut job: Run) -> Run {
    let mut names = Vec::<String>::new();
    for node in &mut job.nodes {
        let NodeReport::Sampled(usage) = &mut node.report else { continue };
        for program in usage.programs.iter_mut().flat_map(|programs| &mut programs.named) {
            let position = names.iter().position(|name| *name == program.name).unwrap_or_else(|| {
                names.push(program.name.clone());
                names.len() - 1
            });
            program.name = format!("program {}", position + 1);
        }
    }
    for tie in job.script.iter_mut().flat_map(|script| &mut script.ties) {
        tie.text = "...".into();
        tie.file = tie.file.take().map(|_| "a file that the script names".into());
    }
    job
}

fn without_arguments(mut job: Run) -> Run {
    if let Some(script) = &mut job.script {
        script.program = None;
        script.function = None;
    }
    let submission = &mut job.submission;
    let command_line = submission.command_line.take().unwrap_or_default();
    submission.arguments = None;
    // Snakemake puts a rule's inputs here.
    submission.comment = None;
    if submission.interactive {
        // `srun` has a program in place of a script, and names the job after it unless it is given a name.
        let command = submission.script.take().unwrap_or_default();
        let is_named_after =
            |word: &str| submission.name.as_deref().is_some_and(|name| Path::new(word).ends_with(name));
        let was_named =
            command_line.split(' ').any(|word| word.starts_with("-J") || word.starts_with("--job-n"));
        if is_named_after(&command) || (command.is_empty() && !was_named) {
            submission.name = Some("interactive".into());
        }
    }
    job
}
