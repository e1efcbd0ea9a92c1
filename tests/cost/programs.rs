//! The whole sampler beside a job of many processes: a hundred, ten thousand, and a storm of brief ones.

use std::thread;

use crate::harness::{Cluster, Job};
use crate::meter::{GPU_LOADS, Group, PERIODS, cpu_rates, cpu_times};
use crate::{Pair, SITE};

/// With the shell, eight GPU programs and one more, these make a hundred. Each worker wakes twice a
/// second, so none can be passed over as idle.
const POOL: &str = "import os, time
shared = b'x' * (100 << 20)
for worker in range(89):
    if os.fork() == 0:
        while True:
            time.sleep(0.5)
os.wait()";
const CROWD: &str = "for i in $(seq 10000); do sleep 900 & done; echo started; workload hold=200 spin=900";
const STORM: &str =
    "echo started; for i in 1 2; do while :; do /bin/true; done & done; workload hold=200 sleep=900";

/// Each job has a cluster of its own, so that `top` sees only its processes and the cluster's.
pub fn hundred(_: &Pair) {
    thread::scope(|scope| {
        scope.spawn(|| hundred_with("steady", "workload $(yes spike=1 spike=2 spike=3 | head -n 1000)"));
        hundred_with("with programs that come and go", "while sleep 6; do workload hold=100 spin=1; done");
    });
}

fn hundred_with(kind: &str, work: &str) {
    let cluster = &Cluster::with_site(SITE);
    cluster.put("/home/alice/pool.py", POOL);
    let script = format!("{GPU_LOADS}; python3 pool.py & echo started; {work}");
    let job = cluster.sbatch("-w n1 --gres=gpu:8 --mem=4G", &script);
    job.wait_for("started");
    cluster.node("n1", "as-user bob top -b -d 1 >/dev/null 2>&1 &");
    let groups =
        [Group::sampler_of(job.id), Group::start_nvidia_smi(cluster), Group("$(pgrep -u bob -x top)".into())];
    for (minutes, pause) in PERIODS {
        let [ours, nvidia_smi, top] = cpu_rates(cluster, groups.each_ref());
        println!(
            "100 processes, {kind}, minutes {minutes}, microseconds a second: {ours}; nvidia-smi {nvidia_smi}: {:.2} x; with top {top}: {:.2} x",
            ours.median / nvidia_smi.median,
            ours.median / (nvidia_smi.median + top.median)
        );
        thread::sleep(pause);
    }
    let [ours, nvidia_smi, top] = cpu_times(cluster, &groups.each_ref())[..] else { unreachable!() };
    println!(
        "100 processes, {kind}, the whole run with its start, seconds: {ours:.3}; nvidia-smi {nvidia_smi:.3}: {:.2} x; with top {top:.3}: {:.2} x",
        ours / nvidia_smi,
        ours / (nvidia_smi + top)
    );
    let [sampler, nvidia_smi, top] = groups;
    println!(
        "100 processes, {kind}, sampler memory, proportional, MiB: {:.2}",
        sampler.memory(cluster, "Pss")
    );
    nvidia_smi.end_nvidia_smi(cluster);
    cluster.node("n1", &format!("kill {}", top.0));
    cluster.alice("scancel --me");
    print_table_size(&job, "python pool.py");
}

pub fn crowd(pair: &Pair) {
    let cluster = &pair.with;
    for (what, script) in [("10,000 processes", CROWD), ("A storm of brief processes", STORM)] {
        let job = cluster.sbatch("-w n1 --gres=gpu:8 --mem=16G", &format!("{GPU_LOADS}; {script}"));
        job.wait_for("started");
        let sampler = Group::sampler_of(job.id);
        for minutes in ["1 and 2", "3 and 4"] {
            let [ours] = cpu_rates(cluster, [&sampler]);
            let memory = sampler.memory(cluster, "Pss");
            println!(
                "{what}, minutes {minutes}, microseconds a second: {ours}; proportional memory {memory:.2} MiB"
            );
        }
        cluster.alice("scancel --me");
        print_table_size(&job, "workload");
    }
}

/// A sampler that is cheap because it saw nothing would not count.
fn print_table_size(job: &Job<'_>, expected: &str) {
    let table = job.usage()[0]["programs"].to_string();
    assert!(table.contains(expected), "{table}");
    println!("The table of programs takes {} bytes", table.len());
}
