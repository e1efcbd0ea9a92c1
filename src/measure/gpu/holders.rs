//! Which processes hold how much of one GPU's memory. The driver is seldom asked, so this fills the time between.
#![forbid(unsafe_code)]

use super::protocol::Process;
use crate::measure::host::programs::GpuHolding;
use crate::model::Bytes;

const MAX_HOLDERS: usize = 64;

#[derive(Default)]
pub struct Holders {
    processes: Vec<Process>,
    /// The device's memory in use, as it was when they were last brought up to date.
    used: Option<Bytes>,
}

impl Holders {
    /// Takes in a sample, and returns whether it has news. `is_empty` says that no program is on the device.
    pub fn update(&mut self, listed: Option<&[Process]>, used: Option<Bytes>, is_empty: bool) -> bool {
        let used_before = std::mem::replace(&mut self.used, used);
        match (listed, self.processes.as_mut_slice(), used.zip(used_before)) {
            (Some(listed), known, _) if listed != known => {
                self.processes = listed.iter().copied().take(MAX_HOLDERS).collect();
                return true;
            }
            (None, ..) if is_empty => self.processes.clear(),
            // A process that is alone on the device is the one whose memory changes.
            (None, [Process { memory_bytes: Some(held), .. }], Some((now, before))) => {
                *held = (Bytes(*held) + now - before).0;
                return now > before;
            }
            _ => {}
        }
        false
    }

    pub fn on(&self, gpu: u32) -> impl Iterator<Item = GpuHolding> {
        let holding = move |process: &Process| GpuHolding {
            gpu,
            process: process.id,
            memory: process.memory_bytes.map(Bytes),
        };
        self.processes.iter().map(holding)
    }
}
