//! `--gpu-sample`, `--gpu-sample-log` and `--rightsize`.

use crate::harness::{Cluster, assert_near};

const HEADER: &str = "timestamp, index, uuid, name, utilization.gpu [%], memory.used [MiB], memory.total [MiB], power.draw [W], temperature.gpu";

/// The median time between a log's rows.
fn spacing(log: &str) -> f64 {
    let second =
        |row: &str| row[11..23].split(':').fold(0.0, |sum, part| sum * 60.0 + part.parse::<f64>().unwrap());
    let times: Vec<f64> = log.lines().skip(1).map(second).collect();
    let mut gaps: Vec<f64> = times.windows(2).map(|pair| pair[1] - pair[0]).collect();
    gaps.sort_by(f64::total_cmp);
    gaps[gaps.len() / 2]
}

#[test]
fn each_client_lists_the_options_and_refuses_wrong_values() {
    let cluster = Cluster::shared();
    for (client, command) in [("sbatch", "--wrap true"), ("srun", "true"), ("salloc", "true")] {
        let help = cluster.alice(&format!("{client} --help"));
        assert!(
            ["--gpu-sample", "--gpu-sample-log", "--rightsize"].iter().all(|option| help.contains(option))
        );
        for (option, form) in [
            ("--gpu-sample=fast", "--gpu-sample=500ms"),
            ("--gpu-sample=5ms", "from 100ms to 10m"),
            ("--gpu-sample-log=%x.csv", "--gpu-sample-log=gpu-%j.csv"),
            ("--rightsize=loud", "stdout, stderr or off"),
        ] {
            let run = cluster.user("alice", &format!("{client} {option} {command}"));
            assert!(run.status != 0 && run.stderr.contains(form), "{client} {option}");
        }
    }
    assert!(
        cluster
            .user("alice", "printf '#!/bin/sh\\n#SBATCH --gpu-sample=11m\\n' | sbatch")
            .stderr
            .contains("from 100ms to 10m")
    );
    assert_eq!(cluster.alice("squeue -h"), "");
}

#[test]
fn an_sbatch_line_sets_the_interval_even_with_export_none() {
    let cluster = Cluster::shared();
    let script = "#SBATCH --gpu-sample=2\n#SBATCH --gpu-sample-log=gpu-%j-%N.csv\n/usr/local/bin/gpu-load -m 4000 -w 250 75 9";
    for job in
        ["", "--export=NONE"].map(|options| cluster.sbatch(&format!("-w n1 --gres=gpu:1 {options}"), script))
    {
        let log = job.file(&format!("gpu-{}-n1.csv", job.id));
        assert_eq!(log.lines().next(), Some(HEADER));
        assert!(
            log.lines()
                .nth(3)
                .unwrap()
                .contains(", NVIDIA A100-SXM4-80GB, 75 %, 4000 MiB, 81920 MiB, 250.00 W, "),
            "{log}"
        );
        assert_near("spacing", spacing(&log), 2.0, 0.2);
        job.summary().lacks("Step");
    }
    assert_eq!(cluster.alice("stat -c %U gpu-*.csv"), "alice\nalice\n");
}

#[test]
fn an_inner_sruns_interval_holds_for_that_step_which_gets_a_line() {
    let cluster = Cluster::shared();
    let script = "srun gpu-load 20 3; srun --gpu-sample=200ms --gpu-sample-log=step.csv gpu-load 90 8; srun --gpu-sample=off gpu-load 50 3";
    let job = cluster.sbatch("--gres=gpu:1", script);
    let summary = job.summary();
    assert_near(
        "the step's utilisation",
        summary.says("at 200ms").lacks("Step 0").percent("Step 1"),
        90.0,
        3.0,
    );
    summary.says("Step 2 1 GPU not sampled").says("sampled for only part of the run");
    let log = job.file("step.csv");
    assert_near("spacing", spacing(&log), 0.2, 0.05);
    // A sample on the way from 20% to 90% may read the same as the next step's load.
    assert!(log.matches(", 50 %").count() <= 2, "{log}");
}

#[test]
fn off_and_opt_in_leave_nvml_unloaded() {
    let cluster = Cluster::shared();
    let run = |options: &str| {
        cluster.sbatch(&format!("-w n1 --gres=gpu:1 {options}"), "srun gpu-load 50 3").summary()
    };
    run("--gpu-sample=off").says("not measured: sampling was off").says("MiB peak");
    cluster.settings("gpu_sampling = 'opt-in'");
    run("").says("--gpu-sample turns it on");
    assert_eq!(cluster.node("n1", "gpu-sim show"), "inits=0 open=0\n");
    run("--gpu-sample").says("% busy").lacks("Step");
}

#[test]
fn the_log_appends_is_capped_and_has_a_file_for_each_node() {
    let cluster = Cluster::shared();
    cluster.settings("sample_log_max_size = '2K'");
    let run = |options: &str, seconds: f64| {
        let job = cluster.sbatch(
            &format!("--gres=gpu:1 --gpu-sample-log=gpu.csv {options}"),
            &format!("srun gpu-load 50 {seconds}"),
        );
        assert_eq!(job.outcome(), "COMPLETED 0:0");
    };
    run("", 1.5);
    let first = cluster.alice("cat gpu.csv");
    run("--gpu-sample=100ms", 4.0);
    let both = cluster.alice("cat gpu.csv");
    assert!(both.starts_with(&first) && both.matches(HEADER).count() == 1 && both.len() <= 2048);
    assert!(both.ends_with("has reached the site's size limit and ends here\n"));
    run("-N2", 1.5);
    assert_eq!(cluster.alice("grep -l '50 %' gpu.n?.csv"), "gpu.n1.csv\ngpu.n2.csv\n");
}

#[test]
fn a_log_that_cannot_be_written_is_said_and_the_job_runs() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("--gres=gpu:1 --gpu-sample-log=missing/gpu.csv", "gpu-load 50 2");
    assert!(
        job.summary()
            .says("% busy")
            .before
            .contains("cannot write missing/gpu.csv: No such file or directory")
    );
    assert_eq!(job.outcome(), "COMPLETED 0:0");
    cluster.complaints("n?");
}
