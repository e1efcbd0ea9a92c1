//! `rightsize cluster`.

use serde_json::{Value, json};

use crate::harness::{Cluster, assert_near, eventually};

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

    assert!(report["total"]["billing_hours"].is_null() && report["advice"].is_null());

    // Bob's job is made ten days long, so that it lies in many slices.
    cluster.root("mariadb slurm_acct_db -e 'update lab_job_table set time_start = time_start - 864000, time_eligible = time_start, time_submit = time_start where id_user = 2002'");
    cluster.root("echo MaxQueryTimeRange=10:00:00 >>/etc/slurm/slurmdbd.conf; daemon stop slurmdbd; daemon start slurmdbd; await sacct");
    assert!(cluster.user("alice", "sacct -a -S now-2days").stderr.contains("Too wide"));
    for (period, jobs, gpu_hours) in
        [("--since 12d", 3, 240.0), ("--since 5d --until 2d", 1, 72.0), ("--user bob", 1, 168.0)]
    {
        let total = &cluster.json(&format!("TZ=Asia/Tokyo rightsize cluster {period} --json"))["total"];
        assert_eq!(total["jobs"], jobs, "{period}");
        assert_near(period, total["gpu_hours"]["held"].as_f64().unwrap(), gpu_hours, 0.1);
    }

    cluster.root("echo PrivateData=jobs >>/etc/slurm/slurmdbd.conf; daemon stop slurmdbd; daemon start slurmdbd; await sacct");
    assert!(!cluster.alice("rightsize cluster").contains("bob"));
    cluster.root("daemon stop slurmdbd");
    let unanswered = cluster.user("alice", "rightsize cluster --json");
    assert!(
        unanswered.status == 1
            && unanswered.stdout.is_empty()
            && unanswered.stderr.contains("accounting cannot be read")
    );
}

#[test]
fn root_sees_whose_gpus_are_idle_now_and_no_job_can_hide_them() {
    let cluster = Cluster::shared();
    cluster.settings("gpu_sampling = 'forced'\nidle_warning = '3s'");
    cluster.node("n2", "gpu-sim fault=no-driver");
    let hidden = cluster.sbatch_as(
        "bob",
        "-J hidden -w n1 --gres=gpu:2 --gpu-sample=off",
        "echo started; gpu-load 90 900",
    );
    let busy = cluster.sbatch("-w n1 --gres=gpu:1", "echo started; gpu-load 90 900");
    let blind = cluster.sbatch("-w n2 --gres=gpu:1", "echo started; sleep 900");
    for job in [&hidden, &busy, &blind] {
        job.wait_for("started");
    }
    let now = eventually("an idle GPU", || {
        let now: Value = serde_json::from_str(&cluster.root("rightsize cluster --now --json")).unwrap();
        (now["idle"] != json!([])).then_some(now)
    });
    let brief = |key: &str| {
        let jobs = now[key].as_array().unwrap().iter();
        jobs.map(|job| json!([job["id"], job["user"], job["idle_gpus"], job["gpus"]])).collect::<Value>()
    };
    assert_eq!(brief("idle"), json!([[hidden.id.to_string(), "bob", 1, 2]]));
    assert_eq!(brief("unmeasured"), json!([[blind.id.to_string(), "alice", null, 1]]));
    assert!(cluster.root("rightsize cluster --now --user bob").contains(" 1 of 2 "));
    assert!(!cluster.alice("rightsize cluster --now").contains("bob"));

    let watched = cluster.root(&format!("rightsize watch --once {0}; rightsize {0}", hidden.id));
    assert_eq!(watched.matches("GPU 1").count().min(2), 2, "{watched}");
    assert_eq!(cluster.user("alice", &format!("rightsize watch --once {}", hidden.id)).status, 1);
    cluster.root("scancel -u alice; scancel -u bob");
    cluster.assert_logged("n2", "the GPUs cannot be sampled");
}
