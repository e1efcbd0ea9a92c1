//! Works out which files a job reads again and again, from glimpses of what its processes have open.
//!
//! The cgroup's own active cache tells this only if the job was first to read the files on its node.
#![forbid(unsafe_code)]

use std::collections::BTreeMap;

use crate::model::{Bytes, FileNeed};

/// Smaller files are not followed one by one.
pub const LARGE_FILE: Bytes = Bytes::mib(16);
const MAX_FILES: usize = 1024;
/// Fewer reads than this from the node's cache are the job's programs starting up.
const NOTABLE_READS: Bytes = Bytes::mib(256);
/// A process that reads this many times a file's size while it has the file open is going over it again.
const AGAIN: f64 = 1.5;
/// A file that is read again explains reads of up to this many times its size.
const MOST_PASSES: f64 = 10_000.0;
/// A file that is read once explains this many times its size, since it may be unpacked into a pipeline.
const MOST_EXPANSION: f64 = 20.0;

/// A file's device, as its major and minor number, and its inode.
type FileId = (u32, u32, u64);

/// One glimpse of one process.
pub struct Reader {
    pub process: u32,
    /// All that it has read so far, from files, pipes and sockets alike.
    pub read: Bytes,
    pub has_pipe: bool,
    pub files: Vec<OpenFile>,
}

pub struct OpenFile {
    pub id: FileId,
    pub size: Bytes,
    pub position: u64,
}

/// The totals of the whole job's read and write calls.
#[derive(Clone, Copy, Default)]
pub struct Calls {
    pub read: Bytes,
    pub written: Bytes,
    /// The part of `read` that was fetched from storage.
    pub from_storage: Bytes,
}

/// The file cache that the job's own cgroup was charged for.
#[derive(Clone, Copy, Default)]
pub struct OwnCache {
    pub peak: Bytes,
    pub active: Bytes,
}

struct Followed {
    size: Bytes,
    process: u32,
    /// What that process had read when it was first seen with the file.
    read_at_first: Bytes,
    position: u64,
    pattern: Pattern,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    GlimpsedOnce,
    Streamed,
    Reread,
}

#[derive(Default)]
pub struct Reads {
    files: BTreeMap<FileId, Followed>,
    /// What each process of the last look had read by then.
    last_read: BTreeMap<u32, Bytes>,
    /// What was read by processes that had a pipe or a socket open, and no large file.
    piped: Bytes,
    /// What was read by all the processes that were seen.
    seen: Bytes,
}

impl Reads {
    pub fn add(&mut self, readers: &[Reader]) {
        for reader in readers {
            let since_last = reader.read - self.last_read.get(&reader.process).copied().unwrap_or_default();
            self.seen = self.seen + since_last;
            if reader.has_pipe && reader.files.is_empty() {
                self.piped = self.piped + since_last;
            }
            for file in &reader.files {
                self.follow(reader, file);
            }
        }
        self.last_read = readers.iter().map(|reader| (reader.process, reader.read)).collect();
    }

    fn follow(&mut self, reader: &Reader, file: &OpenFile) {
        if let Some(known) = self.files.get_mut(&file.id) {
            let is_read_again = known.process != reader.process
                || file.position < known.position
                || reader.read - known.read_at_first >= file.size * AGAIN;
            if is_read_again {
                known.pattern = Pattern::Reread;
            } else if known.pattern == Pattern::GlimpsedOnce {
                known.pattern = Pattern::Streamed;
            }
            known.size = known.size.max(file.size);
            known.position = file.position;
        } else if self.files.len() < MAX_FILES {
            let followed = Followed {
                size: file.size,
                process: reader.process,
                read_at_first: reader.read,
                position: file.position,
                pattern: Pattern::GlimpsedOnce,
            };
            self.files.insert(file.id, followed);
        }
    }

    fn size_of(&self, pattern: Pattern) -> Bytes {
        self.files.values().filter(|file| file.pattern == pattern).map(|file| file.size).sum()
    }

    /// Fills in all but the mapped files.
    pub fn need(&self, calls: Calls, own_cache: OwnCache) -> FileNeed {
        let open: Bytes = self.files.values().map(|file| file.size).sum();
        // The totals come only as steps end. Until then, the glimpses are all that is known.
        let read = calls.read.max(self.seen);
        let first_reads = calls.from_storage.max(own_cache.peak);
        // Whatever is read from a pipe was written to it first.
        let from_cache = read - first_reads - self.piped.min(calls.written);

        let glimpsed = if read >= open * AGAIN { self.size_of(Pattern::GlimpsedOnce) } else { Bytes::ZERO };
        let reread = (self.size_of(Pattern::Reread) + glimpsed).min(read - first_reads);
        let known = reread.max(own_cache.active);
        let is_explained = from_cache < NOTABLE_READS
            || (known >= LARGE_FILE && from_cache <= known * MOST_PASSES)
            || from_cache <= open * MOST_EXPANSION;
        FileNeed {
            mapped: Bytes::ZERO,
            reread,
            untraced_reads: if is_explained { Bytes::ZERO } else { from_cache },
            open,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each glimpse is a process, what it has read, and its position in a file of 500 MiB. All are in MiB.
    fn need(glimpses: &[(u32, u64, Option<u64>)], read: u64, from_storage: u64) -> (u64, u64) {
        let mut reads = Reads::default();
        for &(process, read, position) in glimpses {
            let file = position.map(|position| OpenFile { id: (8, 0, 1), size: Bytes::mib(500), position });
            reads.add(&[Reader {
                process,
                read: Bytes::mib(read),
                has_pipe: file.is_none(),
                files: file.into_iter().collect(),
            }]);
        }
        let calls = Calls {
            read: Bytes::mib(read),
            written: Bytes::mib(read),
            from_storage: Bytes::mib(from_storage),
        };
        let need = reads.need(calls, OwnCache::default());
        (need.reread.whole_mib(), need.untraced_reads.whole_mib())
    }

    #[test]
    fn a_file_that_is_read_again_counts_whoever_cached_it() {
        for from_storage in [0, 500] {
            assert_eq!(need(&[(1, 100, Some(100)), (2, 300, Some(300))], 5000, from_storage), (500, 0));
            assert_eq!(need(&[(1, 100, Some(0)), (1, 4000, Some(0))], 5000, from_storage), (500, 0));
            assert_eq!(need(&[(1, 100, Some(100))], 5000, from_storage), (500, 0));
        }
    }

    #[test]
    fn a_file_that_is_streamed_once_and_a_pipe_need_no_room() {
        assert_eq!(need(&[(1, 100, Some(100)), (1, 400, Some(400))], 4000, 0), (0, 0));
        assert_eq!(need(&[(1, 4900, None)], 5000, 0), (0, 0));
        assert_eq!(need(&[], 5000, 5000), (0, 0));
    }

    #[test]
    fn reads_that_nothing_explains_are_not_taken_for_none() {
        assert_eq!(need(&[], 5000, 0), (0, 5000));
    }
}
