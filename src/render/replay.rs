//! What a replay found, as text, CSV and JSON.

use serde_json::{Value, json};

use super::fleet::hours;
use super::json::{SCHEMA, rounded};
use super::page::Page;
use crate::history::replay::{PastRun, Replay, Score, Sizing};
use crate::words::{count, percent};

pub const CSV_HEADER: &str = "job,memory_bytes,time_limit_s,own_memory_bytes,own_time_limit_s,memory_peak_bytes,\
    elapsed_s,state,memory_risk,time_risk\n";

pub fn text(replay: &Replay) -> String {
    let mut page = Page::default();
    page.banner("rightsize: replay");
    page.paragraph(
        "",
        format!(
            "{} of {}, each sized from those that had ended before it.",
            count(replay.runs.len(), "run"),
            count(replay.workloads, "workload")
        ),
    );
    write_score(
        "Memory",
        "GiB-hours",
        &replay.memory,
        "a peak and a request (MaxRSS and AllocTRES)",
        &mut page,
    );
    write_score("Time limits", "core-hours", &replay.time, "a time limit (Timelimit)", &mut page);
    page.gap();
    page.paragraph(
        "",
        "Only runs that completed are scored, and one that would have failed is charged for a second try. \
        Accounting's peaks are taken as exact, though its polling can miss a brief one. Unused time is not \
        charged: it only delays a job's start.",
    );
    page.banner("end rightsize");
    page.finish()
}

fn write_score(title: &str, unit: &str, score: &Score, needed: &str, page: &mut Page) {
    page.gap();
    let Some(share_failed) = score.share_failed() else {
        return page.paragraph("", format!("{title}: not scored, since no run completed with {needed}."));
    };
    let left = score.share_left().map(|share| format!(" ({})", percent(share))).unwrap_or_default();
    let freed = score.unused - score.unused_with_advice;
    let rows = [
        ("Runs cut", format!("{} of {}", score.cut, score.runs)),
        ("Unused as it was", format!("{} {unit}", hours(score.unused))),
        ("Unused with advice", format!("{} {unit}{left}", hours(score.unused_with_advice))),
        (if freed < 0.0 { "Lost" } else { "Freed" }, format!("{} {unit}", hours(freed.abs()))),
        (
            "Would have failed",
            format!(
                "{} ({:.2}%); the stated risks add up to {:.1}",
                count(score.failed, "run"),
                share_failed * 100.0,
                score.expected_failures
            ),
        ),
    ];
    page.line(title);
    for (label, value) in rows {
        page.line(format!("  {label:<20}{value}"));
    }
}

/// No cell holds a user's text. One whose figure is not known is empty.
pub fn csv_row(run: &PastRun, sizing: Sizing) -> String {
    let cell = |figure: Option<f64>| figure.map(|figure| figure.to_string()).unwrap_or_default();
    let sizes = [
        sizing.memory().or(run.memory()).map(|memory| memory.0 as f64),
        sizing.time_limit().or(run.time_limit()).map(|limit| limit.0),
        run.memory().map(|memory| memory.0 as f64),
        run.time_limit().map(|limit| limit.0),
        run.peak().map(|peak| peak.0 as f64),
        Some(run.elapsed().0),
    ];
    let risks = [sizing.memory_risk, sizing.time_risk].map(|risk| cell((risk > 0.0).then(|| rounded(risk))));
    format!("{},{},{},{}\n", run.id, sizes.map(cell).join(","), run.state, risks.join(","))
}

pub fn json(replay: &Replay) -> Value {
    let score = |score: &Score, unit: &str| {
        json!({
            "runs": score.runs,
            "runs_cut": score.cut,
            "runs_failed": score.failed,
            "share_failed": score.share_failed().map(rounded),
            "expected_failures": rounded(score.expected_failures),
            "unit": unit,
            "unused": (score.runs > 0).then(|| rounded(score.unused)),
            "unused_with_advice": (score.runs > 0).then(|| rounded(score.unused_with_advice)),
            "share_left": score.share_left().map(rounded),
        })
    };
    json!({
        "schema": SCHEMA,
        "runs": replay.runs.len(),
        "workloads": replay.workloads,
        "memory": score(&replay.memory, "GiB-hours"),
        "time": score(&replay.time, "core-hours"),
    })
}
