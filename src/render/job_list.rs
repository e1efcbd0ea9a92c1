//! A line for each of many jobs, with the shares of its request that it used.

use super::page::{columns, shorten};
use super::runs::gpu_load;
use crate::advice::Finding;
use crate::model::{MemoryTotal, Run};
use crate::words::percent;

/// Each column's heading and width. The first three are text, and the others figures.
const COLUMNS: [(&str, usize); 8] = [
    ("Job", 14),
    ("Name", 16),
    ("State", 13),
    ("Elapsed", 11),
    ("Time", 5),
    ("CPU", 5),
    ("Mem", 5),
    ("GPU", 5),
];
const TEXT_COLUMNS: usize = 3;
const SPACES: &str = "                ";

pub fn job_lines_header() -> String {
    line(COLUMNS.map(|(heading, _)| heading), ["Findings"].into_iter())
}

pub fn job_line(job: &Run, findings: &[Finding]) -> String {
    let [time, cpu, memory, gpu] = [
        if job.has_run() {
            job.time_limit().and_then(|limit| job.known_elapsed()?.share_of(limit))
        } else {
            None
        },
        job.cpu().value().and_then(|cpu| cpu.efficiency),
        job.memory().value().filter(|memory| memory.is_known()).and_then(MemoryTotal::share),
        gpu_load(job),
    ]
    .map(|share| share.map(percent));
    let [time, cpu, memory, gpu] = [&time, &cpu, &memory, &gpu].map(|share| share.as_deref().unwrap_or("-"));
    let name = shorten(job.submission.shown_name(), 16);
    let elapsed = job.known_elapsed().map_or_else(|| "-".into(), |elapsed| elapsed.to_string());
    let cells = [&job.id.to_string(), &name, job.state.name(), &elapsed, time, cpu, memory, gpu];
    line(cells, findings.iter().map(|finding| finding.rule.name()))
}

/// `format!` would pad the cells a character at a time, which shows over 100,000 lines.
fn line<'a>(cells: [&str; COLUMNS.len()], last: impl Iterator<Item = &'a str>) -> String {
    let mut line = String::with_capacity(160);
    for (index, (cell, (_, width))) in cells.into_iter().zip(COLUMNS).enumerate() {
        let padding = &SPACES[..width.saturating_sub(columns(cell))];
        line.extend(if index < TEXT_COLUMNS { [cell, padding, " "] } else { [padding, cell, " "] });
    }
    line.extend(last.flat_map(|word| [" ", word]));
    line.truncate(line.trim_end().len());
    line + "\n"
}
