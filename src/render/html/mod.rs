//! One self-contained page, with no script. `maud` escapes all text; the only raw markup is the style sheet.

mod chart;
mod fleet;
mod group;
mod heat;
mod history;
mod job;
#[cfg(test)]
mod tests;
mod timelines;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::summary::freed;
use crate::advice::{Advice, Assessment, Severity};
use crate::history::Group;
use crate::words::{count, percent};

pub use fleet::fleet;
pub use history::history;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

pub enum Section {
    Job(Box<Assessment>),
    Group(Box<Group>),
}

pub fn page(sections: &[Section]) -> String {
    let title_of = |section: &Section| match section {
        Section::Job(part) => job::title(&part.job),
        Section::Group(group) => group::title(group),
    };
    let title = if let [only] = sections { title_of(only) } else { count(sections.len(), "report") };
    document(
        &title,
        &html! {
            @if sections.len() > 1 {
                nav { h1 { (title) } ul { @for (index, section) in sections.iter().enumerate() { li { (link_to_part(index, &title_of(section))) } } } }
            }
            @for (index, section) in sections.iter().enumerate() {
                (part(index, &match section {
                    Section::Job(part) => job::article(part),
                    Section::Group(group) => group::article(group),
                }))
            }
        },
    )
}

/// Wraps one of a page's articles, so that the index can lead to it.
fn part(index: usize, article: &Markup) -> Markup {
    html! { div.part id={ "part-" (index + 1) } { (article) } }
}

fn link_to_part(index: usize, title: &str) -> Markup {
    html! { a href={ "#part-" (index + 1) } { (title) } }
}

fn document(title: &str, body: &Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                link rel="icon" href="data:,";
                title { "rightsize: " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) footer { "Made by slurm-rightsize. " code { "rightsize explain RULE" } " says more about a finding." } }
        }
    };
    page.into_string() + "\n"
}

/// The findings and the next request, which come before any figure. `otherwise` is said when there is no finding.
fn verdict(advice: &Advice, otherwise: &str, request: &Markup) -> Markup {
    let class = match advice.findings.iter().map(|finding| finding.severity).max() {
        Some(Severity::Problem) => "problem",
        Some(Severity::Waste) => "waste",
        Some(Severity::Tip) => "tip",
        None if super::verdict::is_well_sized(advice) => "good",
        None => "unknown",
    };
    html! {
        section class={ "verdict " (class) } {
            @if advice.findings.is_empty() {
                h2 { (otherwise) }
            } @else {
                h2 { (count(advice.findings.len(), "finding")) }
                ul { @for finding in &advice.findings { li { (finding.message) " " code { "[" (finding.rule) "]" } } } }
            }
            (request)
        }
    }
}

fn request(heading: &str, advice: &Advice, as_flags: bool) -> Markup {
    let options = advice.options().into_iter().map(super::page::clean);
    let text = if as_flags {
        options.collect::<Vec<_>>().join(" ")
    } else {
        options.map(|option| format!("#SBATCH {option}")).collect::<Vec<_>>().join("\n")
    };
    html! {
        @if let Some(request) = &advice.tool_request {
            @let lines = request.lines();
            @if !lines.is_empty() { p { strong { (request.heading()) } } pre { (lines.join("\n")) } }
            @for sentence in request.instructions() { p { strong { (sentence) } } }
        } @else if !text.is_empty() { p { strong { (heading) } } pre { (text) } }
        @if let Some(freed) = freed(advice) { p { (freed) } }
    }
}

fn share_cell(share: Option<f64>) -> Markup {
    html! {
        td.share {
            @if let Some(share) = share {
                div { span { (percent(share)) } span.bar { i style={ "width:" (format!("{:.1}", share.clamp(0.0, 1.0) * 100.0)) "%" } {} } }
            }
        }
    }
}
