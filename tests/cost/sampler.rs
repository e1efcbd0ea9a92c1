//! The sampler's CPU time and memory beside nvidia-smi's, all reading eight busy GPUs at once.

use std::thread;

use crate::harness::{Cluster, more_nodes};
use crate::meter::{GPU_LOADS, Group, PERIODS, cpu_rates};
use crate::{Pair, SITE};

/// It takes a cluster of its own, with a node for each kind of job.
pub fn run(_: &Pair) {
    let cluster = Cluster::with_site(&format!("{}\n{SITE}", more_nodes(3)));
    let start = |node: &str, work: &str| {
        let job =
            cluster.sbatch(&format!("-w {node} --gres=gpu:8"), &format!("{GPU_LOADS}; echo started; {work}"));
        job.wait_for("started");
        job
    };
    // A sample costs more when pages have come or gone since the last, and a figure that keeps changing is
    // sampled at the full pace throughout.
    let job = start("n1", "workload $(yes spike=1 spike=2 spike=3 | head -n 1000)");
    let bursty = start("n2", "while sleep 6; do workload spike=1 spin=1; done");
    let restless = start("n3", "while sleep 6; do workload hold=100 spin=1; done");
    let nvidia_smi = Group::start_nvidia_smi(&cluster);

    let samplers = [&job, &bursty, &restless].map(|job| Group::sampler_of(job.id));
    for (minutes, pause) in PERIODS {
        let [theirs, steady, cores, both] =
            cpu_rates(&cluster, [&nvidia_smi, &samplers[0], &samplers[1], &samplers[2]]);
        for (work, ours) in
            [("steady work", steady), ("bursts of CPU", cores), ("bursts of CPU and memory", both)]
        {
            println!(
                "Sampler CPU in minutes {minutes}, {work}, microseconds a second: {ours}; nvidia-smi {theirs}: {:.2} x",
                ours.median / theirs.median
            );
        }
        thread::sleep(pause);
    }
    // Several samplers would share their program's pages.
    cluster.alice(&format!("scancel {} {}", bursty.id, restless.id));
    bursty.wait();
    restless.wait();
    for (what, key) in
        [("proportional", "Pss"), ("anonymous", "Anonymous"), ("resident, shared pages counted twice", "Rss")]
    {
        let [ours, theirs] = [&samplers[0], &nvidia_smi].map(|group| group.memory(&cluster, key));
        println!("Sampler memory, {what}, MiB: {ours:.2}; nvidia-smi {theirs:.2}");
    }

    nvidia_smi.end_nvidia_smi(&cluster);
    cluster.alice("scancel --me");
    assert!(
        job.gpus().iter().filter(|gpu| gpu["utilization"]["value"].as_f64().unwrap() > 0.78).count() == 8
    );
}
