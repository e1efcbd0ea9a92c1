//! The ways of naming a job on the command line.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::history::selection::Selector;
use crate::model::JobId;

/// A summary is far shorter, but the job's last lines may follow it.
const TAIL_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub struct NotAJob(OsString);

impl fmt::Display for NotAJob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{} is not a job's id (123, 123_7 or 123+1), nor an output file that shows one; see rightsize --help",
            self.0.display()
        )
    }
}

impl std::error::Error for NotAJob {}

/// Each word may also be a list with commas, as `sacct -j` takes.
pub fn parse_all(words: &[OsString]) -> Result<Vec<Selector>, NotAJob> {
    let mut selectors = Vec::new();
    for word in words {
        let listed =
            word.to_str().and_then(|list| list.split(',').map(id_or_step).collect::<Option<Vec<_>>>());
        let ids =
            listed.or_else(|| Some(vec![of_output_file(word)?])).ok_or_else(|| NotAJob(word.clone()))?;
        for selector in ids.into_iter().map(Selector) {
            selectors.extend((!selectors.contains(&selector)).then_some(selector));
        }
    }
    Ok(selectors)
}

fn id_or_step(text: &str) -> Option<JobId> {
    let (job, step) = text.split_once('.').unwrap_or((text, "0"));
    crate::model::StepId::parse(step).and(JobId::parse(job))
}

/// Returns the job of the file's last summary, or else the last number in its name, as in `slurm-123_7.out`.
fn of_output_file(path: &OsStr) -> Option<JobId> {
    let by_summary = || {
        let size = Path::new(path).metadata().ok().filter(std::fs::Metadata::is_file)?.len();
        let mut tail = vec![0; size.min(TAIL_BYTES) as usize];
        File::open(path).ok()?.read_exact_at(&mut tail, size.saturating_sub(TAIL_BYTES)).ok()?;
        let tail = String::from_utf8_lossy(&tail);
        let mut ids = tail
            .lines()
            .rev()
            .filter_map(|line| JobId::parse(line.strip_prefix("==== rightsize: job ")?.split(' ').next()?));
        let last = ids.next()?;
        // Tasks that share a file.
        Some(if ids.any(|other| other != last && other.submitted() == last.submitted()) {
            JobId::plain(last.submitted())
        } else {
            last
        })
    };
    let by_name = || {
        let name = Path::new(path).file_name()?.to_str()?;
        let is_output =
            Path::new(path).exists() || [".out", ".err", ".log"].iter().any(|ending| name.ends_with(ending));
        let numbers = name
            .split(|c: char| !c.is_ascii_digit() && c != '_')
            .filter_map(|part| JobId::parse(part.trim_matches('_')));
        // Where a name has several numbers, such as a node's, the job's is the largest.
        if is_output { numbers.max_by_key(|id| id.submitted()) } else { None }
    };
    by_summary().or_else(by_name)
}
