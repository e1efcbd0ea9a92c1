//! Row format 1: one flat JSON object for each run, in the site's store, in syslog and in exports.
//!
//! Every key is always written, so that a table's columns are the same in each line. `null` means unknown.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::record_v1::BadLine;
use crate::model::{Cuts, Holding, JobId, JobState, RunRow, Seconds, UnixTime, Use};

const FORMAT: u32 = 1;
/// Every row that we write begins so.
const OPENING: &str = "{\"rightsize_run\":";
/// No run ends after the year 2106, which is as far as Slurm's own times go.
const LAST_SECOND: f64 = u32::MAX as f64;

/// Serde borrows a string only where that is the field's whole type, and not inside an `Option`.
#[derive(Serialize, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Serialize, Deserialize)]
pub struct RowForm<'a> {
    rightsize_run: u32,
    #[serde(borrow)]
    cluster: Option<Text<'a>>,
    job: Text<'a>,
    job_raw: u32,
    user: Option<Text<'a>>,
    account: Option<Text<'a>>,
    partition: Option<Text<'a>>,
    qos: Option<Text<'a>>,
    workload: Text<'a>,
    workload_key: Text<'a>,
    state: Text<'a>,
    started_at: Option<u32>,
    ended_at: Option<u32>,
    elapsed_s: f64,
    time_limit_s: Option<u64>,
    nodes: u32,
    billing: Option<u32>,
    gpu_type: Option<Text<'a>>,
    gpus: Option<u32>,
    gpus_measured: u32,
    gpus_used: Option<f64>,
    gpus_freeable: Option<f64>,
    cpus: Option<u32>,
    cpus_used: Option<f64>,
    cpus_freeable: Option<f64>,
    memory_bytes: Option<u64>,
    memory_used_bytes: Option<u64>,
    memory_freeable_bytes: Option<u64>,
    findings: Text<'a>,
    advice_given: bool,
    next_request: Text<'a>,
    next_gpus: Option<u32>,
    next_cpus: Option<u32>,
    next_memory_bytes: Option<u64>,
    next_time_limit_s: Option<u64>,
    tool_request: Option<Text<'a>>,
    /// Only an export has it: how much of the run falls within the export's period.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    hours: Option<f64>,
}

#[derive(Deserialize)]
struct Head {
    rightsize_run: u32,
}

impl<'a> RowForm<'a> {
    /// All text that a user or a site has chosen passes through `escape`.
    pub fn of(row: &'a RunRow<'_>, escape: fn(&str) -> Cow<'_, str>) -> Self {
        let text = |text: &'a Option<Cow<'_, str>>| text.as_deref().map(|text| Text(escape(text)));
        let time = |time: UnixTime| Some(time.0 as u32).filter(|_| row.started_at.0 > 0.0);
        let count = |count: Option<f64>| count.map(|count| count as u32);
        let whole = |size: Option<f64>| size.map(|size| size.round() as u64);
        let short = |figure: f64| (figure * 1e4).round() / 1e4;
        let used = |holding: Holding| holding.measured.map(|measured| short(measured.used));
        let freeable = |holding: Holding| holding.measured.map(|measured| short(measured.freeable));
        Self {
            rightsize_run: FORMAT,
            cluster: text(&row.cluster),
            job: Text(row.id.to_string().into()),
            job_raw: row.id.raw,
            user: text(&row.user),
            account: text(&row.account),
            partition: text(&row.partition),
            qos: text(&row.qos),
            workload: Text(escape(&row.workload)),
            // The letter keeps a spreadsheet or a database from taking it for a number.
            workload_key: Text(format!("w{:016x}", row.workload_key).into()),
            state: Text(row.state.name().into()),
            started_at: time(row.started_at),
            ended_at: time(row.ended_at),
            elapsed_s: short(row.elapsed.0),
            time_limit_s: whole(row.time_limit.map(|limit| limit.0)),
            nodes: row.nodes,
            billing: row.billing,
            gpu_type: text(&row.gpu_type),
            gpus: count(row.gpus.held),
            gpus_measured: row.gpus.measured.map_or(0, |gpus| gpus.of as u32),
            gpus_used: used(row.gpus),
            gpus_freeable: freeable(row.gpus),
            cpus: count(row.cores.held),
            cpus_used: used(row.cores),
            cpus_freeable: freeable(row.cores),
            memory_bytes: whole(row.memory.held),
            memory_used_bytes: whole(used(row.memory)),
            memory_freeable_bytes: whole(freeable(row.memory)),
            findings: Text(escape(&row.findings)),
            advice_given: row.was_given,
            next_request: Text(escape(&row.next_request)),
            next_gpus: count(row.cuts.gpus),
            next_cpus: count(row.cuts.cores),
            next_memory_bytes: whole(row.cuts.memory),
            next_time_limit_s: whole(row.cuts.time),
            tool_request: text(&row.tool_request),
            hours: None,
        }
    }

    pub fn with_hours(self, hours: f64) -> Self {
        Self { hours: Some(hours), ..self }
    }

    /// Returns `None` if the figures cannot be those of any run.
    fn into_row(self) -> Option<RunRow<'a>> {
        let text = |text: Option<Text<'a>>| text.map(|text| text.0);
        let count = |count: Option<u32>| count.map(f64::from);
        let size = |size: Option<u64>| size.map(|size| size as f64);
        let (cpus, memory) = (count(self.cpus), size(self.memory_bytes));
        let started_at = UnixTime(count(self.started_at).unwrap_or(0.0));
        let ended_at = UnixTime(count(self.ended_at).unwrap_or(started_at.0 + self.elapsed_s));
        let is_possible = (0.0..LAST_SECOND).contains(&self.elapsed_s)
            && (started_at.0..=LAST_SECOND).contains(&ended_at.0);
        is_possible.then_some(())?;
        Some(RunRow {
            id: JobId { raw: self.job_raw, ..JobId::parse(&self.job.0)? },
            cluster: text(self.cluster),
            user: text(self.user),
            account: text(self.account),
            partition: text(self.partition),
            qos: text(self.qos),
            workload: self.workload.0,
            workload_key: u64::from_str_radix(self.workload_key.0.strip_prefix('w')?, 16).ok()?,
            state: JobState::parse(&self.state.0).unwrap_or(JobState::Ended),
            started_at,
            ended_at,
            elapsed: Seconds(self.elapsed_s),
            time_limit: size(self.time_limit_s).map(Seconds),
            nodes: self.nodes,
            billing: self.billing,
            gpu_type: text(self.gpu_type),
            gpus: holding(
                count(self.gpus),
                Some(self.gpus_measured.into()),
                self.gpus_used,
                self.gpus_freeable,
            )?,
            cores: holding(cpus, cpus, self.cpus_used, self.cpus_freeable)?,
            memory: holding(memory, memory, size(self.memory_used_bytes), size(self.memory_freeable_bytes))?,
            findings: self.findings.0,
            next_request: self.next_request.0,
            tool_request: text(self.tool_request),
            cuts: Cuts {
                gpus: count(self.next_gpus),
                cores: count(self.next_cpus),
                memory: size(self.next_memory_bytes),
                time: size(self.next_time_limit_s),
            },
            was_given: self.advice_given,
        })
    }
}

/// Returns `None` unless each part lies within its whole.
fn holding(held: Option<f64>, of: Option<f64>, used: Option<f64>, freeable: Option<f64>) -> Option<Holding> {
    let measured = used.zip(freeable).map(|(used, freeable)| Use { of: of.unwrap_or(0.0), used, freeable });
    let is_possible = |Use { of, used, freeable }| {
        of <= held.unwrap_or(0.0) && (0.0..=of).contains(&used) && (0.0..=of).contains(&freeable)
    };
    measured.is_none_or(is_possible).then_some(Holding { held, measured })
}

/// Returns the row's line, without a line break.
pub fn write(row: &RunRow<'_>) -> String {
    serde_json::to_string(&RowForm::of(row, |text| text.into())).unwrap_or_default()
}

/// Reads the row that ends `line`. What comes before it may be a log's own words, or a row that was torn.
pub fn read(line: &str) -> Result<RunRow<'_>, BadLine> {
    let from = |start: Option<usize>| &line[start.unwrap_or(line.len())..];
    let json = from(line.find('{'));
    let form = serde_json::from_str::<RowForm<'_>>(json)
        .or_else(|_| serde_json::from_str(from(line.rfind(OPENING))));
    match form {
        Ok(form) if form.rightsize_run == FORMAT => form.into_row().ok_or(BadLine::NotARecord),
        _ => match serde_json::from_str(json) {
            Ok(Head { rightsize_run }) if rightsize_run > FORMAT => Err(BadLine::LaterFormat(rightsize_run)),
            _ => Err(BadLine::NotARecord),
        },
    }
}
