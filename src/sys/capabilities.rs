//! Gives up the parts of root's power that a helper does not need.

use std::io;

pub use rustix::thread::CapabilitySet as Capabilities;
use rustix::thread::{self, CapabilitySets};

/// Keeps only `needed`, for this thread and for all that it starts from now on, programs included.
///
/// Call it before the first thread is started. A process that is not root has nothing to give up.
pub fn keep_only(needed: Capabilities) -> io::Result<()> {
    let held = thread::capabilities(None)?.permitted;
    // A program that root executes gets back whatever is in the bounding set.
    if held.contains(Capabilities::SETPCAP) {
        let all = (0..u64::BITS).map(|bit| Capabilities::from_bits_retain(1 << bit));
        for capability in all.filter(|&capability| !needed.contains(capability)) {
            // The call fails for numbers that this kernel does not use.
            let _ = thread::remove_capability_from_bounding_set(capability);
        }
    }
    // This also holds a process that could not change its bounding set to what it has now.
    thread::set_no_new_privs(true)?;
    let kept = held & needed;
    let sets = CapabilitySets { effective: kept, permitted: kept, inheritable: Capabilities::empty() };
    Ok(thread::set_capabilities(None, sets)?)
}
