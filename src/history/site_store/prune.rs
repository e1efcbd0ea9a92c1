//! Keeps the site's store within its age and size. One node at a time does it, about once an hour.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags};

use super::{RECORDS, ROWS, SiteStore, week_of};
use crate::history::store::{Lock, unless_gone};
use crate::model::UnixTime;
use crate::sys::{clock, files};

const PRUNE_EVERY: Duration = Duration::from_secs(3600);
/// Its time of change is when pruning last began.
const STAMP: &str = ".pruned";
const LOCK: &str = ".pruning";

impl SiteStore {
    /// Call it as the writer. Mostly it costs one look at a file's time.
    pub fn prune_if_due(&self) -> io::Result<()> {
        let stamp = self.directory.join(STAMP);
        // A node whose clock is behind finds a stamp in the future, which has no age.
        if stamp.exists() && files::age(&stamp).is_none_or(|age| age < PRUNE_EVERY) {
            return Ok(());
        }
        let top = self.open_top()?;
        let Some(_lock) = Lock::take(&self.directory.join(LOCK))? else { return Ok(()) };
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        File::from(rustix::fs::openat(top, STAMP, flags, Mode::RUSR | Mode::WUSR)?)
            .set_modified(SystemTime::now())?;
        self.prune(clock::now())
    }

    /// Goes from the newest week to the oldest. Once the room is used up, all that is older goes too.
    pub(super) fn prune(&self, now: UnixTime) -> io::Result<()> {
        let all_clusters = Self { cluster: None, ..self.clone() };
        let oldest = week_of(UnixTime(now.0 - self.settings.max_age.as_secs_f64()));
        let mut room = Some(self.settings.max_size.0);
        for week in self.weeks()?.into_iter().rev() {
            if !self.folder_of(week).symlink_metadata().is_ok_and(|status| status.is_dir()) {
                continue;
            }
            for kind in [ROWS, RECORDS] {
                let files = all_clusters.files(week, kind)?;
                room = room.filter(|_| week >= oldest).and_then(|room| room.checked_sub(size_of(&files)));
                let is_this_weeks_rows = kind == ROWS && week >= week_of(now);
                if room.is_none() && !is_this_weeks_rows {
                    files.iter().try_for_each(|file| unless_gone(fs::remove_file(file)).map(drop))?;
                }
            }
            if room.is_none() && week < week_of(now) {
                // It stays if anything is left in it.
                let _ = fs::remove_dir(self.folder_of(week));
            }
        }
        Ok(())
    }
}

fn size_of(files: &[PathBuf]) -> u64 {
    files.iter().filter_map(|file| Some(file.metadata().ok()?.len())).sum()
}
