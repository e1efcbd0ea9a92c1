//! The `gpu` role: the one process, and the one thread, that talks to NVML.
#![forbid(unsafe_code)]

use std::io::{self, BufRead, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

use super::device::{Sensor, describe};
use super::raw;
use super::select::{Listed, Unit, select};
use crate::format::to_json;
use crate::measure::gpu::protocol::{Answer, GpuReading, Question};
use crate::model::messages::GpuAccess;
use crate::sys::clock::Deadline;
use crate::sys::self_limits;

/// Process lists and error counters are slow calls that take the driver's lock.
const THOROUGH_EVERY: Duration = Duration::from_secs(5);

/// Answers questions on standard input until it closes.
pub fn serve() -> Result<()> {
    self_limits::die_with_parent();
    let nvml = Nvml::init();
    let mut probe = nvml.as_ref().map_err(describe).and_then(Probe::new);
    for line in io::stdin().lock().lines() {
        let question: Question = serde_json::from_slice(line?.as_bytes())?;
        let (count, interval) = question.ahead;
        let mut next = Deadline::after(interval);
        let answer = probe.as_mut().map(|probe| probe.answer(question)).map_err(|reason| reason.clone());
        let mut line = to_json(&answer);
        line.push(b'\n');
        io::stdout().write_all(&line)?;
        for _ in 0..count {
            let (Ok(probe), Err(_)) = (&mut probe, next.until_readable(io::stdin())) else { break };
            next = Deadline::after(interval);
            let sample = (Instant::now(), probe.read(false));
            probe.unasked.push(sample);
        }
    }
    Ok(())
}

struct Probe<'nvml> {
    nvml: &'nvml Nvml,
    listed: Vec<Listed>,
    sensors: Vec<(Unit, Sensor<'nvml>)>,
    unasked: Vec<(Instant, Vec<GpuReading>)>,
    next_thorough: Deadline,
}

impl<'nvml> Probe<'nvml> {
    fn new(nvml: &'nvml Nvml) -> Result<Self, String> {
        Ok(Self {
            nvml,
            listed: list_all(nvml)?,
            sensors: Vec::new(),
            unasked: Vec::new(),
            next_thorough: Deadline::after(Duration::ZERO),
        })
    }

    fn answer(&mut self, question: Question) -> Answer {
        let known = self.sensors.len();
        let watched = question.watch.map(|(key, access)| (key, self.watch(&access)));
        Answer {
            watched,
            new_devices: self.sensors[known..].iter().map(|(_, sensor)| sensor.announce()).collect(),
            readings: self.read(question.thorough),
            earlier: self.unasked.drain(..).map(|(taken, readings)| (taken.elapsed(), readings)).collect(),
        }
    }

    fn read(&mut self, thorough: bool) -> Vec<GpuReading> {
        let thorough = thorough || self.next_thorough.has_passed();
        if thorough {
            self.next_thorough = Deadline::after(THOROUGH_EVERY);
        }
        self.sensors.iter_mut().map(|(_, sensor)| sensor.read(thorough)).collect()
    }

    fn watch(&mut self, access: &GpuAccess) -> Vec<usize> {
        let selection = select(access, &self.listed);
        let sensor_of = |unit: Unit| {
            self.sensors.iter().position(|(known, _)| *known == unit).or_else(|| {
                self.sensors.push((unit, Sensor::open(self.nvml, unit, access, selection.basis).ok()?));
                Some(self.sensors.len() - 1)
            })
        };
        selection.units.iter().copied().filter_map(sensor_of).collect()
    }
}

pub fn list_all(nvml: &Nvml) -> Result<Vec<Listed>, String> {
    let count = nvml.device_count().map_err(|error| describe(&error))?;
    // Another job's broken GPU is no reason to give up on ours.
    Ok((0..count).map(|index| list(nvml, index).unwrap_or(Listed { index, ..Listed::default() })).collect())
}

fn list(nvml: &Nvml, index: u32) -> Result<Listed, NvmlError> {
    let device = nvml.device_by_index(index)?;
    let slices = device.mig_mode().is_ok_and(|mode| mode.current == 1).then(|| slices(&device));
    Ok(Listed {
        index,
        minor: Some(device.minor_number()?),
        uuid: device.uuid()?,
        name: device.name().unwrap_or_default(),
        slices,
    })
}

fn slices(parent: &Device<'_>) -> Vec<super::select::ListedSlice> {
    let slice = |slot| {
        let handle = parent.mig_device_by_index(slot).ok()?;
        let (gpu_instance, compute_instance) = raw::instance_ids(&handle).ok()?;
        Some(super::select::ListedSlice { slot, gpu_instance, compute_instance, uuid: handle.uuid().ok()? })
    };
    // The count is that of the slots, some of which are empty.
    (0..parent.mig_device_count().unwrap_or(0)).filter_map(slice).collect()
}
