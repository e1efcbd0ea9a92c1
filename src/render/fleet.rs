//! What a cluster's jobs held and used, as text, CSV and JSON.

use std::io;

use serde_json::{Value, json};

use super::json::{SCHEMA, rounded};
use super::page::{Page, shorten, shorten_start};
use super::spreadsheet::{finish, text_cell};
use crate::history::fleet::{Fleet, Held, Tally};
use crate::words::{count, list, percent};

pub const WORKLOADS: usize = 10;
pub const UNITS: [&str; 3] = ["GPU-hours", "core-hours", "GiB-hours"];

pub struct FleetReport {
    pub fleet: Fleet,
    /// What the rows are, such as `user`.
    pub by: &'static str,
    /// Such as "the last 7 days".
    pub period: String,
}

pub fn resources(tally: &Tally) -> [Held; 3] {
    [tally.gpus, tally.cores, tally.memory]
}

pub fn hours(hours: f64) -> String {
    match hours {
        0.0 => "0".into(),
        ..0.05 => "<0.1".into(),
        ..99.95 => format!("{hours:.1}"),
        _ => format!("{hours:.0}"),
    }
}

fn share(share: Option<f64>) -> String {
    share.map_or_else(|| "-".into(), percent)
}

pub fn coverage(total: &Tally) -> String {
    let unseen = total.gpus.share_measured().filter(|&share| share < 0.995);
    let gpus = unseen.map(|share| format!(" {} of the GPU-hours were measured.", percent(share)));
    format!(
        "{}, of which {} ({}) measured in full.{} \"Used\" is a share of what was measured; memory counts at each job's peak.",
        count(total.jobs, "job"),
        total.measured_jobs,
        percent(total.share_measured()),
        gpus.unwrap_or_default()
    )
}

/// "3.2 GPU-hours, 35 core-hours and 340 GiB-hours", of those that were measured.
pub fn idle(tally: &Tally) -> String {
    let parts = resources(tally).into_iter().zip(UNITS);
    list(parts.filter_map(|(held, unit)| Some(format!("{} {unit}", hours(held.idle()?)))))
}

pub fn commonest(tally: &Tally) -> String {
    let findings = tally.findings().into_iter().take(3).map(|(rule, jobs)| format!("{rule} ({jobs})"));
    findings.collect::<Vec<_>>().join(", ")
}

pub fn write_workloads(fleet: &Fleet, most: usize, page: &mut Page) {
    for (user, name, tally) in fleet.most_wasteful(most) {
        page.line(format!(
            "* {}: {}, {}",
            shorten(user, 16),
            shorten_start(name, 44),
            count(tally.jobs, "job")
        ));
        let findings =
            Some(commonest(tally)).filter(|text| !text.is_empty()).map(|text| format!(" Findings: {text}."));
        page.paragraph("  ", format!("Idle: {}.{}", idle(tally), findings.unwrap_or_default()));
    }
}

pub fn text(report: &FleetReport) -> String {
    let mut page = Page::default();
    let fleet = &report.fleet;
    page.banner(format!("rightsize: cluster, {}", report.period));
    page.wrap("", "", coverage(&fleet.total));
    page.gap();
    page.line(format!("{:32}{:>16}{:>16}{:>16}", "", UNITS[0], UNITS[1], UNITS[2]));
    page.line(format!(
        "{:<16}{:>7}{:>9}{}",
        format!("By {}", report.by),
        "Jobs",
        "Measured",
        format!("{:>11}{:>5}", "held", "used").repeat(3)
    ));
    for (name, tally) in fleet.rows().into_iter().chain([("All", &fleet.total)]) {
        let cells =
            resources(tally).map(|held| format!("{:>11}{:>5}", hours(held.hours), share(held.share_used())));
        page.line(format!(
            " {:<15}{:>7}{:>9}{}",
            shorten(name, 15),
            tally.jobs,
            percent(tally.share_measured()),
            cells.concat()
        ));
    }
    if !fleet.most_wasteful(1).is_empty() {
        page.gap();
        page.line("The most wasteful workloads:");
        write_workloads(fleet, WORKLOADS, &mut page);
    }
    if !fleet.total.findings().is_empty() {
        page.gap();
        page.paragraph("", format!("The commonest findings: {}.", commonest(&fleet.total)));
    }
    page.banner("end rightsize");
    page.finish()
}

/// A row for each group, for each of the most wasteful workloads, and for the total.
pub fn csv(report: &FleetReport) -> io::Result<String> {
    let mut table = csv::Writer::from_writer(Vec::new());
    let columns = ["gpu_hours", "core_hours", "gib_hours"]
        .map(|unit| ["held", "measured", "used"].map(|part| format!("{unit}_{part}")));
    let first = ["kind", "name", "user", "jobs", "measured_jobs"].map(String::from);
    table.write_record(first.into_iter().chain(columns.concat()).chain(["findings".into()]))?;
    let fleet = &report.fleet;
    let rows = fleet.rows().into_iter().map(|(name, tally)| (report.by, name, "", tally));
    let workloads =
        fleet.most_wasteful(WORKLOADS).into_iter().map(|(user, name, tally)| ("workload", name, user, tally));
    for (kind, name, user, tally) in rows.chain(workloads).chain([("total", "", "", &fleet.total)]) {
        let first = [
            kind.into(),
            text_cell(name),
            text_cell(user),
            tally.jobs.to_string(),
            tally.measured_jobs.to_string(),
        ];
        let figures = resources(tally).map(|held| {
            [Some(held.hours), Some(held.measured), used(held)]
                .map(|hours| hours.map(|hours| rounded(hours).to_string()).unwrap_or_default())
        });
        table
            .write_record(first.into_iter().chain(figures.concat()).chain([text_cell(&commonest(tally))]))?;
    }
    finish(table)
}

fn used(held: Held) -> Option<f64> {
    held.share_used().map(|_| held.used)
}

fn tally_json(tally: &Tally) -> Value {
    let [gpus, cores, memory] = resources(tally).map(|held| json!({"held": rounded(held.hours), "measured": rounded(held.measured), "used": used(held).map(rounded)}));
    let findings = tally.findings().into_iter().map(|(rule, jobs)| json!({"rule": rule, "jobs": jobs}));
    json!({
        "jobs": tally.jobs,
        "measured_jobs": tally.measured_jobs,
        "gpu_hours": gpus,
        "core_hours": cores,
        "gib_hours": memory,
        "findings": findings.collect::<Value>(),
    })
}

pub fn json(report: &FleetReport) -> Value {
    let named = |name: &str, tally| {
        let mut value = tally_json(tally);
        value["name"] = name.into();
        value
    };
    let workload = |(user, name, tally): (&str, &str, _)| {
        let mut value = named(name, tally);
        value["user"] = user.into();
        value
    };
    json!({
        "schema": SCHEMA,
        "by": report.by,
        "total": tally_json(&report.fleet.total),
        "rows": report.fleet.rows().into_iter().map(|(name, tally)| named(name, tally)).collect::<Value>(),
        "workloads": report.fleet.most_wasteful(WORKLOADS).into_iter().map(workload).collect::<Value>(),
    })
}
