//! Works out which of the driver's devices are a step's.
//!
//! Slurm's position, the vendor's index and the number of the device file can all differ. Where a device cgroup
//! confines the step, the files that it may open decide. Where none does, its programs obey the vendor's list of
//! visible devices, so that decides.
#![forbid(unsafe_code)]

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::messages::GpuAccess;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listed {
    pub index: u32,
    /// This is the number in the name of its device file. It is `None` if the device does not answer.
    pub number: Option<u32>,
    pub file: PathBuf,
    pub uuid: String,
    pub name: String,
    /// This is its PCI address, where that is known.
    pub bus: String,
    pub answers: bool,
    /// It is `Some` if the GPU is split into slices that share its device file.
    pub slices: Option<Vec<ListedSlice>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ListedSlice {
    pub slot: u32,
    pub gpu_instance: u32,
    pub compute_instance: u32,
    pub uuid: String,
}

/// A whole GPU, or a slice of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    pub index: u32,
    /// The slice's slot and GPU instance.
    pub slice: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    Certain,
    /// They were picked by number, among GPUs of one model.
    Numbered,
    /// They were picked by number among different models, which programs may order by speed while the driver does not.
    Doubtful,
}

pub struct Selection {
    pub units: Vec<Unit>,
    pub basis: Basis,
}

pub fn select(access: &GpuAccess, listed: &[Listed]) -> Selection {
    let open = permitted_units(access, listed);
    let certain = |units| Selection { units, basis: Basis::Certain };
    let by_uuid: Vec<_> = open
        .iter()
        .filter(|(_, uuid)| access.visible.iter().any(|item| item == uuid))
        .map(|&(unit, _)| unit)
        .collect();
    if !by_uuid.is_empty() {
        return certain(by_uuid);
    }
    let all = || open.iter().map(|&(unit, _)| unit).collect();
    let visible: Vec<u32> = access.visible.iter().filter_map(|item| item.parse().ok()).collect();
    let numbers = if visible.is_empty() { &access.positions } else { &visible };
    // Slurm numbers from 0 again only where it confines devices.
    let confined = access.confined || *numbers != access.positions;
    // On cgroup v2 slurmstepd may open all of the job's GPUs, not just the step's.
    if open.len() <= access.positions.len() || access.positions.is_empty() || (confined && !access.whole_job)
    {
        return certain(all());
    }
    // What is left over under confinement is a GPU that Slurm does not manage, which every job may open.
    let units = numbers.iter().filter_map(|&number| {
        if confined || listed.iter().any(|device| device.slices.is_some()) {
            open.get(number as usize).map(|&(unit, _)| unit)
        } else {
            open.iter().map(|&(unit, _)| unit).find(|unit| unit.index == number)
        }
    });
    let mut models = listed
        .iter()
        .filter(|device| open.iter().any(|(unit, _)| unit.index == device.index))
        .map(|device| &device.name);
    let one_model = models.next().is_none_or(|first| models.all(|name| name == first));
    Selection { units: units.collect(), basis: if one_model { Basis::Numbered } else { Basis::Doubtful } }
}

/// In the driver's order, with their UUIDs.
fn permitted_units<'a>(access: &GpuAccess, listed: &'a [Listed]) -> Vec<(Unit, &'a str)> {
    let mut units = Vec::new();
    for device in listed {
        let Some(minor) = device.number.filter(|minor| access.permitted.contains(minor)) else { continue };
        let Some(slices) = &device.slices else {
            units.push((Unit { index: device.index, slice: None }, device.uuid.as_str()));
            continue;
        };
        let permitted = slices
            .iter()
            .filter(|slice| access.slices.contains(&(minor, slice.gpu_instance, slice.compute_instance)));
        units.extend(permitted.map(|slice| {
            (Unit { index: device.index, slice: Some((slice.slot, slice.gpu_instance)) }, slice.uuid.as_str())
        }));
    }
    units
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node() -> Vec<Listed> {
        let device = |(index, minor)| Listed {
            index,
            number: Some(minor),
            uuid: format!("GPU-{index}"),
            name: "A100".into(),
            ..Listed::default()
        };
        (0..).zip([2, 0, 3, 1]).map(device).collect()
    }

    fn chosen(
        permitted: &[u32],
        positions: &[u32],
        visible: &str,
        whole_job: bool,
        node: &[Listed],
    ) -> (Vec<u32>, Basis) {
        let access = GpuAccess {
            permitted: permitted.into(),
            confined: permitted.len() < 4,
            positions: positions.into(),
            visible: visible.split(',').map(str::to_owned).collect(),
            whole_job,
            ..GpuAccess::default()
        };
        let selection = select(&access, node);
        (selection.units.iter().map(|unit| unit.index).collect(), selection.basis)
    }

    #[test]
    fn confinement_decides_whatever_the_numbers_say() {
        assert_eq!(chosen(&[1, 2], &[0, 1], "0,1", true, &node()), (vec![0, 3], Basis::Certain));
        assert_eq!(chosen(&[], &[0], "GPU-1", true, &node()).0, [0_u32; 0]);
    }

    #[test]
    fn without_confinement_cuda_numbering_decides_even_past_a_dead_gpu() {
        let mut node = node();
        node[1].number = None;
        assert_eq!(chosen(&[0, 1, 2, 3], &[2], "2", true, &node), (vec![2], Basis::Numbered));
        node[0].name = "T4".into();
        assert_eq!(chosen(&[0, 1, 2, 3], &[2], "2", true, &node).1, Basis::Doubtful);
        assert_eq!(chosen(&[0, 1, 2, 3], &[2], "GPU-3", true, &node), (vec![3], Basis::Certain));
    }

    #[test]
    fn a_step_that_sees_the_whole_jobs_devices_takes_them_all() {
        assert_eq!(chosen(&[0, 1, 2, 3], &[2], "0", false, &node()).0, [0, 1, 2, 3]);
    }
}
