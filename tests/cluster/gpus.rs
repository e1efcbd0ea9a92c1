//! Exactly the job's GPUs are measured, and what cannot be is said.

use crate::harness::{Cluster, MIB, assert_near, is_emulated};

#[test]
fn core_two_of_four_gpus_beside_another_users_job() {
    let cluster = Cluster::shared();
    let seconds = if is_emulated() { 40 } else { 12 };
    let neighbour = cluster.sbatch_as(
        "bob",
        "-w n1 --gres=gpu:2",
        "gpu-load -d 0 35 600 & gpu-load -d 1 100 600 & echo started; wait",
    );
    neighbour.wait_for("started");
    let job = cluster.sbatch("-w n1 --gres=gpu:a100:2", &format!("gpu-load -m 31950 -w 310 80 {seconds}"));
    let (summary, gpus) = (job.summary(), job.gpus());

    assert_eq!(gpus.len(), 2);
    assert_near("the busy GPU, percent", summary.percent("GPU 0"), 80.0, 3.0);
    assert_near("the unused GPU, percent", summary.percent("GPU 1"), 0.0, 0.0);
    assert_near("GPU memory, MiB", gpus[0]["memory_peak"]["value"].as_f64().unwrap() / MIB, 31_950.0, 0.0);
    assert_near("energy, J", gpus[0]["energy_j"].as_f64().unwrap(), 310.0 * f64::from(seconds), 310.0);
    // Slurm's GPUs 2 and 3 are minors 3 and 0, which NVML lists as 2 and 1.
    assert_eq!([&gpus[0]["device"]["index"], &gpus[1]["device"]["index"]], [1, 2]);
    summary
        .says("A100 80 GiB never used")
        .says("1 of your 2 GPUs was never used")
        .says("#SBATCH --gres=gpu:a100:1");

    cluster.root(&format!("scancel {}", neighbour.id));
    assert_near("the neighbour's first GPU, percent", neighbour.summary().percent("GPU 0"), 35.0, 3.0);
    assert_eq!(cluster.node("n1", "gpu-sim show"), "inits=2 open=0\n");
}

#[test]
fn bursts_between_samples_are_counted_from_the_drivers_ring() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch(
        "--gres=gpu:1 --gpu-sample=5",
        "for i in 1 2 3; do sleep 1.5; gpu-load 100 1; sleep 2.5; done",
    );
    let summary = job.summary();
    assert_near("1 s bursts every 5 s, percent", summary.percent("GPU 0"), 20.0, 3.0);
    assert!(summary.findings().contains(&"gpu-waiting"));
}

#[test]
fn the_request_keeps_the_users_spelling_and_is_accepted() {
    let cluster = Cluster::shared();
    let cases = [
        ("--gpus=2", "gpu-load 80 4", "--gpus=1"),
        ("--gpus-per-node=a100:2", "gpu-load 80 4", "--gpus-per-node=a100:1"),
        ("--gres=gpu:1", "workload spin=24 sleep=4", "--gres=gpu:0"),
        (
            "--gres=gpu:2 --mem-per-gpu=200M",
            "workload hold=210 sleep=4 & gpu-load 80 4",
            "--gres=gpu:1 --mem-per-gpu=400M",
        ),
    ];
    // A name of its own keeps each from being another's history.
    let jobs = cases
        .map(|(options, script, _)| cluster.sbatch(&format!("-J '{options}' --time=10 {options}"), script));
    for (job, (_, script, expected)) in jobs.iter().zip(cases) {
        assert_eq!(job.summary().next_request().join(" "), expected);
        assert_eq!(
            cluster
                .sbatch(expected, &script.replace(" 4", " 0.1").replace("=24", "=0.1").replace("=4", "=0.1"))
                .outcome(),
            "COMPLETED 0:0"
        );
    }
}

#[test]
fn nvml_is_not_loaded_for_a_job_without_gpus() {
    let cluster = Cluster::shared();
    cluster.sbatch("-w n1", "sleep 2").summary().lacks("GPU");
    assert_eq!(cluster.node("n1", "gpu-sim show"), "inits=0 open=0\n");
}

#[test]
fn without_a_driver_or_nvml_the_summary_says_why() {
    let cluster = Cluster::with_site("");
    let check = |reason: &str| {
        let summary =
            cluster.sbatch("-w n1 --gres=gpu:2 -c 4 --mem=2G", "workload hold=100 sleep=3").summary();
        summary
            .says("GPUs 2 x a100 not measured")
            .says(reason)
            .says("--mem=200M")
            .lacks("unused-gpu")
            .lacks("--cpus-per-task");
    };
    cluster.node("n1", "gpu-sim fault=no-driver");
    check("the NVIDIA driver is not loaded");
    cluster.root("rm /usr/local/lib/libnvidia-ml.so.1");
    check("libnvidia-ml.so.1 (NVML) is not installed");
    cluster.assert_logged("n*", "the GPUs cannot be sampled: the NVIDIA driver is not loaded");
}
