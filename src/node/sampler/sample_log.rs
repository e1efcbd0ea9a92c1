//! `--gpu-sample-log`: the sampler's side, which never waits, and the writer, which runs as the user.
#![forbid(unsafe_code)]

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufRead, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::format::as_frozen;
use crate::measure::gpu::SampleRow;
use crate::model::{Bytes, Failure, Identity};
use crate::node::log;
use crate::sys::child::Background;
use crate::sys::clock::{self, Deadline};
use crate::sys::{child, own_program, self_limits, socket};

const HEADER: &str = "timestamp, index, uuid, name, utilization.gpu [%], memory.used [MiB], memory.total [MiB], power.draw [W], temperature.gpu\n";
const FULL: &str = "# rightsize: the log has reached the site's size limit and ends here\n";
const MAX_LOGS: usize = 16;
/// The task opens the file just before it runs.
const OPEN_TIME: Duration = Duration::from_secs(120);
const FLUSH_TIME: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub struct WriterSetup {
    #[serde(with = "as_frozen")]
    owner: Identity,
    #[serde(with = "as_frozen")]
    max_size: Bytes,
}

struct Log {
    name: String,
    rows: PipeWriter,
    writer: Background,
}

pub struct Logs {
    job: u32,
    max_size: Bytes,
    open: Vec<Log>,
    closing: Vec<Background>,
}

impl Logs {
    pub fn new(job: u32, max_size: Bytes) -> Self {
        Self { job, max_size, open: Vec::new(), closing: Vec::new() }
    }

    /// `file` is the socket in which the opened file will wait. Steps that name the same file share one writer.
    pub fn open(&mut self, name: &str, file: OwnedFd, owner: &Identity) {
        if self.open.len() + self.closing.len() < MAX_LOGS && self.open.iter().all(|log| log.name != name) {
            let start = || -> io::Result<Log> {
                let setup =
                    serde_json::to_string(&WriterSetup { owner: owner.clone(), max_size: self.max_size })?;
                let (reader, rows) = io::pipe()?;
                rustix::io::ioctl_fionbio(&rows, true)?;
                let writer =
                    Background::start(own_program::in_role("log").arg(setup).stdin(reader).stdout(file))?;
                Ok(Log { name: name.into(), rows, writer })
            };
            self.open.extend(start().inspect_err(|error| log_loss(self.job, &error.to_string())).ok());
        }
    }

    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    /// A writer that has fallen a pipe's length behind loses whole rows.
    pub fn write(&mut self, rows: &[SampleRow]) {
        for log in &mut self.open {
            for row in rows {
                let _ = log.rows.write(format_row(row).as_bytes());
            }
        }
    }

    pub fn close_unless(&mut self, is_wanted: impl Fn(&str) -> bool) {
        self.closing.extend(self.open.extract_if(.., |log| !is_wanted(&log.name)).map(|log| log.writer));
        self.closing.retain_mut(|writer| {
            let outcome = writer.outcome();
            if let Some(Err(failure)) = &outcome {
                log_loss(self.job, &failure.cause);
            }
            outcome.is_none()
        });
    }

    pub fn close_all(&mut self) {
        self.close_unless(|_| false);
        let deadline = Deadline::after(FLUSH_TIME);
        for writer in &mut self.closing {
            child::end_by(&mut writer.child, deadline);
        }
    }
}

fn log_loss(job: u32, cause: &str) {
    log::failure(job, Failure::SampleLog, &format!("the sample log was not written to its end: {cause}"));
}

/// In nvidia-smi's form, but with milliseconds since 1970 first: the writer knows the time zone.
fn format_row(row: &SampleRow) -> String {
    fn cell(value: Option<impl Display>, unit: &str) -> String {
        value.map_or_else(|| "[N/A]".into(), |value| format!("{value}{unit}"))
    }
    let cells = [
        ((clock::now().0 * 1000.0) as i64).to_string(),
        row.device.index.to_string(),
        row.device.uuid.clone(),
        row.device.name.replace(',', " "),
        cell(row.sample.utilization.map(|share| (share * 100.0).round()), " %"),
        cell(row.sample.memory.map(Bytes::whole_mib), " MiB"),
        cell(row.device.memory_total.map(Bytes::whole_mib), " MiB"),
        cell(row.sample.power_w.map(|watts| format!("{watts:.2}")), " W"),
        cell(row.sample.celsius, ""),
    ];
    cells.join(", ") + "\n"
}

/// The `log` role. Rows come on standard input, and the file through the socket on standard output.
pub fn write(setup: &WriterSetup) -> Result<()> {
    let zone = TimeZone::system();
    setup.owner.become_irrevocably()?;
    self_limits::die_with_parent();
    Deadline::after(OPEN_TIME).until_readable(io::stdout()).context("the file could not be opened")?;
    // The step has ended without sending a file, and its task has told the user why.
    let Some(file) = socket::receive(io::stdout(), 16)?.1.pop() else { return Ok(()) };
    let mut file = File::from(file);
    if file.metadata()?.len() == 0 {
        file.write_all(HEADER.as_bytes())?;
    }
    let mut size = file.metadata()?.len();
    let room = setup.max_size.0.saturating_sub(FULL.len() as u64);
    for row in io::stdin().lock().lines() {
        let row = row?;
        let (millis, rest) = row.split_once(',').context("a row has no time")?;
        let time = zone.to_datetime(Timestamp::from_millisecond(millis.parse()?)?);
        let line = format!("{},{rest}\n", time.strftime("%Y/%m/%d %H:%M:%S%.3f"));
        if size + line.len() as u64 > room {
            return Ok(file.write_all(if size <= room { FULL.as_bytes() } else { b"" })?);
        }
        file.write_all(line.as_bytes())?;
        size += line.len() as u64;
    }
    Ok(())
}
