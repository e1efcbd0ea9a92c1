//! `rightsize cluster`.

use serde_json::Value;

use crate::harness::{Cluster, assert_near};

fn row<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["rows"]
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {report}"))
}

#[test]
fn it_sums_what_was_held_and_used_as_far_as_the_caller_may_see() {
    let cluster = Cluster::with_site("");
    let own = cluster.sbatch("-J '=cmd()' --gres=gpu:2", "gpu-load 100 12");
    let private = cluster.sbatch_as("bob", "--gres=gpu:1", "gpu-load 100 12");
    for job in [own, private, cluster.sbatch("-J plain", "sleep 3")] {
        job.records(1);
    }
    cluster.settle();
    let report = cluster.json("rightsize cluster --json");
    let (gpus, hours) = (&row(&report, "alice")["gpu_hours"], 12.0 / 3600.0);
    assert_near("GPU-hours held", gpus["held"].as_f64().unwrap(), 2.0 * hours, hours * 0.4);
    assert_near("GPU-hours used", gpus["used"].as_f64().unwrap(), hours, hours * 0.2);
    assert!(row(&report, "bob")["gpu_hours"]["used"].is_null() && row(&report, "bob")["measured_jobs"] == 0);
    assert!(
        report["workloads"][0]["name"] == "=cmd()"
            && report["workloads"][0]["findings"].to_string().contains("unused-gpu")
    );

    for (by, name, jobs) in
        [("partition", "main", 3), ("gpu-type", "a100", 2), ("gpu-type", "(no GPU)", 1), ("account", "-", 3)]
    {
        assert_eq!(
            row(&cluster.json(&format!("rightsize cluster --since 1h --by {by} --json")), name)["jobs"],
            jobs
        );
    }
    assert!(cluster.alice("rightsize cluster").contains("3 jobs, of which 2 (67%) measured"));
    assert!(cluster.alice("rightsize cluster --format csv").contains("\nworkload,'=cmd(),alice,1,1,"));

    cluster.root("echo PrivateData=jobs >>/etc/slurm/slurmdbd.conf; daemon stop slurmdbd; daemon start slurmdbd; await sacct");
    assert!(!cluster.alice("rightsize cluster").contains("bob"));
}
