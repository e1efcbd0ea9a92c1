//! Spreads a long list over a few cores. A login host is shared, so never over many.

use std::{panic, thread};

use once_cell::sync::Lazy;

/// A good length for one call.
pub const BATCH: usize = 4096;
/// Fewer items than this are not worth a thread.
const LEAST_EACH: usize = 512;
static THREADS: Lazy<usize> = Lazy::new(|| thread::available_parallelism().map_or(1, usize::from).min(4));

/// The results come in parts, in the order of `items`.
pub fn map<'a, T: Sync, R: Send>(items: &'a [T], each: impl Fn(&'a T) -> R + Sync) -> Vec<Vec<R>> {
    let length =
        if items.len() <= LEAST_EACH { LEAST_EACH } else { items.len().div_ceil(*THREADS).max(LEAST_EACH) };
    let work = |part: &'a [T]| part.iter().map(&each).collect::<Vec<R>>();
    thread::scope(|scope| {
        let mut parts = items.chunks(length);
        let own = parts.next().unwrap_or_default();
        let others: Vec<_> = parts
            .map(|part| thread::Builder::new().spawn_scoped(scope, move || work(part)).map_err(|_| part))
            .collect();
        // A part for which no thread could be had is done here.
        let rest = others.into_iter().map(|other| {
            other
                .map_or_else(work, |thread| thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)))
        });
        [work(own)].into_iter().chain(rest).collect()
    })
}
