//! What the kernel tells of one process, from the cheapest source to the dearest.
//!
//! | Source | What it can wait for |
//! |---|---|
//! | `status`, like the process's CPU clock | Nothing |
//! | `stat` | An `exec` that is stuck |
//! | `cmdline`, `environ` and `smaps_rollup` | The process's memory lock, which they also keep from the process |

use std::fs::{self, File};
use std::io::Read;

use super::name::{self, Identity};
use crate::measure::host::processes::{self, labelled};
use crate::model::{Bytes, Seconds};

/// A Java class path comes before the class, and can be this long.
const MAX_BYTES: u64 = 256 << 10;

#[derive(Clone, Debug)]
pub struct Stat {
    pub short_name: String,
    pub has_ended: bool,
    pub parent: u32,
    pub threads: u32,
    /// This counts from the node's boot.
    pub started: Seconds,
    pub image: Image,
}

/// Where a process's code and arguments lie. A fork keeps these, and an `exec` changes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Image([u64; 3]);

impl Image {
    /// It is not while an `exec` is under way, nor for a process that the caller may not inspect.
    pub fn is_known(self) -> bool {
        self.0.iter().all(|&address| address > 1)
    }
}

pub fn stat(process: u32) -> Option<Stat> {
    processes::stat(process, |short_name, fields| {
        let fields: Vec<&str> = fields.split_ascii_whitespace().collect();
        // proc(5) numbers the fields from 1, and these begin with the third.
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        let threads = field(20)? as u32;
        let code = field(26)?;
        let stack = field(28)?;
        let arguments_end = field(49)?;
        Some(Stat {
            short_name: String::from_utf8_lossy(short_name).into_owned(),
            // A process whose first thread has ended shows as a zombie while the others go on.
            has_ended: matches!(*fields.first()?, "Z" | "X") && threads <= 1,
            parent: field(4)? as u32,
            threads,
            started: processes::from_ticks(field(22)?),
            image: Image([code, stack, arguments_end]),
        })
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Memory {
    /// This is what no file backs. Pages that it shares with other processes count in full.
    pub own: Bytes,
    pub mapped_files: Bytes,
    /// The most that it has had of the two together.
    pub peak: Bytes,
}

pub fn memory(process: u32) -> Option<Memory> {
    let status = text(process, "status", MAX_BYTES)?;
    let sizes = &status[status.find("\nVmHWM")?..];
    let size = |label| labelled(sizes, label).map(Bytes::kib);
    Some(Memory {
        own: size("RssAnon")? + size("RssShmem")? + size("VmSwap").unwrap_or_default(),
        mapped_files: size("RssFile")?,
        peak: size("VmHWM")?,
    })
}

/// Returns the process's part of the memory that no file backs, with each shared page divided among its users.
pub fn proportional_memory(process: u32) -> Option<Bytes> {
    let rollup = text(process, "smaps_rollup", MAX_BYTES)?;
    let size = |label| labelled(&rollup, label).map(Bytes::kib);
    // Before Linux 5.3 the files' part is not told apart.
    Some(size("Pss")? - size("Pss_File").unwrap_or_default() + size("SwapPss").unwrap_or_default())
}

pub fn identify(process: u32, short_name: &str) -> Identity {
    let command = text(process, "cmdline", MAX_BYTES).unwrap_or_default();
    let words: Vec<&str> = command.trim_end_matches('\0').split('\0').collect();
    let environment =
        once_cell::unsync::Lazy::new(|| text(process, "environ", MAX_BYTES).unwrap_or_default());
    let variable = |name: &str| {
        environment
            .split('\0')
            .find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    };
    // Few files' names have these, so the process has probably put a title in the place of its short name too.
    let is_a_title = short_name.contains(['/', '=', '@', ' ']);
    let file = is_a_title.then(|| fs::read_link(format!("/proc/{process}/exe")).unwrap_or_default());
    let file = file.as_ref().map(|path| path.file_name().unwrap_or_default().to_string_lossy());
    name::identify(&words, file.as_deref().unwrap_or(short_name), &variable)
}

fn text(process: u32, file: &str, limit: u64) -> Option<String> {
    let mut bytes = Vec::with_capacity(4096);
    File::open(format!("/proc/{process}/{file}")).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
