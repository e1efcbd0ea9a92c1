//! One person's digest, as a mail. No user's text is in a header, and none starts a line of the body.

use super::amounts;
use crate::advice::typed;
use crate::history::fleet::Waste;
use crate::history::fleet::digest::{Item, Latest, Message, Section};
use crate::model::{Bytes, Holding};
use crate::render::page::{Page, WIDTH, shorten, shorten_start};
use crate::words::{count, list, percent};

pub struct Letterhead<'a> {
    pub from: Option<&'a str>,
    pub opening: Option<&'a str>,
    /// Such as "the last 7 days".
    pub period: &'a str,
}

/// `address` must already be known to be one.
pub fn mail(message: &Message, address: &str, letterhead: &Letterhead<'_>) -> String {
    let from = letterhead.from.map(|from| format!("From: {from}\n")).unwrap_or_default();
    let subject = subject(&message.sections[0]);
    let opening =
        letterhead.opening.map(|opening| textwrap::fill(opening.trim(), WIDTH) + "\n\n").unwrap_or_default();
    let mut page = Page::default();
    for section in &message.sections {
        write_section(section, letterhead.period, &mut page);
    }
    format!(
        "{from}To: {address}\nSubject: {subject}\nAuto-Submitted: auto-generated\nMIME-Version: 1.0\n\
         Content-Type: text/plain; charset=utf-8\nContent-Transfer-Encoding: 8bit\n\n{opening}{}",
        page.finish()
    )
}

fn subject(section: &Section) -> String {
    let mut first = Waste::default();
    if let Some(resource) = section.waste.0.iter().position(|&hours| hours > 0.0) {
        first.0[resource] = section.waste.0[resource];
    }
    let whose = if section.account.is_some() { "Your group's" } else { "Your" };
    format!("{whose} Slurm jobs could free {}", amounts(first))
}

fn write_section(section: &Section, period: &str, page: &mut Page) {
    let jobs = match &section.account {
        Some(account) => format!("{} of the account {}", count(section.jobs, "job"), shorten(account, 40)),
        None => format!("{} of your jobs", section.jobs),
    };
    page.gap();
    page.wrap("", "", format!("Over {period}, {jobs} held {} more than was needed.", amounts(section.waste)));
    for item in &section.items {
        write_item(item, section.account.is_some(), page);
    }
    if section.other_workloads > 0 {
        page.gap();
        let more = section.account.as_ref().map_or("rightsize history".into(), |account| {
            format!("rightsize cluster --account {} --jobs", shorten(account, 40))
        });
        page.paragraph(
            "",
            format!("And {}. For all of them: {more}", count(section.other_workloads, "smaller workload")),
        );
    }
}

fn write_item(item: &Item, names_user: bool, page: &mut Page) {
    let latest = &item.latest;
    let user = if names_user { format!("{}: ", shorten(&item.user, 16)) } else { String::new() };
    page.gap();
    page.line(format!("* {user}{}, {}", shorten_start(&item.workload, 44), count(item.jobs, "job")));
    let rules = list(latest.rules.iter());
    let findings = if rules.is_empty() { rules } else { format!(" Findings: {rules}.") };
    page.paragraph(
        "  ",
        format!(
            "Could be freed: {}. Job {} used {}.{findings}",
            amounts(item.waste),
            latest.id,
            usage(latest)
        ),
    );

    if latest.tool_request.as_ref().map_or(latest.next_request.is_empty(), String::is_empty) {
        let pointer = match (latest.id.array, latest.rules.first()) {
            (None, _) if !latest.was_given => {
                format!("For what to request next time: rightsize {}", latest.id)
            }
            (None, Some(rule)) => {
                format!("No smaller request can be promised yet. What to try: rightsize explain {rule}")
            }
            _ => format!("For a request that fits all its tasks: rightsize {}", latest.id.submitted()),
        };
        return page.paragraph("  ", pointer);
    }
    if let Some(text) = &latest.tool_request {
        write_tool_request(text, page);
    } else {
        page.line("  Next time, for the same input, change these options:");
        page.verbatim(format!("    {}", typed(&latest.next_request).join(" ")));
    }
    if !latest.was_given {
        page.line("  The script was not read: check it for sizes of its own.");
    }
    page.line(format!("  More: rightsize {}", latest.id.submitted()));
}

/// The lines to paste are indented, and the others are sentences.
fn write_tool_request(text: &str, page: &mut Page) {
    for line in text.lines() {
        if line.starts_with(' ') {
            page.verbatim(format!("  {line}"));
        } else {
            page.paragraph("  ", line);
        }
    }
}

/// "50% of 2 GPUs, 10% of 16 cores and 2% of 48 GiB"
fn usage(latest: &Latest) -> String {
    let sizes: [fn(f64) -> String; 3] = [
        |gpus| count(gpus as u64, "GPU"),
        |cores| count(cores as u64, "core"),
        |bytes| Bytes(bytes as u64).to_string(),
    ];
    let part = |(holding, size): (Holding, fn(f64) -> String)| {
        let measured = holding.measured.filter(|measured| measured.of > 0.0)?;
        Some(format!("{} of {}", percent(measured.used / measured.of), size(measured.of)))
    };
    Some(list(latest.holdings.into_iter().zip(sizes).filter_map(part)))
        .filter(|parts| !parts.is_empty())
        .unwrap_or_else(|| "an unknown share".into())
}
