//! Spreads a long list over a few cores. A login host is shared, so never over many.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError, mpsc};
use std::thread;

use once_cell::sync::Lazy;

/// Few enough items that their results are still in the processor's cache when they are taken.
const CHUNK: usize = 256;
/// How many chunks may wait for a slow taker, such as a pager.
const MAX_WAITING: usize = 8;
static HELPERS: Lazy<usize> = Lazy::new(|| thread::available_parallelism().map_or(1, usize::from).min(4) - 1);

/// Gives `take` the result for each item, in order and on this thread, while later ones are being worked out.
/// It stops at `take`'s first error.
pub fn in_order<'a, T: Sync, R: Send, E>(
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
    take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    in_order_by(CHUNK, items, work, take)
}

/// Does the same for items that are so much work that a thread should take only `chunk` at a time.
pub fn in_order_by<'a, T: Sync, R: Send, E>(
    chunk: usize,
    items: &'a [T],
    work: impl Fn(&'a T) -> R + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let chunks = items.len().div_ceil(chunk);
    let claimed = AtomicUsize::new(0);
    let work_on_next = || {
        let index = claimed.fetch_add(1, Ordering::Relaxed);
        Some((index, items.chunks(chunk).nth(index)?.iter().map(&work).collect::<Vec<R>>()))
    };
    thread::scope(|scope| {
        let (sender, finished) = mpsc::sync_channel(MAX_WAITING);
        for _ in (1..chunks).take_while(|&helper| helper <= *HELPERS) {
            let sender = sender.clone();
            let help = move || std::iter::from_fn(work_on_next).try_for_each(|done| sender.send(done).ok());
            // If no thread can be had, this one does the work.
            let _ = thread::Builder::new().spawn_scoped(scope, help);
        }
        drop(sender);
        let mut early = BTreeMap::new();
        for index in 0..chunks {
            while !early.contains_key(&index) {
                let done = finished.try_recv().ok().or_else(work_on_next).or_else(|| finished.recv().ok());
                // A helper has panicked, which the scope passes on.
                let Some(done) = done else { return Ok(()) };
                early.extend([done]);
            }
            early.remove(&index).into_iter().flatten().try_for_each(&mut take)?;
        }
        Ok(())
    })
}

/// Returns the result for each item, in order. The work mostly waits for other processes, so `at_once` threads do it.
pub fn waiting_on<T: Sync, R: Send>(at_once: usize, items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let claimed = AtomicUsize::new(0);
    let results = Mutex::new(BTreeMap::new());
    let work_on_all = || {
        loop {
            let index = claimed.fetch_add(1, Ordering::Relaxed);
            let Some(result) = items.get(index).map(&work) else { return };
            results.lock().unwrap_or_else(PoisonError::into_inner).insert(index, result);
        }
    };
    thread::scope(|scope| {
        for _ in 1..at_once.min(items.len()) {
            let _ = thread::Builder::new().spawn_scoped(scope, work_on_all);
        }
        work_on_all();
    });
    results.into_inner().unwrap_or_else(PoisonError::into_inner).into_values().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_come_in_order_until_one_is_refused() {
        let items: Vec<usize> = (0..CHUNK * 40 + 7).collect();
        for stop in [0, CHUNK * 3 + 1, usize::MAX] {
            let mut taken = Vec::new();
            let take = |item| (item != stop).then(|| taken.push(item)).ok_or(item);
            let outcome = in_order(&items, |&item| item, take);
            assert_eq!(outcome.err(), items.get(stop).copied());
            assert_eq!(taken, items[..stop.min(items.len())]);
        }
    }
}
