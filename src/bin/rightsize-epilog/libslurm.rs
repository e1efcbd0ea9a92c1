//! The FFI edge to the C files beside it.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::Once;

use spank_rightsize::{Comment, Libslurm};

/// Slurm's marker for a number that is not set.
const NO_VAL: u32 = 0xffff_fffe;

type Fields = Vec<(String, String)>;
type FieldFn = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_char);

// Named here, the library is linked before libc. That matters: Slurm has an `error` function of its own, and libc's
// would end the process at Slurm's first complaint.
#[link(name = "slurmfull")]
unsafe extern "C" {
    /// Reads `slurm.conf`, and ends the process if that fails.
    fn slurm_init(configuration: *const c_char);
}

unsafe extern "C" {
    fn rightsize_load_job(job: u32, field: FieldFn, context: *mut c_void) -> *const c_char;
    fn rightsize_forward(
        nodes: *const c_char,
        socket: *const c_char,
        data: *const u8,
        length: u32,
    ) -> *const c_char;
    fn rightsize_comment(
        cluster: *const c_char,
        job: u32,
        array_task: u32,
        het_offset: u32,
        during: i64,
        text: *const c_char,
    ) -> *const c_char;
    fn rightsize_describe_node(name: *const c_char, text: *mut *mut c_char) -> *const c_char;
    fn rightsize_describe_qos(text: *mut *mut c_char) -> *const c_char;
}

pub struct Linked;

impl Libslurm for Linked {
    fn load_job(&self, job: u32) -> Result<Fields, String> {
        init();
        let mut fields = Fields::new();
        // SAFETY: `push_field` is given a pointer to `fields`, which outlives the call.
        outcome(unsafe { rightsize_load_job(job, push_field, (&raw mut fields).cast()) })?;
        Ok(fields)
    }

    fn forward(&self, nodes: &str, socket: &str, data: &[u8]) -> Result<(), String> {
        let (Ok(nodes), Ok(socket), Ok(length)) =
            (CString::new(nodes), CString::new(socket), u32::try_from(data.len()))
        else {
            return Err("the message cannot be encoded".into());
        };
        init();
        // SAFETY: both strings end in NUL, `data` holds `length` bytes, and the shim only reads them.
        outcome(unsafe { rightsize_forward(nodes.as_ptr(), socket.as_ptr(), data.as_ptr(), length) })
    }

    fn comment(&self, comment: &Comment) -> Result<(), String> {
        let (Ok(cluster), Ok(text)) =
            (CString::new(comment.cluster.as_str()), CString::new(comment.text.as_str()))
        else {
            return Err("the comment cannot be encoded".into());
        };
        let [task, offset] = [comment.array_task, comment.het_offset].map(|number| number.unwrap_or(NO_VAL));
        init();
        // SAFETY: both strings end in NUL, and the shim only reads them.
        outcome(unsafe {
            rightsize_comment(cluster.as_ptr(), comment.job, task, offset, comment.during, text.as_ptr())
        })
    }

    fn describe_node(&self, node: &str) -> Result<String, String> {
        let node = CString::new(node).map_err(|error| error.to_string())?;
        // SAFETY: the name ends in NUL, and the shim writes one pointer.
        described(|text| unsafe { rightsize_describe_node(node.as_ptr(), text) })
    }

    fn describe_qos(&self) -> Result<String, String> {
        // SAFETY: the shim writes one pointer.
        described(|text| unsafe { rightsize_describe_qos(text) })
    }
}

/// Takes over the text that `call` allocates, if it does.
fn described(call: impl FnOnce(*mut *mut c_char) -> *const c_char) -> Result<String, String> {
    init();
    let mut allocated = std::ptr::null_mut();
    outcome(call(&raw mut allocated))?;
    if allocated.is_null() {
        return Ok(String::new());
    }
    // SAFETY: it is a string from `malloc`, which nothing else refers to.
    unsafe {
        let description = text(allocated);
        libc::free(allocated.cast());
        Ok(description)
    }
}

fn init() {
    static ONCE: Once = Once::new();
    // SAFETY: called once, before any other libslurm function. Null stands for the default configuration.
    ONCE.call_once(|| unsafe { slurm_init(std::ptr::null()) });
}

fn outcome(error: *const c_char) -> Result<(), String> {
    // SAFETY: a pointer that is not null is a static message.
    if error.is_null() { Ok(()) } else { Err(unsafe { text(error) }) }
}

unsafe fn text(pointer: *const c_char) -> String {
    // SAFETY: the caller passes a string that ends in NUL.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned()
}

unsafe extern "C" fn push_field(context: *mut c_void, key: *const c_char, value: *const c_char) {
    // SAFETY: `context` is `load_job`'s list, and the shim passes no null strings.
    unsafe { (*context.cast::<Fields>()).push((text(key), text(value))) }
}
