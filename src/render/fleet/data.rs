//! The cluster report for programs and spreadsheets. Keys and columns are only ever added.

use std::io::{self, Write};

use serde::Serializer;
use serde_json::{Value, json};

use super::{FleetReport, WORKLOADS, commonest, taker};
use crate::history::fleet::{
    AdviceTaken, Fleet, Held, JobLine, Line, TakenCut, Tally, Uptake, Waste, Week, WorkloadTally,
};
use crate::model::{JobId, Resource, RuleId};
use crate::render::json::{SCHEMA, rounded};
use crate::render::spreadsheet::{finish, text_cell};
use crate::render::verdict::key;

const UNITS: [&str; 3] = ["gpu_hours", "core_hours", "gib_hours"];

fn billing_hours(tally: &Tally, fleet: &Fleet) -> Option<f64> {
    fleet.has_billing.then(|| rounded(tally.billing_hours))
}

fn worst_of(line: &Line) -> Vec<String> {
    line.jobs.wasteful().map(|job| job.id.to_string()).collect()
}

fn worst_in(workload: &WorkloadTally) -> Vec<String> {
    workload.worst_jobs.wasteful().map(JobId::to_string).collect()
}

/// A line for each group, for each of the most wasteful workloads, for each job if those were asked for, and for the total.
pub fn csv(report: &FleetReport) -> io::Result<String> {
    let mut table = csv::Writer::from_writer(Vec::new());
    let first = ["kind", "name", "user", "jobs", "measured_jobs"].map(String::from);
    let hours = UNITS.map(|unit| ["held", "measured", "used"].map(|part| format!("{unit}_{part}")));
    let freeable = UNITS.map(|unit| format!("{unit}_freeable"));
    let last = ["billing_hours", "worst_jobs"].map(String::from);
    table.write_record([&first[..], &hours.concat(), &["findings".into()], &freeable, &last].concat())?;

    let fleet = &report.fleet;
    let mut write = |kind: &str, name: &str, user: &str, tally: &Tally, worst_jobs: Vec<String>| {
        let cell = |hours: Option<f64>| hours.map(|hours| rounded(hours).to_string()).unwrap_or_default();
        let first = [
            kind.into(),
            text_cell(name),
            text_cell(user),
            tally.jobs.to_string(),
            tally.measured_jobs.to_string(),
        ];
        let hours = tally
            .resources()
            .map(|held| [Some(held.hours), Some(held.measured), held.if_measured(held.used)].map(cell));
        let freeable = tally.resources().map(|held| cell(held.if_measured(held.freeable)));
        let last = [cell(billing_hours(tally, fleet)), worst_jobs.join(" ")];
        table.write_record(
            [&first[..], &hours.concat(), &[text_cell(&commonest(tally))], &freeable, &last].concat(),
        )
    };
    for (name, line) in fleet.lines() {
        write(fleet.by.name(), name, "", &line.tally, worst_of(line))?;
        for job in line.jobs.all().filter(|_| report.shows_jobs) {
            write("job", &job.workload, &job.user, &job.tally, vec![job.id.to_string()])?;
        }
    }
    for workload in fleet.workloads.most_wasteful(WORKLOADS) {
        write("workload", &workload.name, &workload.user, &workload.tally, worst_in(workload))?;
    }
    write("total", "", "", &fleet.total, Vec::new())?;
    finish(table)
}

fn held_json(held: Held) -> Value {
    json!({
        "held": rounded(held.hours),
        "measured": rounded(held.measured),
        "used": held.if_measured(held.used).map(rounded),
        "freeable": held.if_measured(held.freeable).map(rounded),
    })
}

/// Returns the tally's keys together with those of `more`.
fn tally_json(tally: &Tally, fleet: &Fleet, mut more: Value) -> Value {
    let finding = |(rule, jobs): (RuleId, u32)| json!({"rule": rule.name(), "jobs": jobs});
    more["jobs"] = tally.jobs.into();
    more["measured_jobs"] = tally.measured_jobs.into();
    for (unit, held) in UNITS.into_iter().zip(tally.resources()) {
        more[unit] = held_json(held);
    }
    more["billing_hours"] = billing_hours(tally, fleet).into();
    more["findings"] = tally.findings().into_iter().map(finding).collect();
    more
}

/// The rows are written one at a time, since with their jobs they can be many.
pub fn write_json(report: &FleetReport, out: &mut impl Write) -> io::Result<()> {
    let fleet = &report.fleet;
    let job = |job: &JobLine| {
        let next_request: Vec<&str> = job.next_request.split_whitespace().collect();
        let about = json!({"id": job.id.to_string(), "user": job.user, "name": job.workload, "next_request": next_request});
        tally_json(&job.tally, fleet, about)
    };
    let line = |(name, line): (&str, &Line)| {
        let runs = report.shows_jobs.then(|| line.jobs.all().map(job).collect::<Value>());
        tally_json(&line.tally, fleet, json!({"name": name, "worst_jobs": worst_of(line), "runs": runs}))
    };
    let workload = |workload: &WorkloadTally| {
        let about = json!({"name": workload.name, "user": workload.user, "worst_jobs": worst_in(workload)});
        tally_json(&workload.tally, fleet, about)
    };
    let week = |week: &Week| {
        tally_json(&week.tally, fleet, json!({"monday": week.monday.to_string(), "partial": week.is_partial}))
    };
    let finding = |(rule, Waste(hours)): (RuleId, Waste)| {
        let [gpus, cores, memory] = hours.map(rounded);
        json!({"rule": rule.name(), "jobs": fleet.total.jobs_with(rule), "gpu_hours": gpus, "core_hours": cores, "gib_hours": memory})
    };
    let rest = json!({
        "schema": SCHEMA,
        "by": fleet.by.name(),
        "source": report.source.key(),
        "since": fleet.period.since.map(|time| time.0 as u64),
        "until": fleet.period.until.map(|time| time.0 as u64),
        "total": tally_json(&fleet.total, fleet, json!({})),
        "workloads": fleet.workloads.most_wasteful(WORKLOADS).into_iter().map(workload).collect::<Value>(),
        "workloads_thinned": fleet.workloads.is_thinned,
        "costliest_findings": fleet.costliest_findings().into_iter().map(finding).collect::<Value>(),
        "weeks": fleet.weeks.all().map(week).collect::<Value>(),
        "advice": report.advice.as_ref().map(|advice| advice_json(advice, fleet)),
    });
    out.write_all(b"{\"rows\":")?;
    serde_json::Serializer::new(&mut *out).collect_seq(fleet.lines().into_iter().map(line))?;
    for (key, value) in rest.as_object().into_iter().flatten() {
        write!(out, ",\"{key}\":{value}")?;
    }
    out.write_all(b"}\n")
}

fn advice_json(advice: &AdviceTaken, fleet: &Fleet) -> Value {
    let freed = |resource, uptake: Uptake| (resource != Resource::Time).then(|| rounded(uptake.freed));
    let cut = |cut: &TakenCut| {
        let (user, name) = taker(cut, fleet);
        json!({
            "user": user,
            "name": name,
            "resource": key(cut.resource),
            "from": cut.from as u64,
            "to": cut.to as u64,
            "runs": cut.uptake.runs,
            "harmed_runs": cut.uptake.harmed_runs,
            "freed_hours": freed(cut.resource, cut.uptake),
        })
    };
    let mut all = json!({"cuts": advice.cuts.iter().map(cut).collect::<Value>()});
    for (resource, uptake) in Resource::ALL.into_iter().zip(advice.by_resource) {
        all[key(resource)] = json!({
            "advised": uptake.advised,
            "ran_again": uptake.ran_again,
            "taken": uptake.taken,
            "runs": uptake.runs,
            "harmed_runs": uptake.harmed_runs,
            "freed_hours": freed(resource, uptake),
        });
    }
    all
}
