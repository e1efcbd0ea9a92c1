//! Small files that other processes read while we write them.

use std::fs;
use std::io::{self, Seek, Write};
use std::path::Path;
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};

use super::clock::Deadline;

/// Readers see the old content or the new, never a part.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension(format!("{}.new", std::process::id()));
    fs::write(&draft, content)
        .and_then(|()| fs::rename(&draft, path))
        .inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Locks the file at `path`, which is made if need be, for as long as the result is kept.
pub fn lock(path: &Path, deadline: Deadline) -> Option<fs::File> {
    const PAUSE: Duration = Duration::from_millis(2);
    let file = fs::File::options().read(true).write(true).create(true).truncate(false).open(path).ok()?;
    while file.try_lock().is_err() {
        if deadline.has_passed() {
            return None;
        }
        std::thread::sleep(PAUSE);
    }
    Some(file)
}

/// Fails unless the caller could add to the files in `folder`. It leaves nothing there.
pub fn check_room(folder: &Path) -> io::Result<()> {
    // An empty file fits even where the disk or the quota is full.
    let mut file = tempfile::tempfile_in(folder)?;
    file.write_all(&[b'\n'; 16 << 10])?;
    file.sync_data()
}

/// The time since the file was last written.
pub fn age(path: &Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

/// A child's standard input which, unlike a pipe, cannot make us wait.
pub fn in_memory(content: &[u8]) -> io::Result<fs::File> {
    let mut file = fs::File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all(content)?;
    file.rewind()?;
    Ok(file)
}
