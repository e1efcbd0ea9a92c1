//! The runs that the named jobs mean.

use std::path::Path;

use anyhow::{Result, ensure};

use super::entry::Entry;
use crate::model::JobId;

/// A job, an array, a task or a component, as a user names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Selector(pub JobId);

impl Selector {
    /// A plain number means the whole array or heterogeneous job that was given it, or the one job with that raw id.
    pub fn matches(self, id: JobId) -> bool {
        match self.0 {
            JobId { array: Some(task), .. } => id.array == Some(task),
            JobId { het: Some(component), .. } => id.het == Some(component),
            JobId { raw, .. } => id.raw == raw || id.submitted() == raw,
        }
    }
}

pub fn ensure_known(unknown: &[String], file: Option<&Path>) -> Result<()> {
    let place =
        file.map_or_else(|| "your records or in accounting".into(), |path| path.display().to_string());
    ensure!(unknown.is_empty(), "there is no job {} in {place}", unknown.join(" or "));
    Ok(())
}

/// The entries of each selector, and the selectors that have none.
pub fn select<'a>(all: &[Entry<'a>], selectors: &[Selector]) -> (Vec<Vec<Entry<'a>>>, Vec<String>) {
    let mut chosen = Vec::new();
    let mut unknown = Vec::new();
    for selector in selectors {
        let mut entries: Vec<_> = all.iter().copied().filter(|entry| selector.matches(entry.id())).collect();
        drop_recycled(&mut entries);
        if entries.is_empty() { unknown.push(selector.0.to_string()) } else { chosen.push(entries) }
    }
    (chosen, unknown)
}

/// Slurm reuses ids. Of the entries that share one, keeps the latest job's.
fn drop_recycled(entries: &mut Vec<Entry<'_>>) {
    let Some(&latest) = entries.iter().max_by_key(|entry| entry.started_at().0 as i64) else { return };
    entries.retain(|entry| !entry.is_of_another_job_than(latest));
}
