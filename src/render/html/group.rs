//! An array, or a script's runs, on a page.

use maud::{Markup, html};

use super::chart::{HEIGHT, Scale, axis, figure, steps};
use super::{request, verdict};
use crate::history::{Group, GroupKind};
use crate::render::group::{Measure, NEXT_TIME, exceptions, measures, split_commands};
use crate::render::verdict::{grounds, held_back, memory_caveat, without_request};
use crate::words::count;

const BINS: usize = 48;

pub fn title(group: &Group) -> String {
    if group.kind == GroupKind::Name {
        return format!("Jobs named {}", group.name);
    }
    let title = group.title();
    title[..1].to_uppercase() + &title[1..]
}

pub fn article(group: &Group) -> Markup {
    let advice = &group.advice.advice;
    html! {
        article {
            h1 { (title(group)) }
            p.soft { (group.tally()) @if let Some(place) = group.place() { ". " (place) } }
            @if let Some(latest) = &group.latest {
                @let split = split_commands(&group.advice);
                @let otherwise = if advice.has_request() { "A request that fits every run".into() } else { without_request(advice) };
                (verdict(advice, &otherwise, &html! {
                    (request(NEXT_TIME, advice, latest.submission.interactive))
                    @if let Some(caveat) = memory_caveat(latest, advice) { p { (caveat) } }
                    @for note in held_back(advice).into_iter().chain(grounds(latest, advice)) { p { (note) } }
                    @if !split.is_empty() { p { "Or submit it in two parts:" } pre { (split.join("\n")) } }
                }))
                @let measures = measures(latest, &group.advice);
                h2 { "Requested against used" }
                table.usage {
                    tr { th {} th { "Requested" } th { "Least" } th { "Median" } th { "Most" } }
                    @for measure in &measures { tr { th { (measure.label) } @for cell in measure.cells() { td { (cell) } } } }
                }
                @for note in exceptions(group) { p { (note) } }
                @if group.advice.figures.len() > 1 {
                    h2 { "The spread" }
                    p.soft { "How many runs used how much." }
                    @for measure in &measures {
                        (histogram(measure, &group.advice.figures.iter().filter_map(measure.of_run).collect::<Vec<_>>()))
                    }
                }
            }
        }
    }
}

fn histogram(measure: &Measure, values: &[f64]) -> Markup {
    let Some(spread) = measure.spread.filter(|spread| spread.most > 0.0) else { return html! {} };
    // A GPU's load is always shown from nothing to full, and is not something that was requested.
    let is_load = measure.label == "GPU";
    let scale = match measure.label {
        "GPU" => Scale { end: 1.0, request: None },
        // A scale of less than one core would blow noise up into a spread.
        "CPU" => Scale::fitted(spread.most.max(1.0), measure.limit),
        _ => Scale::fitted(spread.most, measure.limit),
    };
    let most = scale.end;
    let mut bins = [0_u32; BINS];
    for value in values {
        bins[((value / most * BINS as f64) as usize).min(BINS - 1)] += 1;
    }
    let tallest = bins.iter().copied().max().unwrap_or(1);
    // One outlier among thousands must still show.
    let shares = bins.map(|runs| (runs > 0).then(|| (f64::from(runs) / f64::from(tallest)).max(0.06)));
    let shapes = html! {
        path.area d=(steps(&shares, true)) {}
        @if let Some(limit) = scale.request { path.limit d=(format!("M{:.2} 0V{HEIGHT}", limit / most * BINS as f64)) {} }
    };
    let request =
        measure.limit.filter(|_| !is_load).map(|_| format!("; {}", scale.note(&measure.cells()[0])));
    figure(
        measure.label,
        &format!("top: {}{}", count(tallest, "run"), request.unwrap_or_default()),
        BINS,
        &shapes,
        &axis(most, measure.figure),
    )
}
