//! A cluster's jobs on a page.

use maud::{Markup, html};

use super::{chart, document};
use crate::history::fleet::{AdviceTaken, Fleet, Tally, Week};
use crate::render::fleet::{
    FINDINGS, FleetReport, PARTIAL_WEEK, THINNED, UNITS, UPTAKE_HEADINGS, UPTAKE_LEGEND, WORKLOADS, amounts,
    commonest, coverage, cut_in_words, hours, ids, legend, or_dash, rule_names, taker, telling_findings,
    uptake_cells, verdict, week_name,
};
use crate::words::percent;

pub fn fleet(report: &FleetReport) -> String {
    let title = format!("Cluster, {}", report.period);
    let fleet = &report.fleet;
    let lines = fleet
        .lines()
        .into_iter()
        .map(|(name, line)| (name.into(), &line.tally, ids(line.jobs.wasteful().map(|job| job.id))));
    document(
        &title,
        &html! {
            h1 { (title) }
            section.verdict.tip {
                h2 { (verdict(&fleet.total)) }
                p { (coverage(report)) }
                @if !fleet.total.findings().is_empty() { p { "The commonest findings: " (commonest(&fleet.total)) "." } }
            }
            (trend(fleet))
            h2 { "By " (fleet.by.name()) }
            (table(lines.chain([("All".into(), &fleet.total, String::new())]), "Worst jobs", fleet.has_billing))
            p.soft { (legend()) }
            (workloads(fleet))
            (findings(fleet))
            @if let Some(advice) = &report.advice { (uptake(advice, fleet)) }
            @if report.shows_jobs { (jobs(fleet)) }
        },
    )
}

/// Each line has a name, a tally, and the text of a last column.
fn table<'a>(
    lines: impl Iterator<Item = (String, &'a Tally, String)>,
    last: &str,
    has_billing: bool,
) -> Markup {
    html! { div.wide { table.dense {
        tr {
            th {} th { "Jobs" } th { "Measured" }
            @for unit in UNITS { th { (unit) } th { "used" } th { "free" } }
            @if has_billing { th { "Billing-hours" } }
            th { (last) }
        }
        @for (name, tally, last) in lines {
            tr {
                td.name { (name) } td { (tally.jobs) } td { (percent(tally.share_measured())) }
                @for held in tally.resources() {
                    td { (hours(held.hours)) }
                    td { (or_dash(held.share_used(), percent)) }
                    td { strong { (or_dash(held.if_measured(held.freeable), hours)) } }
                }
                @if has_billing { td { (hours(tally.billing_hours)) } }
                td.ids { (last) }
            }
        }
    } } }
}

fn workloads(fleet: &Fleet) -> Markup {
    let workloads = fleet.workloads.most_wasteful(WORKLOADS);
    html! { @if !workloads.is_empty() {
        h2 { "The most wasteful workloads" }
        div.wide { table.dense {
            tr { th { "User" } th { "Workload" } th { "Jobs" } th { "Could be freed" } th { "Findings" } th { "Worst jobs" } }
            @for workload in workloads {
                tr {
                    td { (workload.user) } td.name { (workload.name) } td { (workload.tally.jobs) }
                    td { (amounts(workload.tally.waste())) } td { (telling_findings(&workload.tally)) }
                    td { (ids(workload.worst_jobs.wasteful().copied())) }
                }
            }
        } }
        @if fleet.workloads.is_thinned { p.soft { (THINNED) } }
    } }
}

fn findings(fleet: &Fleet) -> Markup {
    let findings = fleet.costliest_findings();
    html! { @if !findings.is_empty() {
        h2 { "The findings that cost the most" }
        table {
            tr { th { "Finding" } th { "Jobs" } th { "Could be freed" } }
            @for (rule, waste) in findings.into_iter().take(FINDINGS) {
                tr { td { code { (rule) } } td { (fleet.total.jobs_with(rule)) } td { (amounts(waste)) } }
            }
        }
    } }
}

fn trend(fleet: &Fleet) -> Markup {
    let weeks: Vec<&Week> = fleet.weeks.all().collect();
    html! { @if weeks.len() > 1 {
        h2 { "By week" }
        @for resource in 0..UNITS.len() { (trend_chart(&weeks, resource)) }
        (table(weeks.iter().map(|week| (week_name(week), &week.tally, String::new())), "", fleet.has_billing))
        @if weeks.iter().any(|week| week.is_partial) { p.soft { (PARTIAL_WEEK) } }
    } }
}

/// Draws shares, so that a week of which only a part is in the period compares with the others. Each week is a bar.
fn trend_chart(weeks: &[&Week], resource: usize) -> Markup {
    const BAR: usize = 7;
    let share = |week: &Week| {
        let held = week.tally.resources()[resource];
        held.if_measured(held.freeable / held.measured)
    };
    let bars: Vec<Option<f64>> =
        weeks.iter().flat_map(|week| [share(week); BAR].into_iter().chain([None])).collect();
    let axis = html! { div.axis { span { (weeks[0].monday) } span { (weeks[weeks.len() - 1].monday) } } };
    let shapes = html! { path.area d=(chart::steps(&bars, true)) {} };
    html! { @if bars.iter().any(Option::is_some) {
        (chart::figure(UNITS[resource], "the share that could be freed, 0 to 100%", bars.len() - 1, &shapes, &axis))
    } }
}

fn uptake(advice: &AdviceTaken, fleet: &Fleet) -> Markup {
    let lines = uptake_cells(advice);
    html! { @if !lines.is_empty() {
        h2 { "Advice taken" }
        div.wide { table.dense {
            tr { @for heading in UPTAKE_HEADINGS { th { (heading) } } }
            @for cells in lines { tr { @for cell in cells { td { (cell) } } } }
        } }
        p.soft { (UPTAKE_LEGEND) }
        ul { @for cut in &advice.cuts {
            @let (user, name) = taker(cut, fleet);
            li { (user) ": " (name) ": " (cut_in_words(cut)) "." }
        } }
    } }
}

fn jobs(fleet: &Fleet) -> Markup {
    html! { @for (name, line) in fleet.lines() {
        h2 { "Jobs of " (fleet.by.name()) " " (name) }
        div.wide { table.dense {
            tr { th { "Job" } th { "User" } th { "Workload" } th { "Could be freed" } th { "Findings" } th { "Next request" } }
            @for job in line.jobs.all() {
                tr {
                    td { (job.id) } td { (job.user) } td.name { (job.workload) } td { (amounts(job.tally.waste())) }
                    td { (rule_names(job)) } td { code { (job.next_request) } }
                }
            }
        } }
    } }
}
