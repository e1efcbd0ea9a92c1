//! The check of NVML, and of how its devices map to Slurm's.

use std::path::Path;

use crate::measure::gpu::nvidia::survey::{self, Survey};
use crate::render::Check;
use crate::slurm::site::{Site, SiteNode};
use crate::words::count;

pub fn check(site: &Site, here: Option<&SiteNode>) -> Check {
    let Some(node) = here.filter(|node| node.gpus > 0) else {
        return match site.nodes.iter().find(|node| node.gpus > 0) {
            Some(other) => Check::Note(format!(
                "Slurm has none on this host. Run this on a node such as {} too.",
                other.name
            )),
            None => Check::Fine("The cluster has none".into()),
        };
    };
    match survey::survey() {
        Ok(survey) => mapping(
            &survey,
            node.gpus,
            site.has("TaskPlugin", "cgroup") && site.has("ConstrainDevices", "yes"),
        ),
        Err(reason) => Check::broken(
            format!("They cannot be measured: {reason}"),
            "Install or mend the NVIDIA driver, until nvidia-smi works on this host.",
        ),
    }
}

fn mapping(Survey { driver, devices }: &Survey, in_slurm: u64, is_confined: bool) -> Check {
    let mut pairs = Vec::new();
    for device in devices {
        let Some(minor) = device.minor else {
            return Check::broken(
                format!("NVML's GPU {} does not answer", device.index),
                "Look for Xid errors in the kernel's log, and reset the GPU or the node.",
            );
        };
        if !Path::new(&format!("/dev/nvidia{minor}")).exists() {
            return Check::broken(
                format!("NVML's GPU {} has no /dev/nvidia{minor}", device.index),
                "Have the device files made before slurmd starts.",
            );
        }
        pairs.push(format!("{}={minor}", device.index));
    }
    let in_nvml: usize = devices.iter().map(|device| device.slices.as_ref().map_or(1, Vec::len)).sum();
    let found = format!(
        "Driver {driver} lists {}. NVML index=device minor: {}",
        count(in_nvml, "GPU"),
        pairs.join(" ")
    );
    if std::env::var_os("SLURM_JOB_ID").is_some() && is_confined {
        Check::Note(format!("{found}. Inside a job only its own GPUs show."))
    } else if (in_nvml as u64) < in_slurm {
        Check::broken(
            format!("{found}. But Slurm hands out {in_slurm}"),
            "Make gres.conf and the node's Gres agree with the hardware.",
        )
    } else if is_confined {
        Check::Fine(found)
    } else {
        Check::Note(format!(
            "{found}. Without ConstrainDevices=yes in cgroup.conf, a job's GPUs are taken from CUDA_VISIBLE_DEVICES, and get no advice where models differ."
        ))
    }
}
