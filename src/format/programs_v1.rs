//! The frozen form of a node's programs. It is terse, since the whole table must fit 2 KB.

use serde::{Deserialize, Serialize};

use super::frozen::{Frozen, Lenient, frozen_enum};
use crate::model::{Bytes, Heap, Program, Programs, Role, Seconds, Stint};

#[derive(Serialize, Deserialize)]
pub struct ProgramsForm {
    named: Vec<Lenient<ProgramForm>>,
    #[serde(default, skip_serializing_if = "Lenient::is_absent")]
    other_memory_peak: Lenient<u64>,
}

/// A program that cannot be read is left out, and so counts among the others.
impl Frozen for Programs {
    type Form = ProgramsForm;

    fn freeze(&self) -> ProgramsForm {
        ProgramsForm {
            named: self.named.freeze(),
            other_memory_peak: Lenient(self.other_memory_peak.freeze()),
        }
    }

    fn thaw(form: ProgramsForm) -> Option<Self> {
        Some(Self {
            named: form.named.into_iter().filter_map(Lenient::thaw).collect(),
            other_memory_peak: form.other_memory_peak.thaw(),
        })
    }
}

/// A key is left out while it has its usual value.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ProgramForm {
    name: String,
    /// Each is its start, its end, its pauses and its CPU time in seconds, and then its memory peak in KiB.
    stints: Vec<(f64, f64, f64, f64, u64)>,
    /// It is usually the time from the first stint's start to the last one's end.
    #[serde(skip_serializing_if = "Option::is_none")]
    longest_life: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ranks: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heap: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    heap_share: Option<f32>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    heap_hidden: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gpus: Vec<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_memory_peak: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    made_peak: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    killed: bool,
}

impl Frozen for Program {
    type Form = ProgramForm;

    fn freeze(&self) -> ProgramForm {
        let rounded = |time: Seconds, parts: f64| (time.0 * parts).round() / parts;
        let stint = |stint: &Stint| {
            let Stint { from, to, paused, cpu_time, memory_peak } = *stint;
            (
                rounded(from, 10.0),
                rounded(to, 10.0),
                rounded(paused, 10.0),
                rounded(cpu_time, 100.0),
                memory_peak.0 >> 10,
            )
        };
        ProgramForm {
            name: self.name.clone(),
            stints: self.stints.iter().map(stint).collect(),
            longest_life: (self.whole().length() - self.longest_life >= Seconds(1.0))
                .then(|| rounded(self.longest_life, 10.0)),
            role: (self.role != Role::Work).then(|| self.role.freeze()),
            processes: (self.processes != 1).then_some(self.processes),
            ranks: (self.ranks != 0).then_some(self.ranks),
            heap: self.heap.fixed.freeze(),
            heap_share: self.heap.share_of_limit,
            heap_hidden: self.heap.is_hidden,
            gpus: self.gpus.clone(),
            gpu_memory_peak: self.gpu_memory_peak.freeze(),
            made_peak: self.made_peak,
            killed: self.was_killed,
        }
    }

    fn thaw(form: ProgramForm) -> Option<Self> {
        let stint = |(from, to, paused, cpu_time, kib)| Stint {
            from: Seconds(from),
            to: Seconds(to),
            paused: Seconds(paused),
            cpu_time: Seconds(cpu_time),
            memory_peak: Bytes::kib(kib),
        };
        let stints: Vec<Stint> = form.stints.into_iter().map(stint).collect();
        (!form.name.is_empty() && !stints.is_empty()).then(|| Self {
            name: form.name,
            role: form.role.and_then(Role::thaw).unwrap_or_default(),
            longest_life: form.longest_life.map_or_else(|| Stint::whole(&stints).length(), Seconds),
            stints,
            processes: form.processes.unwrap_or(1),
            ranks: form.ranks.unwrap_or(0),
            heap: Heap {
                fixed: form.heap.map(Bytes),
                share_of_limit: form.heap_share,
                is_hidden: form.heap_hidden,
            },
            gpus: form.gpus,
            gpu_memory_peak: form.gpu_memory_peak.map(Bytes),
            made_peak: form.made_peak,
            was_killed: form.killed,
        })
    }
}

frozen_enum!(Role {
    "work" Work,
    "launcher" Launcher,
    "workbench" Workbench,
    "kernel" Kernel,
    "notebook_runner" NotebookRunner,
} else Work);
