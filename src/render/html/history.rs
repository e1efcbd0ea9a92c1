//! A user's workloads on one page, under an index that ranks them.

use maud::{Markup, html};

use super::{document, group, link_to_part, part};
use crate::render::ranking::{Ranked, rank};
use crate::words::count;

pub fn history(mut all: Vec<Ranked<'_>>) -> String {
    rank(&mut all);
    let title =
        if let [only] = all.as_slice() { group::title(only.group) } else { count(all.len(), "workload") };
    document(
        &title,
        &html! {
            @if all.len() > 1 { (index(&title, &all)) }
            @for (place, ranked) in all.iter().enumerate() { (part(place, &group::article(ranked.group))) }
        },
    )
}

fn index(title: &str, all: &[Ranked<'_>]) -> Markup {
    html! {
        nav {
            h1 { (title) }
            div.wide { table {
                tr { th { "Workload" } th { "Runs" } th { "Could free" } th { "Chief finding" } }
                @for (place, ranked) in all.iter().enumerate() {
                    tr {
                        td.name {
                            (link_to_part(place, &ranked.group.name))
                            @if let Some(folder) = &ranked.group.folder { " " span.soft { "in " (folder) } }
                        }
                        td { (ranked.group.runs()) } td { (ranked.could_free()) } td { (ranked.chief_finding()) }
                    }
                }
            } }
        }
    }
}
