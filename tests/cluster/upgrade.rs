//! An upgrade from the first release, which is built from this project's history.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::harness::{Cluster, assert_near};

const FIRST_RELEASE: &str = "e369d04";
/// Advice is worked out anew, so only these keys may differ.
const ADVICE_KEYS: [&str; 2] = ["findings", "next_request"];

/// Returns a cluster that runs the first release, with this one's files waiting in `/new`.
fn on_first_release() -> Cluster {
    let built = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/ci/earlier"))
        .arg(FIRST_RELEASE)
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(built.status.success());
    let cluster = Cluster::with_site("");
    cluster.put("/old.tar", fs::read(String::from_utf8(built.stdout).unwrap().trim()).unwrap());
    cluster.root(
        "cp -a /usr/local /new; tar -C / -xf /old.tar; cp /usr/local/bin/rightsize /usr/local/bin/old-rightsize
        echo 'min_runtime = 2' >/etc/slurm/rightsize.toml
        for n in n1 n2; do daemon stop $n; daemon start $n; await on $n rightsize doctor; done",
    );
    cluster
}

fn upgrade(cluster: &Cluster) {
    cluster.root("cd /new; cp -a --parents --remove-destination bin/rightsize lib/slurm libexec /usr/local/");
}

/// Every value that `old` has must be in `new` too, which may have more keys.
#[track_caller]
fn assert_same_figures(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            for (key, value) in fields.iter().filter(|(key, _)| !ADVICE_KEYS.contains(&key.as_str())) {
                assert_same_figures(value, &new[key], &format!("{path}.{key}"));
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().zip(others).for_each(|(item, other)| assert_same_figures(item, other, path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn oldest_a_running_job_and_the_store_come_through_an_upgrade() {
    let cluster = on_first_release();
    let ended = [
        ("-N2 --gres=gpu:2 --mem=4G", "srun bash -c 'workload hold=100 sleep=3 & gpu-load 70 3; wait'", 1),
        ("-N2", "sleep 3; exit 4", 1),
        ("--mem=100M", "workload hold=200", 1),
        ("--array=1-2", "workload hold=50 until=1 sleep=2", 2),
        ("-w n1 : -w n2", "srun sleep 3 : sleep 3", 1),
    ];
    let jobs = ended.map(|(options, script, records)| (cluster.sbatch(options, script), records));
    for (job, records) in &jobs {
        job.records(*records);
    }
    cluster.settle();
    let ids = jobs.iter().map(|(job, _)| job.id.to_string()).collect::<Vec<_>>().join(" ");
    let before = cluster.json(&format!("rightsize --json {ids}"));

    let step =
        |mib, load| format!("srun bash -c 'workload hold={mib} until=1 sleep=3 & gpu-load {load} 4; wait'");
    let script = format!(
        "{}; echo halfway; until [ -e go ]; do sleep 0.1; done; {}; echo result",
        step(200, 80),
        step(300, 80)
    );
    let running = cluster.sbatch("-N2 --gres=gpu:2 --mem=4G", &script);
    running.wait_for("halfway");
    upgrade(&cluster);
    cluster.alice("touch go");

    let summary = running.summary();
    assert_eq!(
        summary.says("COMPLETED").says("This rests on").lacks("not measured").lacks("Only the first").before,
        "halfway\nresult\n"
    );
    assert!(summary.next_request().contains(&"--gres=gpu:1"));
    assert_near("CPU time of both steps on both nodes", running.cpu_seconds(), 4.0, 0.5);
    for node in running.usage() {
        assert_near(
            "peak",
            node["memory"]["value"]["peak"].as_f64().unwrap() / crate::harness::MIB,
            300.0,
            30.0,
        );
        assert_eq!(node["gpus"]["value"].as_array().unwrap().len(), 2);
    }

    let after = cluster.user("alice", &format!("rightsize --json {ids}"));
    assert_eq!((after.stderr.as_str(), before["jobs"].as_array().unwrap().len()), ("", 7));
    assert_same_figures(&before, &serde_json::from_str(&after.stdout).unwrap(), "");

    // Users install their own command, so the old one must read what the new epilogue stores.
    let fresh = cluster.sbatch("-N2 --gres=gpu:1", "srun gpu-load 60 3");
    fresh.records(1);
    cluster.settle();
    let [old, new] =
        ["old-rightsize", "rightsize"].map(|command| cluster.json(&format!("{command} --json {}", fresh.id)));
    assert_eq!(old["jobs"][0]["gpus"].as_array().unwrap().len(), 2);
    assert_same_figures(&old, &new, "");
}
