//! Reads and sets the options that `sbatch` has settled on, from its script, its environment and its command line.
//!
//! SPANK has no call for that. `sbatch` exports its options, and its library the functions that reach them by name, so
//! no structure's layout is relied on. Where a release stops doing so, there are no options, and nothing is done.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem;

use super::ffi;

type IsSet = unsafe extern "C" fn(*mut c_void, *const c_char) -> bool;
type Get = unsafe extern "C" fn(*mut c_void, *const c_char) -> *const c_char;
type Set = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char, bool) -> c_int;

pub struct SbatchOptions {
    options: *mut c_void,
    is_set: IsSet,
    get: Get,
    set: Set,
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a string, and nothing is done with the address here.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }).filter(|address| !address.is_null())
}

impl SbatchOptions {
    /// Returns `None` in any other program than `sbatch`.
    pub fn find() -> Option<Self> {
        symbol(c"sbopt")?;
        // SAFETY: these are the functions' types in every release of Slurm that the plugin is built for.
        unsafe {
            Some(Self {
                options: symbol(c"opt")?,
                is_set: mem::transmute::<*mut c_void, IsSet>(symbol(c"slurm_option_isset")?),
                get: mem::transmute::<*mut c_void, Get>(symbol(c"slurm_option_get")?),
                set: mem::transmute::<*mut c_void, Set>(symbol(c"slurm_option_set")?),
            })
        }
    }

    /// Returns the value of the option with this long name, if it was given.
    pub fn get(&self, name: &str) -> Option<String> {
        let name = CString::new(name).ok()?;
        // SAFETY: both take the options and a name. The answer is null or a new string, which is left to the exit.
        unsafe {
            (self.is_set)(self.options, name.as_ptr())
                .then(|| ffi::text((self.get)(self.options, name.as_ptr())))
        }
    }

    /// Returns whether the value was taken.
    pub fn set(&self, name: &str, value: &str) -> bool {
        let (Ok(name), Ok(value)) = (CString::new(name), CString::new(value)) else { return false };
        // SAFETY: it takes the options, a name, a value that it copies, and whether this is the early pass.
        unsafe { (self.set)(self.options, name.as_ptr(), value.as_ptr(), false) == 0 }
    }
}
