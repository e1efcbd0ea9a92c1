//! Finds out which GPU devices a step may use. `access` asks the device cgroup without waking the GPU, as `open` would.

use std::fs;
use std::path::Path;

use rustix::fs::{Access, access};

use crate::model::StepId;
use crate::model::messages::GpuAccess;

const MAX_DEVICES: usize = 256;

/// `variable` reads the step's environment.
pub fn gpu_access(variable: impl Fn(&str) -> Option<String>, step: StepId) -> GpuAccess {
    let list = |name: &str| -> Vec<String> {
        let value = variable(name).unwrap_or_default();
        value
            .split(',')
            .filter(|item| (1..96).contains(&item.len()))
            .take(MAX_DEVICES)
            .map(str::to_owned)
            .collect()
    };
    // In an srun step SLURM_JOB_GPUS is only inherited, perhaps from another node.
    let positions = list(if step.is_script() { "SLURM_JOB_GPUS" } else { "SLURM_STEP_GPUS" });
    if positions.is_empty() && step != StepId::EXTERN {
        return GpuAccess::default();
    }
    let (permitted, gpu_denied) = permitted_devices(Path::new("/dev"), "nvidia");
    let (capabilities, _) = permitted_devices(Path::new("/dev/nvidia-caps"), "nvidia-cap");
    let minors =
        (!capabilities.is_empty()).then(|| fs::read_to_string("/proc/driver/nvidia-caps/mig-minors").ok());
    let mps = variable("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE").is_some();
    GpuAccess {
        permitted,
        confined: gpu_denied,
        slices: minors.flatten().map(|minors| slices(&minors, &capabilities)).unwrap_or_default(),
        positions: positions.iter().filter_map(|position| position.parse().ok()).collect(),
        visible: list("CUDA_VISIBLE_DEVICES"),
        whole_job: step.is_script(),
        shared: mps || variable("SLURM_SHARDS_ON_NODE").is_some(),
        mps,
    }
}

/// The numbers of the permitted devices called `PREFIXn`, and whether any was denied.
fn permitted_devices(directory: &Path, prefix: &str) -> (Vec<u32>, bool) {
    let mut permitted = Vec::new();
    let mut denied = false;
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if let Some(number) =
            entry.file_name().to_str().and_then(|name| name.strip_prefix(prefix)?.parse().ok())
        {
            match access(entry.path(), Access::READ_OK) {
                Ok(()) => permitted.push(number),
                Err(_) => denied = true,
            }
        }
    }
    permitted.sort_unstable();
    (permitted, denied)
}

/// Picks from the driver's lines of the form `gpu0/gi1/ci0/access 13`.
fn slices(minors: &str, capabilities: &[u32]) -> Vec<(u32, u32, u32)> {
    let slice = |line: &str| {
        let (path, minor) = line.split_once("/access ")?;
        capabilities.binary_search(&minor.trim().parse().ok()?).ok()?;
        let mut ids = path
            .split('/')
            .zip(["gpu", "gi", "ci"])
            .map(|(part, prefix)| part.strip_prefix(prefix)?.parse().ok());
        Some((ids.next()??, ids.next()??, ids.next()??))
    };
    minors.lines().filter_map(slice).take(MAX_DEVICES).collect()
}
