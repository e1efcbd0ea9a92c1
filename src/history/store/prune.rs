//! Keeps a store within its age and size, by whole files, oldest first.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use super::Store;

/// A file is set aside once it holds this share of the store's size, so that pruning never takes much at once.
const PIECES: u64 = 16;
/// The directory is listed when a file is new, and each time that it has grown by this share of a piece.
const CHECKS_PER_PIECE: u64 = 16;

/// `file` has just grown from `before` to `after` bytes. Failures only put pruning off.
pub fn after_append(store: &Store, file: &Path, before: u64, after: u64) {
    let piece = (store.settings.max_size.0 / PIECES).max(CHECKS_PER_PIECE);
    if after > piece {
        let stamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let _ = fs::rename(file, file.with_extension(format!("{stamp}.jsonl")));
    }
    let step = piece / CHECKS_PER_PIECE;
    if before > 0 && before / step == after / step {
        return;
    }
    let mut files = store.files().unwrap_or_default();
    files.retain(|file| is_ours(&file.path));
    let mut total: u64 = files.iter().map(|file| file.size).sum();
    // The newest file holds the record just written.
    for old in files.iter().take(files.len().saturating_sub(1)) {
        if total > store.settings.max_size.0
            || old.modified.elapsed().is_ok_and(|age| age > store.settings.max_age)
        {
            let _ = fs::remove_file(&old.path);
            total -= old.size;
        }
    }
}

/// Only files named `YYYY-MM.*` are ever deleted, in case the directory holds others.
fn is_ours(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    name.len() > 8
        && name
            .iter()
            .zip(b"0000-00.")
            .all(|(byte, form)| byte == form || (*form == b'0' && byte.is_ascii_digit()))
}
