//! The running jobs that have idle GPUs.

use std::io;

use serde_json::{Value, json};

use crate::model::{Run, Seconds};
use crate::render::json::{SCHEMA, rounded};
use crate::render::page::{Page, shorten};
use crate::render::spreadsheet::{finish, text_cell};
use crate::words::count;

/// A running job with GPUs, as it was seen a moment ago.
pub struct Sighting {
    pub job: Run,
    pub gpus: u32,
    /// How long each idle one has been so.
    pub idle: Vec<Seconds>,
    pub unmeasured: u32,
    pub busy_cores: Option<f64>,
    /// Why the job could not be seen at all.
    pub failure: Option<String>,
}

impl Sighting {
    pub fn idle_gpu_time(&self) -> Seconds {
        self.idle.iter().copied().sum()
    }

    /// All the idle GPUs have been so for at least this long.
    pub fn idle_for(&self) -> Option<Seconds> {
        self.idle.iter().copied().reduce(Seconds::min)
    }
}

fn idle(sightings: &[Sighting]) -> impl Iterator<Item = &Sighting> {
    sightings.iter().filter(|seen| !seen.idle.is_empty())
}

fn unmeasured(sightings: &[Sighting]) -> impl Iterator<Item = &Sighting> {
    sightings.iter().filter(|seen| seen.unmeasured > 0)
}

pub fn text(sightings: &[Sighting], whose: &str) -> String {
    let mut page = Page::default();
    let sum = |gpus: fn(&Sighting) -> u32| sightings.iter().map(gpus).sum::<u32>();
    page.banner("rightsize: idle GPUs now");
    page.wrap(
        "",
        "",
        format!(
            "{whose} with GPUs: {}, holding {}. Idle: {}. Not measured: {}.",
            sightings.len(),
            count(sum(|seen| seen.gpus), "GPU"),
            sum(|seen| seen.idle.len() as u32),
            sum(|seen| seen.unmeasured)
        ),
    );
    if idle(sightings).next().is_some() {
        page.gap();
        page.line(format!(
            "{:<14}{:<13}{:<12}{:>10}{:>12}{:>7}  Name",
            "Job", "User", "Partition", "Idle GPUs", "For", "Cores"
        ));
    }
    for seen in idle(sightings) {
        let submission = &seen.job.submission;
        let cell = |text: &Option<String>, width| shorten(text.as_deref().unwrap_or("-"), width);
        page.line(format!(
            "{:<14}{:<13}{:<12}{:>10}{:>12}{:>7}  {}",
            seen.job.id,
            cell(&submission.user, 12),
            cell(&submission.partition, 11),
            format!("{} of {}", seen.idle.len(), seen.gpus),
            seen.idle_for().unwrap_or_default(),
            super::or_dash(seen.busy_cores, |cores| format!("{cores:.1}")),
            submission.shown_name()
        ));
    }
    page.gap();
    for seen in unmeasured(sightings) {
        let why = seen.failure.as_ref().map(|failure| format!(": {failure}")).unwrap_or_default();
        let user = shorten(seen.job.submission.user.as_deref().unwrap_or("-"), 16);
        page.paragraph(
            "",
            format!("Not measured: {} of {user}'s job {}{why}", count(seen.unmeasured, "GPU"), seen.job.id),
        );
    }
    page.banner("end rightsize");
    page.finish()
}

const COLUMNS: [&str; 11] = [
    "id",
    "user",
    "account",
    "partition",
    "name",
    "elapsed_s",
    "gpus",
    "idle_gpus",
    "idle_s",
    "unmeasured_gpus",
    "busy_cores",
];

fn cells(seen: &Sighting) -> [Value; COLUMNS.len()] {
    let submission = &seen.job.submission;
    [
        json!(seen.job.id.to_string()),
        json!(submission.user),
        json!(submission.account),
        json!(submission.partition),
        json!(submission.name),
        json!(seen.job.elapsed.0 as u64),
        json!(seen.gpus),
        json!((seen.unmeasured < seen.gpus).then_some(seen.idle.len())),
        json!(seen.idle_for().map(|idle| idle.0 as u64)),
        json!(seen.unmeasured),
        json!(seen.busy_cores.map(rounded)),
    ]
}

pub fn json(sightings: &[Sighting]) -> Value {
    let entry = |seen| COLUMNS.into_iter().zip(cells(seen)).collect::<Value>();
    json!({
        "schema": SCHEMA,
        "jobs_with_gpus": sightings.len(),
        "idle": idle(sightings).map(entry).collect::<Value>(),
        "unmeasured": unmeasured(sightings).map(entry).collect::<Value>(),
    })
}

pub fn csv(sightings: &[Sighting]) -> io::Result<String> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(COLUMNS)?;
    for seen in sightings.iter().filter(|seen| !seen.idle.is_empty() || seen.unmeasured > 0) {
        table.write_record(cells(seen).map(|cell| match cell {
            Value::String(text) => text_cell(&text),
            Value::Null => String::new(),
            number => number.to_string(),
        }))?;
    }
    finish(table)
}
