//! `admin_comment`: each run's summary in slurmdbd, in jobstats' form.

use crate::harness::{Cluster, Job, assert_near};

fn await_comments(cluster: &Cluster, job: &Job<'_>, count: usize) {
    cluster
        .wait_until(&format!("test $(sacct -nPXD -j {} -o AdminComment | grep -c ^JS1:) = {count}", job.id));
}

/// What bob, who cannot read alice's records, is told of each run's first GPU.
#[track_caller]
fn assert_loads(cluster: &Cluster, job: &Job<'_>, loads: &[f64]) {
    await_comments(cluster, job, loads.len());
    let report: serde_json::Value =
        serde_json::from_str(&cluster.user("bob", &format!("rightsize --json {}", job.id)).ok()).unwrap();
    let mut runs = report["jobs"].as_array().unwrap().clone();
    runs.sort_by_key(|run| run["id"].to_string());
    assert_eq!(runs.len(), loads.len());
    for (run, &load) in runs.iter().zip(loads) {
        assert_near(&run["id"].to_string(), run["gpus"][0]["utilization"].as_f64().unwrap(), load, 0.1);
    }
}

#[test]
fn each_run_gets_its_own_comment_and_anothers_is_kept() {
    let cluster = Cluster::with_site("");
    let unpublished = cluster.sbatch("", "sleep 3");
    unpublished.records(1);
    cluster.settings("admin_comment = true");
    let array = cluster.sbatch("--array=1-3 --gres=gpu:1", "gpu-load $((SLURM_ARRAY_TASK_ID * 30)) 8");
    let parts = cluster
        .sbatch("--gres=gpu:1 : --gres=gpu:1", "srun --het-group=1 gpu-load 80 8 & gpu-load 20 8; wait");
    let requeued = cluster.sbatch("--gres=gpu:1", "[ $SLURM_RESTART_COUNT ] && exec gpu-load 90 8; gpu-load 30 8; scontrol requeue $SLURM_JOB_ID; sleep 60");
    let noted = cluster.sbatch("", "echo started; until [ -e noted ]; do sleep 1; done; sleep 3");
    noted.wait_for("started");
    cluster
        .root(&format!("scontrol update job {} AdminComment='ticket 12'; touch /home/alice/noted", noted.id));

    assert_loads(&cluster, &array, &[0.3, 0.6, 0.9]);
    assert_loads(&cluster, &parts, &[0.2, 0.8]);
    cluster.wait_until(&format!(
        "scontrol update job {0} StartTime=now || true; test $(sacct -nXD -j {0} -o State | grep -c COMPLETED) = 1",
        requeued.id
    ));
    assert_loads(&cluster, &requeued, &[0.3, 0.9]);
    cluster.assert_clean();
    assert_eq!(
        cluster.root(&format!("sacct -nPX -j {},{} -o AdminComment", unpublished.id, noted.id)),
        "\nticket 12\n"
    );
}

#[test]
fn reportseff_and_the_cluster_report_get_gpu_figures_from_it() {
    let cluster = Cluster::with_site("");
    cluster.settings("admin_comment = true");
    let job = cluster.sbatch_as(
        "bob",
        "--gres=gpu:2 --mem=1G",
        "workload hold=512 sleep=900 & gpu-load -m 40960 80 15",
    );
    await_comments(&cluster, &job, 1);
    let table = cluster
        .python_tool("reportseff", &["--parsable", "--format", "MemEff,GPUEff,GPUMem", &job.id.to_string()]);
    let figures: Vec<f64> = table
        .lines()
        .last()
        .unwrap()
        .split('|')
        .map(|cell| cell.trim_end_matches('%').parse().expect(&table))
        .collect();
    for (index, (what, truth)) in
        [("memory", 50.0), ("GPUs", 40.0), ("GPU memory", 25.0)].into_iter().enumerate()
    {
        assert_near(what, figures[index], truth, 3.0);
    }
    let total = &cluster.json("rightsize cluster --json")["total"];
    assert!(total["measured_jobs"] == 1 && total["findings"].to_string().contains("unused-gpu"), "{total}");
}
