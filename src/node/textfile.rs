//! Each running job's file in `prometheus_dir`, for `node_exporter`'s textfile collector.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::JobDirectory;

const PREFIX: &str = "rightsize-job-";

fn path(directory: &Path, job: u32) -> PathBuf {
    directory.join(format!("{PREFIX}{job}.prom"))
}

/// The directory often belongs to the exporter's user, so the draft is a new file and no link is followed.
pub fn replace(directory: &Path, job: u32, text: &str) -> io::Result<()> {
    let prefix = format!("{PREFIX}{job}.");
    let mut draft = tempfile::Builder::new().prefix(&prefix).suffix(".new").tempfile_in(directory)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    draft.persist(path(directory, job))?;
    Ok(())
}

pub fn remove(directory: &Path, job: u32) {
    let _ = fs::remove_file(path(directory, job));
}

/// Removes the files of jobs that are no longer on the node, those from before a crash or a reboot included.
pub fn sweep(directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)?.flatten() {
        let job = || entry.file_name().to_str()?.strip_prefix(PREFIX)?.split('.').next()?.parse().ok();
        if job().is_some_and(|job| !JobDirectory::of(job).is_in_use()) {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}
