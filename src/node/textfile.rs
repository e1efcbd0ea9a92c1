//! The node's file and each running job's in `prometheus_dir`, for `node_exporter`'s textfile collector.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{JobDirectory, health};

const PREFIX: &str = "rightsize-job-";
const NODE_FILE: &str = "rightsize-node";

pub fn replace(directory: &Path, job: u32, text: &str) -> io::Result<()> {
    write(directory, &format!("{PREFIX}{job}"), text)
}

/// Brings the node's counters of summaries and failures up to date.
pub fn renew_counters(directory: &Path, node: &str) -> io::Result<()> {
    write(directory, NODE_FILE, &health::metrics(node)?)
}

/// The directory often belongs to the exporter's user, so the draft is a new file and no link is followed.
fn write(directory: &Path, stem: &str, text: &str) -> io::Result<()> {
    let prefix = format!("{stem}.");
    let mut draft = tempfile::Builder::new().prefix(&prefix).suffix(".new").tempfile_in(directory)?;
    draft.write_all(text.as_bytes())?;
    draft.as_file().set_permissions(Permissions::from_mode(0o644))?;
    draft.persist(directory.join(format!("{stem}.prom")))?;
    Ok(())
}

pub fn remove(directory: &Path, job: u32) {
    let _ = fs::remove_file(directory.join(format!("{PREFIX}{job}.prom")));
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
