//! How a summary reaches the `srun` or `salloc` that waits for it. They know their job's id but not its nodes, so
//! each id has its slot among a few small files, which later jobs overwrite.

use std::fs::DirBuilder;
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use super::{CLOCK_SKEW, Store, name_part, open};
use crate::format::record_v1;
use crate::model::{Record, RecordKey, UnixTime};
use crate::sys::clock::Deadline;

const FOLDER: &str = ".summaries";
const SLOTS: u32 = 128;
const POLL: Duration = Duration::from_millis(20);
const MAX_BYTES: u64 = 4 << 20;

impl Store {
    fn slot(&self, job: u32, cluster: Option<&str>) -> io::Result<PathBuf> {
        self.create()?;
        let folder = self.directory.join(FOLDER);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(folder.join(format!("{}{}", name_part(cluster), job % SLOTS)))
    }

    /// It writes in place, since an NFS client can go on seeing a file that has been replaced.
    pub fn post(&self, record: &Record) -> io::Result<()> {
        let mut file = open(&self.slot(record.key.job, record.key.cluster.as_deref())?)?;
        file.set_len(0)?;
        file.write_all(&record_v1::write(record))?;
        Ok(nix::unistd::close(file)?)
    }

    /// Waits for what is posted for a job that began at `since` or later.
    ///
    /// NFS caches a file's size, and that it does not exist, for seconds or minutes. So each look opens the file
    /// anew, and creates it if need be, which makes the client ask the server.
    pub fn collect(
        &self,
        job: u32,
        cluster: Option<&str>,
        since: UnixTime,
        deadline: Deadline,
    ) -> io::Result<Option<Record>> {
        let is_wanted = |key: &RecordKey| key.job == job && since.since(key.ended_at) < CLOCK_SKEW;
        let slot = self.slot(job, cluster)?;
        while !deadline.has_passed() {
            let mut line = Vec::new();
            open(&slot)?.take(MAX_BYTES).read_to_end(&mut line)?;
            if let Ok(Some(record)) = record_v1::read(&line, is_wanted) {
                return Ok(Some(record));
            }
            thread::sleep(POLL);
        }
        Ok(None)
    }
}
