//! The cluster report in a terminal.

use super::{
    FINDINGS, FleetReport, PARTIAL_WEEK, THINNED, UNITS, UPTAKE_HEADINGS, UPTAKE_LEGEND, WORKLOADS, amounts,
    commonest, coverage, cut_in_words, hours, ids, legend, or_dash, rule_names, taker, telling_findings,
    uptake_cells, verdict, week_name,
};
use crate::history::fleet::{AdviceTaken, Fleet, Held, JobLine, Tally};
use crate::render::page::{Page, cell, clean, columns, shorten, shorten_start};
use crate::words::{count, percent};

const NAME_WIDTH: usize = 11;
/// The worst jobs are named for this many lines of the table.
const LINES_WITH_JOBS: usize = 10;

pub fn text(report: &FleetReport) -> String {
    let mut page = Page::default();
    let fleet = &report.fleet;
    page.banner(format!("rightsize: cluster, {}", report.period));
    page.wrap("", "", format!("{} {}", coverage(report), verdict(&fleet.total)));

    let lines = fleet.lines();
    let tallies = lines.iter().map(|&(name, line)| (name.to_owned(), &line.tally));
    write_table(&format!("By {}", fleet.by.name()), tallies.chain([("All".into(), &fleet.total)]), &mut page);
    page.wrap("", "", legend());
    if fleet.has_billing {
        write_billing(fleet, &mut page);
    }
    if report.shows_jobs {
        write_jobs(fleet, &mut page);
    } else {
        write_job_ids(fleet, &mut page);
    }
    if fleet.total.waste().is_any() {
        page.gap();
        page.line("The most wasteful workloads:");
        write_workloads(fleet, WORKLOADS, &mut page);
    }
    write_findings(fleet, &mut page);
    if fleet.weeks.all().count() > 1 {
        write_table("Week of", fleet.weeks.all().map(|week| (week_name(week), &week.tally)), &mut page);
        if fleet.weeks.all().any(|week| week.is_partial) {
            page.line(format!(" {PARTIAL_WEEK}"));
        }
    }
    write_uptake(report.advice.as_ref(), fleet, &mut page);
    page.banner("end rightsize");
    page.finish()
}

fn write_table<'a>(title: &str, lines: impl Iterator<Item = (String, &'a Tally)>, page: &mut Page) {
    page.gap();
    page.line(format!("{:23}{:>19}{:>19}{:>19}", "", UNITS[0], UNITS[1], UNITS[2]));
    page.line(format!("{title:<12}{:>6}{:>5}{}", "Jobs", "Seen", "   held used   free".repeat(3)));
    let cells = |held: Held| {
        let free = or_dash(held.if_measured(held.freeable), hours);
        format!("{:>7}{:>5}{free:>7}", hours(held.hours), or_dash(held.share_used(), percent))
    };
    for (name, tally) in lines {
        let mut name = clean(name);
        if columns(&name) > NAME_WIDTH {
            page.line(format!(" {}", std::mem::take(&mut name)));
        }
        let jobs =
            if tally.jobs < 100_000 { tally.jobs.to_string() } else { format!("{}k", tally.jobs / 1000) };
        let seen = percent(tally.share_measured());
        let name = cell(name, NAME_WIDTH);
        page.line(format!(" {name}{jobs:>6}{seen:>5}{}", tally.resources().map(cells).concat()));
    }
}

fn write_billing(fleet: &Fleet, page: &mut Page) {
    page.gap();
    page.line("Billing-hours, by the partitions' weights:");
    let lines = fleet.lines().into_iter().map(|(name, line)| (name, &line.tally));
    for (name, tally) in lines.chain([("All", &fleet.total)]) {
        page.line(format!(" {}{:>8}", cell(name, 32), hours(tally.billing_hours)));
    }
}

fn write_job_ids(fleet: &Fleet, page: &mut Page) {
    let wasteful = fleet.lines().into_iter().filter(|(_, line)| line.tally.waste().is_any());
    for (index, (name, line)) in wasteful.take(LINES_WITH_JOBS).enumerate() {
        if index == 0 {
            page.gap();
            page.line("The jobs that could free the most (--jobs lists more):");
        }
        page.line(format!(" {}: {}", shorten(name, 24), ids(line.jobs.wasteful().map(|job| job.id))));
    }
}

fn write_jobs(fleet: &Fleet, page: &mut Page) {
    for (name, line) in fleet.lines() {
        page.gap();
        let shown = line.jobs.all().count();
        let part =
            if shown < line.tally.jobs as usize { format!("the worst {shown} of ") } else { String::new() };
        page.line(format!("Jobs of {} {}, {part}{}:", fleet.by.name(), shorten(name, 32), line.tally.jobs));
        line.jobs.all().for_each(|job| write_job(job, page));
    }
}

fn write_job(job: &JobLine, page: &mut Page) {
    page.line(format!("* {} {}: {}", job.id, shorten(&job.user, 16), shorten_start(&job.workload, 40)));
    let findings =
        if job.rules.is_empty() { String::new() } else { format!(" Findings: {}.", rule_names(job)) };
    page.paragraph("  ", format!("{}{findings}", verdict(&job.tally)));
    if !job.next_request.is_empty() {
        page.paragraph("  ", format!("Next request: {}", job.next_request));
    }
}

pub fn write_workloads(fleet: &Fleet, most: usize, page: &mut Page) {
    for workload in fleet.workloads.most_wasteful(most) {
        let tally = &workload.tally;
        let user = shorten(&workload.user, 16);
        let name = shorten_start(&workload.name, 44);
        page.line(format!("* {user}: {name}, {}", count(tally.jobs, "job")));
        let findings = Some(telling_findings(tally))
            .filter(|text| !text.is_empty())
            .map(|text| format!(" Findings: {text}."));
        let worst = ids(workload.worst_jobs.wasteful().copied());
        page.paragraph("  ", format!("{}{} Worst: {worst}.", verdict(tally), findings.unwrap_or_default()));
    }
    if fleet.workloads.is_thinned {
        page.wrap("", "", THINNED);
    }
}

fn write_findings(fleet: &Fleet, page: &mut Page) {
    for (index, (rule, waste)) in fleet.costliest_findings().into_iter().take(FINDINGS).enumerate() {
        if index == 0 {
            page.gap();
            page.line("The findings that cost the most:");
        }
        page.paragraph(
            &format!(" {rule:<16}"),
            format!("{}, in {}", amounts(waste), count(fleet.total.jobs_with(rule), "job")),
        );
    }
    if !fleet.total.findings().is_empty() {
        page.gap();
        page.paragraph("", format!("The commonest findings: {}.", commonest(&fleet.total)));
    }
}

fn write_uptake(advice: Option<&AdviceTaken>, fleet: &Fleet, page: &mut Page) {
    page.gap();
    let Some(advice) = advice else {
        return page.line("Whether advice was taken shows only in the site's store, or with --log.");
    };
    let lines = uptake_cells(advice);
    if lines.is_empty() {
        return page.line("No cut was advised.");
    }
    page.line("Advice taken:");
    for [cut, advised, again, taken, runs, harmed, freed] in
        [UPTAKE_HEADINGS.map(String::from)].into_iter().chain(lines)
    {
        page.line(format!(" {cut:<8}{advised:>8}{again:>11}{taken:>9}{runs:>12}{harmed:>8}  {freed}"));
    }
    page.line(UPTAKE_LEGEND);
    for cut in &advice.cuts {
        let (user, name) = taker(cut, fleet);
        page.paragraph(
            "* ",
            format!("{}: {}: {}.", shorten(user, 16), shorten_start(name, 44), cut_in_words(cut)),
        );
    }
}
