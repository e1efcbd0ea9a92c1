//! Jobs on several nodes, which share no folder but the homes.

use crate::harness::{Cluster, assert_near, is_emulated};

/// n1 holds 100 MiB and keeps a GPU 80% busy; n2 holds 300 MiB and keeps one 60% busy.
const UNEVEN: &str = "srun bash -c 'workload hold=$((100 + 200 * SLURM_NODEID)) cpu=1 sleep=5 & gpu-load $((80 - 20 * SLURM_NODEID)) 12; wait'";

#[test]
fn core_one_summary_has_every_nodes_figures() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("-N2 --gres=gpu:2 --mem=4G", UNEVEN);
    let summary = job.summary();
    summary
        .says("on n1 and n2")
        .says("2 of your 4 GPUs were never used")
        .says("on the fullest node")
        .lacks("nodes measured");
    assert_eq!(
        summary.next_request(),
        ["--gres=gpu:1", "--mem=500M", "--ntasks-per-node=1", "--time=00:10:00"]
    );
    assert_near("the fullest node's peak", job.peak_mib(), 300.0, 30.0);
    let busy: Vec<f64> = job.gpus().iter().map(|gpu| gpu["utilization"]["value"].as_f64().unwrap()).collect();
    assert!(busy[0] > busy[2] && busy[2] > 0.0 && busy[1] + busy[3] == 0.0, "{busy:?}");
    if !is_emulated() {
        assert_near("n2's GPU", busy[2], 0.6, 0.03);
    }
}

#[test]
fn a_node_where_no_step_ran_is_named() {
    let cluster = Cluster::shared();
    let summary = cluster.sbatch("-N2 -c4", "workload hold=100 sleep=3").summary();
    summary
        .says("n2: no step ran")
        .says("Nothing was started on n2 (1 of 2 nodes)")
        .says("[unused-nodes]")
        .lacks("excess-cpus");
}

#[test]
fn a_gpu_that_no_step_was_given_is_still_watched() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("-N2 --gres=gpu:2", "srun --gres=gpu:1 gpu-load 80 4");
    job.summary().says("2 of your 4 GPUs were never used");
}
