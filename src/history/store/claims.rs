//! Lets the first of many nodes that find the same occasion act on it, and no other.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::time::Duration;

use super::{Store, name_part};
use crate::sys::files;

const FOLDER: &str = ".claims";
/// An occasion that comes again after this long is a new one.
const LIFE: Duration = Duration::from_secs(86_400);

impl Store {
    /// Returns whether the caller is the first with this `occasion`, which must do as a file's name.
    pub fn claim(&self, cluster: Option<&str>, occasion: &str) -> io::Result<bool> {
        let folder = self.directory.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        match fs::create_dir(folder.join(format!("{}{occasion}", name_part(cluster)))) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return Ok(false),
            made => made?,
        }
        for claim in fs::read_dir(folder)?.flatten().map(|entry| entry.path()) {
            if files::age(&claim) > Some(LIFE) {
                let _ = fs::remove_dir(claim);
            }
        }
        Ok(true)
    }
}
