//! What the fuzzer feeds: each of our parsers, and then the advice and the reports that follow from what it read.
//!
//! This is a module of the library, under the feature `fuzz`, since the parsers are private. A target fails by
//! panicking, which an overflow does too.

use crate::advice::script::{self, NamedFile};
use crate::advice::{Assessment, Policy};
use crate::format::{jobstats, record_v1, row_v1};
use crate::history::catalog::Catalog;
use crate::history::workflow::pickle;
use crate::history::{GroupKind, Observer};
use crate::import::{gpu_log, sacct};
use crate::model::{Inventory, Request, Run};
use crate::render::{self, html, json};
use crate::settings::{Settings, SettingsFile};
use crate::slurm::directives::Directives;
use crate::slurm::hostlist;
use crate::slurm::sacct::Runs;

const A_JOB: &str = "JobID|State|Start|Elapsed|AllocTRES|NodeList\n\
                     7|COMPLETED|1800000000|01:00:00|cpu=8,mem=16G,node=1,gres/gpu=2|n1\n";

/// Each target has a folder of the same name in `seeds`.
#[must_use]
pub fn target(name: &str) -> Option<fn(&[u8])> {
    Some(match name {
        "sacct-table" | "sacct-json" | "seff" => saved_accounting,
        "sacct-columns" => accounting_without_header,
        "gpu-log" => gpu_log,
        "script" => batch_script,
        "workflow" => workflow_files,
        "settings" => settings,
        "hostlist" => hosts,
        "store" => stored_line,
        "jobstats" => jobstats_comment,
        _ => return None,
    })
}

struct Unobserved;

impl Observer for Unobserved {
    fn warn(&self, _: &str) {}

    fn asking_accounting(&self) -> Box<dyn FnMut(usize)> {
        Box::new(drop)
    }
}

fn report(job: Run) {
    let part = Assessment::of(job, &Inventory::default(), &Policy::default());
    json::job(&part.job, &part.advice);
    assert!(render::report(std::slice::from_ref(&part)).is_ascii());
    html::page(&[html::Section::Job(Box::new(part))]);
}

fn report_all(runs: Runs) {
    let catalog = Catalog::new(None, runs.runs, &Unobserved);
    let entries = catalog.entries();
    if let Some(&last) = entries.last() {
        report(catalog.job(last).into_owned());
    }
    let group = catalog.group(GroupKind::Array, "all".into(), &entries, &Policy::default());
    assert!(render::group(&group).is_ascii());
}

fn a_job() -> Run {
    let runs = sacct::read(A_JOB.as_bytes(), Runs::default()).expect("the job is well formed");
    runs.runs[0].job(&Inventory::default()).0
}

fn saved_accounting(input: &[u8]) {
    if let Ok(runs) = sacct::read(input, Runs::default()) {
        report_all(runs);
    }
}

/// The first line is the list of columns.
fn accounting_without_header(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    if let Some((list, rows)) = text.split_once('\n')
        && let Ok(columns) = list.parse::<sacct::NamedColumns>()
        && let Ok(runs) = sacct::read_without_header(rows.as_bytes(), &columns, Runs::default())
    {
        report_all(runs);
    }
}

fn gpu_log(input: &[u8]) {
    if let Ok(log) = gpu_log::read(input, None, None) {
        let alone = log.alone("log");
        assert!(alone.gpus().filter_map(|(_, gpu)| gpu.busy()).all(|busy| (0.0..=1.001).contains(&busy)));
        report(alone);
    }
    let mut job = a_job();
    if gpu_log::read(input, None, Some(&job)).and_then(|log| log.join(&mut job)).is_ok() {
        report(job);
    }
}

fn batch_script(input: &[u8]) {
    let named: Vec<NamedFile> = script::named_files(input)
        .into_iter()
        .take(1)
        .map(|name| NamedFile { name, text: input.into() })
        .collect();
    script::facts(input, &named);
    for directives in Directives::of_script(input) {
        // `fix` replaces these spans.
        assert!(directives.options.iter().all(|option| input.get(option.value_span.clone()).is_some()));
        directives.describe(&mut Request::default(), 2);
    }
    Directives::of_command_line(&String::from_utf8_lossy(input)).describe(&mut Request::default(), 2);
}

/// The input is tried as a script that a workflow tool wrote, and as a pickle of submitit's.
fn workflow_files(input: &[u8]) {
    script::workflow::dask_workers(input);
    script::workflow::submitit_folder(input);
    script::workflow::snakemake_inputs(input);
    pickle::function(input);
}

/// The first line is also tried as the arguments in `plugstack.conf`.
fn settings(input: &[u8]) {
    let text = String::from_utf8_lossy(input).into_owned();
    let arguments: Vec<String> =
        text.lines().take(1).flat_map(str::split_whitespace).map(Into::into).collect();
    let file = SettingsFile { path: "settings".into(), text: Ok(text) };
    Settings::of(&file, &arguments);
    let (settings, _) = Settings::of(&file, &[]);
    Assessment::of(a_job(), &Inventory::default(), &settings.policy);
}

fn hosts(input: &[u8]) {
    let list = String::from_utf8_lossy(input);
    let first = hostlist::first_of(&list);
    if let Some(names) = hostlist::expand(&list) {
        assert_eq!(names.first(), first.as_ref().map(|(name, _)| name));
    }
    hostlist::expand_counts(&list);
}

fn stored_line(input: &[u8]) {
    if let Ok(Some(record)) = record_v1::read(input, |_| true) {
        record_v1::write(&record);
        record.parts.into_iter().for_each(|part| report(part.run));
    }
    if let Ok(row) = row_v1::read(&String::from_utf8_lossy(input)) {
        row_v1::write(&row);
    }
}

/// The input is tried as the comment, and as the JSON in it, which no mutation would reach through gzip.
fn jobstats_comment(input: &[u8]) {
    use std::io::Write as _;

    use base64::Engine as _;

    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    let packed = packer.write_all(input).and_then(|()| packer.finish()).expect("memory can be written to");
    let encoded = base64::engine::general_purpose::STANDARD.encode(packed);
    for comment in [format!("JS1:{encoded}"), String::from_utf8_lossy(input).into_owned()] {
        let mut job = a_job();
        jobstats::findings(&comment);
        if jobstats::import(&comment, &mut job).is_ok() && job.sampled_nodes().next().is_some() {
            report(job);
        }
    }
}
