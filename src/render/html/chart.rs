//! The shapes of the charts. Each is drawn in units of its own and stretched; its words are HTML, so they stay
//! readable at any width.

use std::fmt::Write;

use maud::{Markup, html};

use crate::model::Seconds;

pub const HEIGHT: f64 = 100.0;

/// A request that is more than this many times the most that was used is left off the chart.
const FARTHEST_REQUEST: f64 = 2.0;
/// The scale goes this much beyond its highest mark, so that the mark stands clear of the edge.
const CLEARANCE: f64 = 1.08;

/// How far a chart reaches. It is fitted to what was used, so that an oversized job's use keeps its shape.
#[derive(Clone, Copy)]
pub struct Scale {
    pub end: f64,
    /// This is the request, if it is near enough to be drawn.
    pub request: Option<f64>,
}

impl Scale {
    pub fn fitted(most_used: f64, request: Option<f64>) -> Self {
        let request = request.filter(|&request| request <= most_used * FARTHEST_REQUEST);
        Self { end: most_used.max(request.unwrap_or(0.0)) * CLEARANCE, request }
    }

    pub fn shares(self, values: &[Option<f64>]) -> Vec<Option<f64>> {
        values
            .iter()
            .map(|value| value.map(|value| if self.end > 0.0 { value / self.end } else { 0.0 }))
            .collect()
    }

    /// Returns the caption's words for a request, which is a line on the chart or only a note.
    pub fn note(self, requested: &str) -> String {
        if self.request.is_some() {
            format!("orange line: {requested} requested")
        } else {
            format!("{requested} requested, off the chart")
        }
    }
}

pub fn highest(values: &[Option<f64>]) -> Option<f64> {
    values.iter().flatten().copied().reduce(f64::max)
}

/// `figure` between each of `count` equal parts of `length`.
pub fn slots(
    length: Seconds,
    count: u32,
    figure: impl Fn(Seconds, Seconds) -> Option<f64>,
) -> Vec<Option<f64>> {
    let at = |index: u32| length * (f64::from(index) / f64::from(count));
    (0..count).map(|index| figure(at(index), at(index + 1))).collect()
}

/// Steps of one unit's width, as shares of the height. What was not measured is a gap.
pub fn steps(shares: &[Option<f64>], is_filled: bool) -> String {
    let mut path = String::new();
    let mut x = 0;
    for stretch in shares.chunk_by(|a, b| a.is_some() == b.is_some()) {
        let heights: Vec<u32> = stretch
            .iter()
            .flatten()
            .map(|share| (HEIGHT * (1.0 - share.clamp(0.0, 1.0))).round() as u32)
            .collect();
        if let Some(&first) = heights.first() {
            let _ = write!(path, "M{x} {}", if is_filled { HEIGHT as u32 } else { first });
            for level in heights.chunk_by(|a, b| a == b) {
                let _ = write!(path, "V{}h{}", level[0], level.len());
            }
            if is_filled {
                let _ = write!(path, "V{HEIGHT}Z");
            }
        }
        x += stretch.len();
    }
    path
}

/// The start and length of each stretch of equal values.
pub fn stretches<T: PartialEq + Copy>(values: &[T]) -> impl Iterator<Item = (usize, usize, T)> {
    values.chunk_by(|a, b| a == b).scan(0, |next, stretch| {
        *next += stretch.len();
        Some((*next - stretch.len(), stretch.len(), stretch[0]))
    })
}

pub fn figure(title: &str, scale: &str, width: usize, shapes: &Markup, axis: &Markup) -> Markup {
    html! {
        figure {
            figcaption { strong { (title) } span.soft { (scale) } }
            svg viewBox={ "0 0 " (width) " " (HEIGHT) } preserveAspectRatio="none" role="img" aria-label={ (title) ": " (scale) } { (shapes) }
            (axis)
        }
    }
}

/// Draws an axis from zero to `most`.
pub fn axis(most: f64, label: impl Fn(f64) -> String) -> Markup {
    html! { div.axis { span { "0" } span { (label(most / 2.0)) } span { (label(most)) } } }
}

pub fn time_axis(length: Seconds) -> Markup {
    axis(length.0, |seconds| Seconds(seconds).to_string())
}
