//! Lets one process at a time do a piece of the store's upkeep, whichever host it is on.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use crate::sys::files;

/// A lock that is older was left by a process that was killed.
const LOCK_LIFE: Duration = Duration::from_secs(300);

/// A folder, since making one is atomic on every file system, while many shared ones have no locks. It also holds
/// the drafts, so that those go with it.
pub struct Lock(PathBuf);

impl Lock {
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// Returns `None` if another process has it.
    pub fn take(path: &Path) -> io::Result<Option<Self>> {
        if files::age(path) > Some(LOCK_LIFE) {
            let _ = fs::remove_dir_all(path);
        }
        match fs::create_dir(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(None),
            made => made.map(|()| Some(Self(path.into()))),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
