//! Counts the job's threads by what they are doing.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;
use std::fs::File;

use super::processes;

/// More threads than this are counted from an even selection.
const MAX_COUNTED: usize = 2048;
/// Opening a thread's file costs as much as reading it, so this many stay open from one count to the next.
const MAX_KEPT_OPEN: usize = 256;

#[derive(Clone, Copy, Debug, Default)]
pub struct Census {
    pub runnable: u32,
    /// These threads are in uninterruptible sleep, which nearly always means waiting for storage.
    pub blocked: u32,
}

#[derive(Default)]
pub struct CensusTaker {
    stat_files: BTreeMap<u32, File>,
}

impl CensusTaker {
    pub fn count(&mut self, threads: &[u32]) -> Census {
        let stride = threads.len().div_ceil(MAX_COUNTED).max(1);
        let mut from_last_count = std::mem::take(&mut self.stat_files);
        let mut census = Census::default();
        for &thread in threads.iter().step_by(stride) {
            // A kept file fails if its thread has ended, and the id may be another's by now.
            let opened_anew = || with_state(File::open(format!("/proc/{thread}/task/{thread}/stat")).ok()?);
            let Some((file, state)) =
                from_last_count.remove(&thread).and_then(with_state).or_else(opened_anew)
            else {
                continue;
            };
            match state {
                'R' => census.runnable += stride as u32,
                'D' => census.blocked += stride as u32,
                _ => {}
            }
            if self.stat_files.len() < MAX_KEPT_OPEN {
                self.stat_files.insert(thread, file);
            }
        }
        census
    }
}

fn with_state(file: File) -> Option<(File, char)> {
    let state = processes::read_stat(&file, |_, fields| fields.chars().next())?;
    Some((file, state))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kept_file_tells_the_present_state_and_goes_with_its_thread() {
        let mut child = std::process::Command::new("sh").args(["-c", "while :; do :; done"]).spawn().unwrap();
        let mut taker = CensusTaker::default();
        let has_run = (0..1000).any(|_| {
            std::thread::sleep(std::time::Duration::from_millis(5));
            taker.count(&[child.id()]).runnable == 1
        });
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(has_run);
        assert_eq!(taker.count(&[child.id()]).runnable, 0);
        assert!(taker.stat_files.is_empty());
    }
}
