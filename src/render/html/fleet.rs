//! A cluster's jobs on a page.

use maud::html;

use super::{document, share_cell};
use crate::render::fleet::{FleetReport, UNITS, WORKLOADS, commonest, coverage, hours, idle, resources};
use crate::words::percent;

pub fn fleet(report: &FleetReport) -> String {
    let title = format!("Cluster, {}", report.period);
    let fleet = &report.fleet;
    let idle_in_all = idle(&fleet.total);
    let workloads = fleet.most_wasteful(WORKLOADS);
    document(
        &title,
        &html! {
            h1 { (title) }
            section.verdict.tip {
                h2 { @if idle_in_all.is_empty() { "Nothing was measured" } @else { "Held but not used: " (idle_in_all) } }
                p { (coverage(&fleet.total)) }
                @if !fleet.total.findings().is_empty() { p { "The commonest findings: " (commonest(&fleet.total)) "." } }
            }
            h2 { "By " (report.by) }
            div.wide { table {
                tr { th {} th { "Jobs" } th { "Measured" } @for unit in UNITS { th { (unit) } th { "used" } } }
                @for (name, tally) in fleet.rows().into_iter().chain([("All", &fleet.total)]) {
                    tr {
                        td.name { (name) } td { (tally.jobs) } td { (percent(tally.share_measured())) }
                        @for held in resources(tally) { td { (hours(held.hours)) } (share_cell(held.share_used())) }
                    }
                }
            } }
            @if !workloads.is_empty() {
                h2 { "The most wasteful workloads" }
                div.wide { table {
                    tr { th { "User" } th { "Workload" } th { "Jobs" } th { "Idle" } th { "Commonest findings" } }
                    @for (user, name, tally) in workloads {
                        tr { td { (user) } td.name { (name) } td { (tally.jobs) } td { (idle(tally)) } td { (commonest(tally)) } }
                    }
                } }
            }
        },
    )
}
