//! One run on a page.

use maud::{Markup, html};

use super::{request, share_cell, timelines, verdict};
use crate::advice::Assessment;
use crate::model::{JobId, Run};
use crate::render::gaps::gaps;
use crate::render::row::Row;
use crate::render::summary::{NEXT_TIME, outcome};
use crate::render::verdict::{grounds, held_back_in_summary, memory_caveat, without_findings};
use crate::render::{detail, gpu_rows, programs, table};

const MAX_GPU_ROWS: usize = 8;

pub fn title(job: &Run) -> String {
    match (job.id, job.submission.title()) {
        (JobId::NONE, name) => name.unwrap_or("A command").into(),
        (id, Some(name)) => format!("Job {id} ({name})"),
        (id, None) => format!("Job {id}"),
    }
}

pub fn article(Assessment { job, advice }: &Assessment) -> Markup {
    let next = match job.id.array {
        Some((array, _)) => {
            html! { p { "This is one task of an array. For a request that fits all: " code { "rightsize " (array) } } }
        }
        None => html! {
            (request(NEXT_TIME, advice, job.submission.interactive))
            @if let Some(caveat) = memory_caveat(job, advice) { p { (caveat) } }
            @for note in held_back_in_summary(advice).into_iter().chain(grounds(job, advice)) { p { (note) } }
            @if let Some(split) = &advice.stage_split {
                p { (programs::SPLIT_HEADING) }
                pre { (programs::split_parts(split).join("\n")) }
                p { (programs::split_frees(split)) }
            }
        },
    };
    // A stored record is the user's own file, so its link is checked again.
    let link =
        advice.portal_url.as_ref().filter(|url| url.starts_with("https://") || url.starts_with("http://"));
    html! {
        article {
            h1 { (title(job)) }
            p.soft { (outcome(job)) @if let Some(url) = link { ". " a href=(url) rel="noreferrer" { "See it in your site's portal" } } }
            @if job.has_run() {
                (verdict(advice, &without_findings(job, advice), &next))
                h2 { "Requested against used" }
                table.usage {
                    tr { th {} th { "Requested" } th { "Used" } th {} }
                    @for row in rows(job, advice.cpu_noun()) { tr { th { (row.label) } td { (row.requested) } td { (row.used) } (share_cell(row.share)) } }
                }
                @for note in gaps(job) { p.soft { (note) } }
                (timelines::section(job, advice.cpu_noun()))
                (titled_table("Programs", &programs::rows(job)))
                (titled_table("Steps", &detail::step_rows(job)))
            }
        }
    }
}

/// The first row is the heading. With no rows there is no table.
fn titled_table(title: &str, rows: &[impl AsRef<[String]>]) -> Markup {
    html! {
        @if let [heading, rows @ ..] = rows {
            h2 { (title) }
            div.wide { table {
                tr { @for cell in heading.as_ref() { th { (cell) } } }
                @for row in rows { tr { @for cell in row.as_ref() { td { (cell) } } } }
            } }
        }
    }
}

fn rows(job: &Run, cpu_noun: &str) -> Vec<Row> {
    let mut rows = table::totals(job, cpu_noun);
    let gpus = job.gpus().collect::<Vec<_>>();
    if gpus.len() > MAX_GPU_ROWS {
        rows.extend(gpu_rows::row_for_all(job, "GPUs", &gpus));
    } else {
        rows.extend(gpus.iter().map(|&(node, gpu)| gpu_rows::row(job, &job.gpu_name(node, gpu), node, gpu)));
    }
    rows.extend(gpu_rows::unmeasured(job));
    rows
}
