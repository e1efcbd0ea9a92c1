//! The summary of one run: what ends an output file, and its unabridged form.

use super::gaps::gaps;
use super::page::{Page, WIDTH, shorten};
use super::table::{self, Detail};
use super::verdict::{grounds, held_back_in_summary, memory_caveat, unread_history, without_findings};
use super::{detail, programs, trivial};
use crate::advice::{Advice, Assessment, Finding};
use crate::model::{Exit, JobId, Run, Seconds};
use crate::words::{count, list, percent};

pub const NEXT_TIME: &str = "Next time, change these options:";
/// Fewer GPU-hours or core-hours than these are not worth a sentence.
const NOTABLE_GPU_HOURS: f64 = 0.5;
const NOTABLE_CORE_HOURS: f64 = 2.0;
const MAX_LINES: usize = 40;
/// A summary shows the few findings that matter.
const MAX_FINDINGS: usize = 5;
/// Findings give way to the table's detail only down to this many.
const MIN_FINDINGS: usize = 3;

/// Returns the summary, in at most 40 lines for each of the job's components.
pub fn summary(parts: &[Assessment]) -> String {
    framed(parts, |part| {
        if trivial::is_waste_trivial(part) {
            return in_brief(part);
        }
        let mut stages = Page::default();
        programs::write_stages(&part.job, &mut stages);
        let with_split = fitted(part, &stages);
        if fits(&with_split) {
            return with_split;
        }
        // The split and then the stages are the first to go, since the full report has them.
        let advice = Advice { stage_split: None, ..part.advice.clone() };
        let part = Assessment { job: part.job.clone(), advice };
        Some(fitted(&part, &stages)).filter(fits).unwrap_or_else(|| fitted(&part, &Page::default()))
    })
}

/// Returns the table, and one line in place of the findings and the request.
fn in_brief(part: &Assessment) -> Page {
    let mut page = figures(part, Detail::Spread, &Page::default());
    page.gap();
    page.line(format!("Too little was wasted to need a change. More: rightsize {}", part.job.id.submitted()));
    write_portal(&part.advice, &mut page);
    page
}

/// Two lines are left for the banners.
fn fits(page: &Page) -> bool {
    page.len() + 2 <= MAX_LINES
}

/// Returns the most detailed page that fits, or else the shortest.
fn fitted(part: &Assessment, stages: &Page) -> Page {
    let rows = part.job.nodes.len() + part.job.gpus().count();
    let details = [Detail::EachGpu, Detail::EachNode, Detail::Spread];
    let fits_at_all = |&detail: &Detail| {
        detail == Detail::Spread
            || part.job.nodes.len() * 3 + if detail == Detail::EachGpu { rows } else { 0 } < MAX_LINES
    };
    let mut smallest = Page::default();
    for detail in details.into_iter().filter(fits_at_all) {
        let figures = figures(part, detail, stages);
        for findings in (if detail == Detail::Spread { 1 } else { MIN_FINDINGS }..=MAX_FINDINGS).rev() {
            smallest = figures.clone();
            write_advice(part, findings, true, &mut smallest);
            if fits(&smallest) {
                return smallest;
            }
        }
    }
    smallest
}

/// Returns the summary of `rightsize run`, which sees one command and leaves no record.
pub fn command_summary(part: Assessment) -> String {
    framed(&[part], |part| {
        let mut stages = Page::default();
        programs::write_stages(&part.job, &mut stages);
        let mut page = figures(part, Detail::EachGpu, &stages);
        write_advice(part, MAX_FINDINGS, false, &mut page);
        if !part.advice.next_request.is_empty() {
            page.line("This holds if the command is all that the job does.");
        }
        page
    })
}

/// Every node, GPU and finding.
pub fn report(parts: &[Assessment]) -> String {
    framed(parts, |part| {
        let mut page = figures(part, Detail::EachGpu, &Page::default());
        programs::write_table(&part.job, &mut page);
        detail::write(&part.job, &mut page);
        write_advice(part, usize::MAX, false, &mut page);
        page
    })
}

fn framed(parts: &[Assessment], body: impl Fn(&Assessment) -> Page) -> String {
    let Some(first) = parts.first().map(|part| &part.job) else { return String::new() };
    let mut page = Page::default();
    let title = format!(
        "rightsize: job {}",
        if parts.len() > 1 { first.id.submitted().to_string() } else { first.id.to_string() }
    );
    let name = first.submission.title().map(|name| format!(" ({})", shorten(name, WIDTH - title.len() - 13)));
    page.banner(format!("{title}{}", name.unwrap_or_default()));
    for (index, part) in parts.iter().enumerate() {
        if parts.len() > 1 {
            if index > 0 {
                page.gap();
            }
            page.line(format!("{:-<WIDTH$}", format!("---- component {} ", part.job.id)));
        }
        page.append(body(part));
    }
    let efficiency =
        |part: &Assessment| Some((part.job.cpu().value()?.cores, f64::from(part.job.allocation.cpus?)));
    if let Some(all) = parts.iter().map(efficiency).collect::<Option<Vec<_>>>().filter(|all| all.len() > 1) {
        let (used, held) = all.into_iter().fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1));
        page.gap();
        page.line(format!("Over all components, {} of the cores were busy.", percent(used / held)));
    }
    page.banner("end rightsize");
    page.finish()
}

/// How the run ended, after how long, and where.
pub fn outcome(job: &Run) -> String {
    let exit = match job.exit {
        Some(Exit::Code(code @ 1..)) => format!(" (exit code {code})"),
        Some(Exit::Signal(signal)) => format!(" (signal {signal})"),
        _ => String::new(),
    };
    let place = match job.nodes.as_slice() {
        [] => return format!("{}, and never ran.", job.state),
        [only] if !only.is_named() => String::new(),
        [first, ..] if !first.is_named() => format!(" on {}", count(job.nodes.len(), "node")),
        [first, _, _, .., last] => {
            format!(" on {}, {} to {}", count(job.nodes.len(), "node"), first.name, last.name)
        }
        nodes => format!(" on {}", list(nodes.iter().map(|node| &node.name))),
    };
    let suspended = job.suspended();
    let suspended = if suspended >= Seconds(1.0) {
        format!(", not counting {suspended} suspended")
    } else {
        String::new()
    };
    match (job.is_only_a_gpu_log(), job.elapsed > Seconds::ZERO) {
        (true, true) => format!("A GPU log over {}", job.elapsed),
        (true, false) => "A GPU log without times".into(),
        (false, _) if job.lacks_elapsed => format!("{}{exit}{place}", job.state),
        (false, _) => format!("{}{exit} after {}{place}{suspended}", job.state, job.elapsed),
    }
}

fn figures(part: &Assessment, detail: Detail, stages: &Page) -> Page {
    let job = &part.job;
    let mut page = Page::default();
    page.paragraph("", outcome(job));
    if !job.has_run() {
        return page;
    }
    page.gap();
    table::write(job, part.advice.cpu_noun(), detail, &mut page);
    page.gap();
    page.append(stages.clone());
    for note in gaps(job) {
        page.paragraph("", note);
    }
    page
}

pub fn write_findings(findings: &[Finding], page: &mut Page) {
    for finding in findings {
        page.paragraph("* ", format!("{} [{}]", finding.message, finding.rule));
    }
}

fn write_advice(part: &Assessment, max_findings: usize, is_summary: bool, page: &mut Page) {
    let job = &part.job;
    let advice = &part.advice;
    if !job.has_run() || (job.id == JobId::NONE && advice.findings.is_empty()) {
        return;
    }
    page.gap();
    if !job.state.has_ended() && !advice.findings.is_empty() {
        page.line("So far:");
    }
    write_findings(&advice.findings[..advice.findings.len().min(max_findings)], page);
    let hidden = advice.findings.len().saturating_sub(max_findings);
    if hidden > 0 {
        page.line(format!("  And {}.", count(hidden, "smaller finding")));
    }
    if advice.findings.is_empty() && (!advice.has_request() || job.id.array.is_some()) {
        page.paragraph("", without_findings(job, advice));
    }
    write_next(job, advice, is_summary, page);
    if let Some(note) = unread_history(advice) {
        page.paragraph("", shorten(note, 2 * WIDTH - 10));
    }
    write_portal(advice, page);
}

fn write_portal(advice: &Advice, page: &mut Page) {
    if let Some(url) = &advice.portal_url {
        page.verbatim(format!("Portal: {url}"));
    }
}

fn write_next(job: &Run, advice: &Advice, is_summary: bool, page: &mut Page) {
    if let Some((array, _)) = job.id.array {
        // One task's request could kill its siblings.
        page.gap();
        page.paragraph(
            "",
            format!("This is one task of an array. For a request that fits all: rightsize {array}"),
        );
        return;
    }
    write_request(NEXT_TIME, advice, job.submission.interactive, page);
    if let Some(caveat) = memory_caveat(job, advice) {
        page.line(caveat)
    }
    let held_back = held_back_in_summary(advice);
    if !advice.has_request() && !held_back.is_empty() {
        page.gap();
    }
    for note in held_back {
        page.paragraph("", note);
    }
    if let Some(grounds) = grounds(job, advice) {
        page.paragraph("", grounds);
    }
    let more = (is_summary && job.id != JobId::NONE && !advice.findings.is_empty())
        .then(|| format!("More: rightsize {}", job.id.submitted()));
    let mut freed = freed(advice);
    if let Some(split) = &advice.stage_split {
        if let Some(by_the_request) = freed.take() {
            page.paragraph("", by_the_request);
        }
        programs::write_split(split, page);
    }
    let closing: Vec<String> = freed.into_iter().chain(more).collect();
    if !closing.is_empty() {
        if !advice.has_request() {
            page.gap();
        }
        page.paragraph("", closing.join(" "));
    }
}

pub fn write_request(heading: &str, advice: &Advice, as_flags: bool, page: &mut Page) {
    if !advice.has_request() {
        return;
    }
    page.gap();
    if let Some(request) = &advice.tool_request {
        let lines = request.lines();
        if !lines.is_empty() {
            page.line(request.heading());
        }
        for line in lines {
            page.verbatim(format!("  {line}"));
        }
        for sentence in request.instructions() {
            page.paragraph("", sentence);
        }
        return;
    }
    let options = advice.options();
    page.line(heading);
    if as_flags {
        page.paragraph("  ", options.join(" "));
    } else {
        for option in options {
            page.verbatim(format!("  #SBATCH {option}"));
        }
    }
}

pub fn freed(advice: &Advice) -> Option<String> {
    let in_words = |(hours, notable, unit): (f64, f64, &str)| {
        let decimals = usize::from(hours < 9.95);
        (hours >= notable).then(|| format!("{hours:.decimals$} {unit}-hours"))
    };
    let freed = [
        (advice.freed_gpu_hours, NOTABLE_GPU_HOURS, "GPU"),
        (advice.freed_core_hours, NOTABLE_CORE_HOURS, "core"),
    ];
    let parts: Vec<_> = freed.into_iter().filter_map(in_words).collect();
    (!parts.is_empty()).then(|| format!("That would have freed {}.", list(parts)))
}
