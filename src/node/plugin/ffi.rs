//! Safe wrappers around the SPANK calls that the plugin uses.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::{ptr, slice};

use crate::model::{Bytes, Exit, Identity};

#[allow(non_camel_case_types, non_upper_case_globals, dead_code, clippy::all, clippy::pedantic)]
pub mod raw {
    include!(concat!(env!("OUT_DIR"), "/spank.rs"));
}

const MAX_VARIABLE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Srun,
    /// `sbatch` or `salloc`.
    Allocator,
    Step,
    Other,
}

pub fn context() -> Context {
    // SAFETY: takes no arguments.
    match unsafe { raw::spank_context() } {
        raw::S_CTX_LOCAL => Context::Srun,
        raw::S_CTX_ALLOCATOR => Context::Allocator,
        raw::S_CTX_REMOTE => Context::Step,
        _ => Context::Other,
    }
}

/// Slurm's handle and the plugstack line's arguments. Hooks get a reference that ends with the call.
pub struct Spank {
    handle: raw::spank_t,
    pub arguments: Vec<String>,
}

impl Spank {
    /// # Safety
    /// The arguments must be those that Slurm passed to the hook that is running.
    pub unsafe fn new(handle: raw::spank_t, count: c_int, words: *const *const c_char) -> Self {
        // SAFETY: Slurm passes `count` strings.
        let words = unsafe { array(words, count) };
        // SAFETY: as above.
        Self { handle, arguments: words.iter().map(|&word| unsafe { text(word) }).collect() }
    }

    /// # Safety
    /// `T` must be the type that spank.h gives for `item`.
    unsafe fn item<T: Default>(&self, item: raw::spank_item_t) -> Option<T> {
        let mut value = T::default();
        // SAFETY: the handle is live, and the caller vouches for the type.
        (unsafe { raw::spank_get_item(self.handle, item, &raw mut value) } == raw::ESPANK_SUCCESS)
            .then_some(value)
    }

    pub fn job_id(&self) -> Option<u32> {
        // SAFETY: a `uint32_t`.
        unsafe { self.item(raw::S_JOB_ID) }
    }

    pub fn step_id(&self) -> Option<u32> {
        // SAFETY: a `uint32_t`.
        unsafe { self.item(raw::S_JOB_STEPID) }
    }

    /// This node's place among the step's, from 0.
    pub fn node_position(&self) -> Option<u32> {
        // SAFETY: a `uint32_t`.
        unsafe { self.item(raw::S_JOB_NODEID) }
    }

    pub fn local_tasks(&self) -> Option<u32> {
        // SAFETY: a `uint32_t`.
        unsafe { self.item(raw::S_JOB_LOCAL_TASK_COUNT) }
    }

    /// The task's index on this node.
    pub fn task_index(&self) -> Option<c_int> {
        // SAFETY: an `int`.
        unsafe { self.item(raw::S_TASK_ID) }
    }

    pub fn task_pid(&self) -> Option<u32> {
        // SAFETY: a `pid_t`.
        u32::try_from(unsafe { self.item::<libc::pid_t>(raw::S_TASK_PID) }?).ok().filter(|&pid| pid > 0)
    }

    /// Returns how the task ended, in the hook that is called for its end.
    pub fn task_exit(&self) -> Option<Exit> {
        // SAFETY: an `int`.
        let status = unsafe { self.item::<c_int>(raw::S_TASK_EXIT_STATUS) }?;
        Some(Exit::from_wait_status(status as u32))
    }

    /// The job's memory on this node.
    pub fn memory_allocated(&self) -> Option<Bytes> {
        // SAFETY: a `uint64_t`.
        unsafe { self.item::<u64>(raw::S_JOB_ALLOC_MEM) }
            .filter(|&mib| mib > 0 && mib < 1 << 40)
            .map(Bytes::mib)
    }

    pub fn owner(&self) -> Option<Identity> {
        let mut groups = ptr::null::<libc::gid_t>();
        let mut count = 0 as c_int;
        // SAFETY: a `uid_t`, a `gid_t`, and a list of `gid_t` with its length, which Slurm keeps for the step.
        unsafe {
            raw::spank_get_item(self.handle, raw::S_JOB_SUPPLEMENTARY_GIDS, &raw mut groups, &raw mut count);
            Some(Identity {
                uid: self.item(raw::S_JOB_UID)?,
                gid: self.item(raw::S_JOB_GID)?,
                groups: array(groups, count).to_vec(),
            })
        }
    }

    fn command(&self) -> &[*const c_char] {
        let mut count = 0 as c_int;
        let mut words = ptr::null::<*const c_char>();
        // SAFETY: an `int` and a list of that many strings, which Slurm keeps for the step.
        unsafe {
            raw::spank_get_item(self.handle, raw::S_JOB_ARGV, &raw mut count, &raw mut words);
            array(words, count)
        }
    }

    /// Returns the step's program and its arguments. For the batch step, the program is slurmd's copy of the script.
    pub fn command_words(&self) -> Vec<String> {
        // SAFETY: each is one of Slurm's strings.
        self.command().iter().map(|&word| unsafe { text(word) }).collect()
    }

    /// How many words at the end of srun's command line are the user's command.
    pub fn command_length(&self) -> usize {
        self.command().len()
    }

    pub fn command_is(&self, expected: &[&str]) -> bool {
        // SAFETY: each is one of Slurm's strings.
        self.command().iter().map(|&word| unsafe { text(word) }).eq(expected.iter().copied())
    }

    /// A variable of the job's environment, which the user controls.
    pub fn job_variable(&self, name: &str) -> Option<String> {
        let name = CString::new(name).ok()?;
        [256, MAX_VARIABLE_BYTES].into_iter().find_map(|size| {
            let mut value = vec![0_u8; size];
            // SAFETY: Slurm writes at most the length given.
            let status = unsafe {
                raw::spank_getenv(
                    self.handle,
                    name.as_ptr(),
                    value.as_mut_ptr().cast(),
                    size.try_into().ok()?,
                )
            };
            if status != raw::ESPANK_SUCCESS {
                return None;
            }
            let value = CStr::from_bytes_until_nul(&value).ok()?;
            Some(value.to_string_lossy().into_owned())
        })
    }

    pub fn set_job_variable(&self, name: &str, value: &str) {
        if let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value)) {
            // SAFETY: Slurm copies both strings.
            unsafe { raw::spank_setenv(self.handle, name.as_ptr(), value.as_ptr(), 1) };
        }
    }

    pub fn unset_job_variable(&self, name: &str) {
        if let Ok(name) = CString::new(name) {
            // SAFETY: Slurm only reads the string.
            unsafe { raw::spank_unsetenv(self.handle, name.as_ptr()) };
        }
    }

    pub fn register(
        &self,
        option: &super::options::Declaration,
        index: c_int,
        callback: raw::spank_opt_cb_f,
    ) {
        let mut option = raw::spank_option {
            name: option.name.as_ptr().cast_mut(),
            arginfo: option.value.as_ptr().cast_mut(),
            usage: option.help.as_ptr().cast_mut(),
            has_arg: option.takes as c_int,
            val: index,
            cb: callback,
        };
        // SAFETY: Slurm copies the structure and its strings, and changes neither.
        unsafe { raw::spank_option_register(self.handle, &raw mut option) };
    }
}

unsafe fn array<'a, T>(first: *const T, count: c_int) -> &'a [T] {
    // SAFETY: the caller passes `count` items, or a null pointer.
    if first.is_null() { &[] } else { unsafe { slice::from_raw_parts(first, count.max(0) as usize) } }
}

/// # Safety
/// `pointer` must be null or a string that ends in NUL.
pub unsafe fn text(pointer: *const c_char) -> String {
    if pointer.is_null() {
        return String::new();
    }
    // SAFETY: as the caller promises.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

fn line(message: &str) -> CString {
    CString::new(format!("rightsize: {}", message.replace(char::is_control, " "))).unwrap_or_default()
}

/// Goes to slurmd's log and never to the job's output; a client shows it only with `--verbose`.
pub fn log(message: &str) {
    let print = if matches!(context(), Context::Srun | Context::Allocator) {
        raw::slurm_verbose
    } else {
        raw::slurm_info
    };
    // SAFETY: the format takes one string.
    unsafe { print(c"%s".as_ptr(), line(message).as_ptr()) };
}

/// Goes to the user's stderr in a client or a running step, and to slurmd's log elsewhere.
pub fn error(message: &str) {
    // SAFETY: the format takes one string.
    unsafe { raw::slurm_error(c"%s".as_ptr(), line(message).as_ptr()) };
}

/// Sets a variable in `sbatch` or `salloc`, which pass their environment on to the job.
pub fn export(name: &str, value: &str) {
    // SAFETY: called while the client reads its options, before it starts a thread.
    unsafe { std::env::set_var(name, value) };
}

pub fn withdraw(name: &str) {
    // SAFETY: called while the client reads its options, before it starts a thread.
    unsafe { std::env::remove_var(name) };
}

/// Until it executes its program, a task also holds the writing end of its own standard input.
pub fn let_stdin_end() {
    let target = |fd: c_int| std::fs::read_link(format!("/proc/self/fd/{fd}")).ok();
    let pipe = target(0).filter(|name| name.as_os_str().as_bytes().starts_with(b"pipe:"));
    let open = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for fd in open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        if fd > 2 && pipe.is_some() && target(fd) == pipe {
            // SAFETY: it is slurmstepd's end, which nothing in this forked process uses, and `exec` would close it.
            unsafe { libc::close(fd) };
        }
    }
}

pub fn epilog_runs_in_job() -> bool {
    // SAFETY: only reads slurmstepd's configuration.
    unsafe { raw::rightsize_epilog_runs_in_job() }
}

pub fn steps_may_have_own_pids() -> bool {
    // SAFETY: only reads slurmstepd's configuration.
    unsafe { raw::rightsize_steps_may_have_own_pids() }
}

pub fn requeues_by_default() -> bool {
    // SAFETY: only reads the client's configuration.
    unsafe { raw::rightsize_requeues_by_default() }
}

pub fn appends_by_default() -> bool {
    // SAFETY: only reads the client's configuration.
    unsafe { raw::rightsize_appends_by_default() }
}

pub fn cluster_name() -> Option<String> {
    // SAFETY: it returns null, or a string that slurmstepd keeps.
    Some(unsafe { text(raw::rightsize_cluster_name()) }).filter(|name| !name.is_empty())
}
