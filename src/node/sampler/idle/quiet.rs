//! How long a job has been quiet on this node: its GPUs measured idle, and nothing else visibly at work.

use crate::measure::host::activity::TrafficWatch;
use crate::model::{Bytes, GpuMoment, GpuUsage, LiveNode, Seconds};

/// An idle notebook or a monitor stays well below these, and a compiler, a loader or a download is far above.
const WORKING_CORES: f64 = 0.1;
const WORKING_BYTES_PER_SECOND: f64 = 100.0 * 1024.0;
/// Memory that is being filled shows loading which no call to read does, as over RDMA.
const FILLING_BYTES_PER_SECOND: f64 = 1024.0 * 1024.0;
/// A GPU that draws this share of its limit works, whatever its load reads.
const WORKING_POWER: f32 = 0.7;
/// Work is judged over a checkpoint's time and at least this long, so that one short command is not taken for it.
const SHORTEST_STRETCH: Seconds = Seconds(2.0);

#[derive(Clone, Copy)]
struct Totals {
    at: Seconds,
    cpu_time: Seconds,
    /// The main memory and that of the GPUs together.
    memory: Bytes,
}

pub struct QuietWatch {
    stretch: Seconds,
    /// The node's uptime when the quiet began.
    since: Option<Seconds>,
    /// The totals as the present stretch began, and the bytes that have been moved in it.
    opening: Option<(Totals, Bytes)>,
    traffic: TrafficWatch,
}

/// Returns how long all of the node's GPUs have been idle, if it has some and every one is measured.
pub fn gpus_idle_for(live: &LiveNode) -> Option<Seconds> {
    let gpus = live.usage.gpus.value().filter(|gpus| gpus.len() == live.now.gpus.len())?;
    let idle_for = |(gpu, now): (&GpuUsage, &GpuMoment)| {
        let draws_working_power = now
            .power_w
            .zip(gpu.identity.power_limit_w)
            .is_some_and(|(power, limit)| power >= limit * WORKING_POWER);
        now.idle_for.filter(|&idle| idle > Seconds::ZERO && !draws_working_power && gpu.interrupted.is_none())
    };
    let times: Option<Vec<Seconds>> = gpus.iter().zip(&live.now.gpus).map(idle_for).collect();
    times?.into_iter().reduce(Seconds::min)
}

impl QuietWatch {
    pub fn new(checkpoint: Seconds) -> Self {
        Self {
            stretch: checkpoint.max(SHORTEST_STRETCH),
            since: None,
            opening: None,
            traffic: TrafficWatch::default(),
        }
    }

    pub fn reset(&mut self) {
        self.since = None;
        self.opening = None;
    }

    /// Returns how long the job has been quiet at `now`. `processes` is `None` if only the GPUs matter.
    pub fn update(&mut self, live: &LiveNode, processes: Option<Vec<u32>>, now: Seconds) -> Option<Seconds> {
        let gpus_idle = gpus_idle_for(live)?;
        if processes.is_some_and(|processes| !self.has_rested(live, processes, now)) {
            self.since = None;
        }
        Some(gpus_idle.min(now - *self.since.get_or_insert(now)))
    }

    /// Whether the job is known to have done next to nothing in the present stretch.
    fn has_rested(&mut self, live: &LiveNode, processes: Vec<u32>, now: Seconds) -> bool {
        let gpu_memory: Bytes = live.now.gpus.iter().filter_map(|gpu| gpu.memory).sum();
        let memory = live.now.memory.unwrap_or_default() + gpu_memory;
        let totals = live.usage.cpu.value().map(|cpu| Totals { at: now, cpu_time: cpu.time, memory });
        let traffic = self.traffic.look(processes);
        let opening = std::mem::replace(&mut self.opening, totals.map(|totals| (totals, Bytes::ZERO)));
        let (Some((before, moved)), Some(after), Some(traffic)) = (opening, totals, traffic) else {
            return false;
        };

        let moved = moved + traffic.moved;
        let length = after.at - before.at;
        let seconds = length.max(self.stretch).0;
        let has_worked = (after.cpu_time - before.cpu_time).0 >= WORKING_CORES * seconds
            || moved.as_f64() >= WORKING_BYTES_PER_SECOND * seconds
            || (after.memory - before.memory).as_f64() >= FILLING_BYTES_PER_SECOND * seconds
            || traffic.waits_for_storage;
        if !has_worked && length < self.stretch {
            self.opening = Some((before, moved));
        }
        !has_worked
    }
}
