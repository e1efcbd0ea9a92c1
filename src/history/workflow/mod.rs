//! Reads what a workflow tool's own files say of a job. The caller must already be the job's user.

pub mod pickle;

use std::io::Read;
use std::path::{Path, PathBuf};

use super::script::open;
use crate::advice::script::workflow::{snakemake_inputs, submitit_folder};
use crate::model::{Bytes, JobId, Run, Tool};
use crate::sys::clock::Deadline;

/// A pickle names its function before it holds the arguments, which may be huge.
const MAX_PICKLE_BYTES: u64 = 256 << 10;

/// Adds to the facts of `job`'s script, whose text is `script`. What is not read by `deadline` stays unknown.
pub fn describe(job: &mut Run, script: &[u8], deadline: Deadline) {
    let tool = job.tool();
    let (Some(work_dir), Some(facts)) = (job.submission.work_dir.clone(), &mut job.script) else { return };
    let work_dir = PathBuf::from(work_dir);
    match tool {
        // All the tasks of an array have the first one's command line.
        Some(Tool::Snakemake) if job.id.array.is_none() => {
            let inputs = snakemake_inputs(script);
            facts.input_size = deadline.run(move || total_size(&inputs, &work_dir)).flatten();
        }
        Some(Tool::Submitit) => {
            let Some(folder) = submitit_folder(script) else { return };
            let path = work_dir.join(submitted_pickle(&folder, job.id));
            facts.function = deadline.run(move || function_in(&path)).flatten();
        }
        _ => {}
    }
}

/// Returns `None` if a file is gone, or none has any content. Folders count for nothing, as they nearly do in Snakemake.
fn total_size(paths: &[String], work_dir: &Path) -> Option<Bytes> {
    let mut total = Bytes::ZERO;
    // Snakemake's own temporary folder goes when its run ends.
    for path in paths.iter().filter(|path| !path.contains(".snakemake/")) {
        let status = work_dir.join(path).metadata().ok()?;
        if status.is_file() {
            total = total + Bytes(status.len());
        }
    }
    (total > Bytes::ZERO).then_some(total)
}

fn submitted_pickle(folder: &str, id: JobId) -> PathBuf {
    let index = id.array.map(|(_, index)| index.to_string()).unwrap_or_default();
    let stand_ins =
        [("%j", id.to_string()), ("%A", id.submitted().to_string()), ("%a", index), ("%t", "0".into())];
    let folder =
        stand_ins.iter().fold(folder.to_owned(), |folder, (mark, value)| folder.replace(mark, value));
    Path::new(&folder).join(format!("{id}_submitted.pkl"))
}

fn function_in(path: &Path) -> Option<String> {
    // Opening a device can have effects of its own, so nothing but a regular file is opened.
    path.metadata().ok().filter(std::fs::Metadata::is_file)?;
    let mut start = Vec::new();
    open(path).ok()?.take(MAX_PICKLE_BYTES).read_to_end(&mut start).ok()?;
    pickle::function(&start)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_that_is_gone_leaves_the_size_unknown() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a"), "12345").unwrap();
        let size = |paths: &[&str]| {
            total_size(&paths.iter().map(|&path| path.into()).collect::<Vec<_>>(), folder.path())
        };
        assert_eq!(size(&[".snakemake/tmp.1", "a", ".", "a"]), Some(Bytes(10)));
        assert_eq!([size(&["a", "gone"]), size(&["."])], [None, None]);
    }

    #[test]
    fn a_tasks_pickle_is_named_after_its_array() {
        let task = JobId { raw: 9, array: Some((7, 2)), het: None };
        assert_eq!(submitted_pickle("logs/%A/%j", task), Path::new("logs/7/7_2/7_2_submitted.pkl"));
    }
}
