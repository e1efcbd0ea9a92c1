//! The line in a job's log that says that all of its GPUs are idle.

use crate::harness::Cluster;

const QUICK: &str = "idle_warning = '3s'\ncheckpoint = '500ms'";

/// The job's own lines, with each warning as `idle`.
fn story(before: &str) -> String {
    let lines = before.lines().map(|line| {
        if line.starts_with("rightsize: ") && line.contains("been idle for 0:00:03") { "idle" } else { line }
    });
    lines.collect::<Vec<_>>().join(" ")
}

#[test]
fn it_comes_once_for_each_idle_stretch_and_cancels_nothing() {
    let cluster = Cluster::shared();
    cluster.settings(QUICK);
    let job = cluster
        .sbatch("--gres=gpu:2", "echo a; sleep 11; echo b; gpu-load -d 1 50 7; echo c; sleep 8; echo d");
    let unsampled = cluster.sbatch("--gres=gpu:1 --gpu-sample=off", "sleep 8");
    let without_gpus = cluster.sbatch("", "sleep 8");
    assert_eq!(story(&job.summary().before), "a idle b c idle d");
    assert_eq!(job.outcome(), "COMPLETED 0:0");
    assert_eq!([unsampled.summary().before, without_gpus.summary().before], ["", ""]);
}

#[test]
fn it_waits_for_every_node_and_for_a_measurement() {
    let cluster = Cluster::shared();
    cluster.settings(QUICK);
    let job = cluster.sbatch("-N2 --gres=gpu:1", "srun -N1 -n1 -w n2 gpu-load 90 8; echo done; sleep 9");
    let before = job.summary().before;
    assert!(story(&before) == "done idle" && before.contains("2 GPUs have"), "{before}");

    cluster.node("n1", "gpu-sim fault=no-driver");
    let blind = cluster.sbatch("-w n1 --gres=gpu:1", "sleep 7");
    assert_eq!(blind.summary().before, "");
    cluster.settings("idle_warning = 'off'\ncheckpoint = '500ms'");
    assert_eq!(cluster.sbatch("-w n2 --gres=gpu:1", "sleep 5").summary().before, "");
    cluster.assert_logged("n1", "the GPUs cannot be sampled");
}
