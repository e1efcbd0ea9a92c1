//! Reads the CPU time and the memory of groups of processes on a cluster.

use std::time::{Duration, Instant};
use std::{env, fs, thread};

use crate::harness::Cluster;
use crate::{Sample, numbers};

/// What the sampler reads, but for the energy and the errors, which it reads seldom.
const FIELDS: &str = "timestamp,uuid,utilization.gpu,utilization.memory,memory.used,power.draw,temperature.gpu,clocks_throttle_reasons.active";
const WINDOWS: usize = 5;
const WINDOW: Duration = Duration::from_secs(24);

/// The sampler looks closer while a job is young, so it is timed in its first four minutes and again after a pause.
pub const PERIODS: [(&str, Duration); 3] =
    [("1 and 2", Duration::ZERO), ("3 and 4", Duration::from_secs(240)), ("9 and 10", Duration::ZERO)];
pub const GPU_LOADS: &str = "for d in $(seq 0 7); do gpu-load -d $d 80 900 & done";

/// Shell words that give the ids of a group's processes.
pub struct Group(pub String);

impl Group {
    pub fn sampler_of(job: u32) -> Self {
        Self(format!(
            "$(top=$(pgrep -f '^[^ ]*rightsize-sampler job ..job..{job},'); echo $top; pgrep -P $top)"
        ))
    }

    /// Starts the real `nvidia-smi` on n1, reading once a second.
    pub fn start_nvidia_smi(cluster: &Cluster) -> Self {
        cluster.put("/nvidia-smi", fs::read(env::var("RIGHTSIZE_TEST_NVIDIA_SMI").unwrap()).unwrap());
        cluster.node("n1", &format!("chmod +x /nvidia-smi; as-user bob /nvidia-smi --query-gpu={FIELDS} --format=csv -lms 1000 >/tmp/smi.csv 2>&1 & sleep 3"));
        Self("$(pgrep -f ^/nvidia-smi)".into())
    }

    /// Ends `nvidia-smi`, and checks that it read the busy GPUs for ten minutes.
    pub fn end_nvidia_smi(self, cluster: &Cluster) {
        let rows = numbers(
            &cluster.node("n1", &format!("kill {}; sleep 1; grep -c ', 80 %, ' /tmp/smi.csv", self.0)),
        );
        assert!(rows[0] >= 8.0 * 590.0, "nvidia-smi did not read the GPUs");
    }

    /// Returns the sum of a line of `smaps`, in MiB. The file of the simulated GPUs' state is left out.
    pub fn memory(&self, cluster: &Cluster, key: &str) -> f64 {
        let read = format!(
            "awk '/^[0-9a-f]+-/ {{file = $6}} $1 == \"{key}:\" && file != \"/run/gpu-sim\" {{print $2}}' /proc/$pid/smaps"
        );
        sums(cluster, &[self], &read)[0] / 1024.0
    }
}

fn sums(cluster: &Cluster, groups: &[&Group], read: &str) -> Vec<f64> {
    let of_group = |group: &&Group| {
        format!(
            "for pid in {}; do {read}; done | awk '{{sum += $1}} END {{printf \"%.0f\\n\", sum}}'",
            group.0
        )
    };
    numbers(&cluster.root(&groups.iter().map(of_group).collect::<Vec<_>>().join("\n")))
}

/// Returns each group's CPU time since it started, in seconds.
pub fn cpu_times(cluster: &Cluster, groups: &[&Group]) -> Vec<f64> {
    // A process's own clock also counts its threads that have ended. Its id is made from the process's.
    let read = "python3 -c \"import time; print(time.clock_gettime_ns(~$pid << 3 | 2))\"";
    sums(cluster, groups, read).iter().map(|nanoseconds| nanoseconds / 1e9).collect()
}

/// Returns each group's microseconds of CPU time a second, over windows that take two minutes in all.
pub fn cpu_rates<const N: usize>(cluster: &Cluster, groups: [&Group; N]) -> [Sample; N] {
    let mut rates = groups.map(|_| Vec::new());
    let mut earlier = (cpu_times(cluster, &groups), Instant::now());
    for _ in 0..WINDOWS {
        thread::sleep(WINDOW);
        let later = (cpu_times(cluster, &groups), Instant::now());
        let seconds = (later.1 - earlier.1).as_secs_f64();
        for ((after, before), rates) in later.0.iter().zip(&earlier.0).zip(&mut rates) {
            rates.push((after - before) * 1e6 / seconds);
        }
        earlier = later;
    }
    rates.map(Sample::of)
}
