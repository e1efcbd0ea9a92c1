//! The shapes of the charts. Each is drawn in units of its own and stretched; its words are HTML, so they stay
//! readable at any width.

use std::fmt::Write;

use maud::{Markup, html};

use crate::model::Seconds;

pub const HEIGHT: f64 = 100.0;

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
