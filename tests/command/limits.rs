//! Input beyond a stated limit is refused at once, and long input is read in little memory.

use std::process::Command;

use crate::{Printed, feed};

/// Runs a shell pipeline in which `rightsize` may have 50 MiB of data and a minute of CPU time.
fn within_bounds(pipeline: &str) -> Printed {
    let bounded =
        format!("rightsize() ( ulimit -d 51200 -t 60; exec {} \"$@\" )", env!("CARGO_BIN_EXE_rightsize"));
    let mut shell = Command::new("bash");
    shell.args(["-c", &format!("{bounded}; {pipeline}")]).env_clear().env("PATH", "/usr/bin:/bin");
    shell.env("TZ", "UTC").env("SLURM_CONF", "/dev/null").env("HOME", env!("CARGO_TARGET_TMPDIR"));
    feed(shell, "")
}

#[test]
fn what_has_no_end_is_refused() {
    let endless = |start: &str| format!("(printf '{start}'; tr '\\0' 7 </dev/zero) | rightsize");
    for (pipeline, cause) in [
        (endless(r#"{"jobs": [{"name": ""#) + " --sacct -", "the limit of 8 MiB"),
        (endless(r#"{"jobs": [{"steps": [{"state": ""#) + " --sacct -", "the limit of 8 MiB"),
        (endless(r#"{"jobs": []} "#) + " --sacct -", "the limit of 8 MiB"),
        (endless("") + " --sacct -", "the limit of 1 MiB"),
        (endless(r"JobID|State\n") + " --sacct -", "line 2: it is longer than the limit of 1 MiB"),
        (endless("") + " --gpu-log -", "the limit of 1 MiB"),
        (endless("") + " cluster --log -", "the limit of 256 MiB"),
        ("rightsize --gpu-log /dev/zero".into(), "the limit of 256 MiB"),
        ("yes | rightsize --sacct -".into(), "in the first 1,000 lines"),
    ] {
        within_bounds(&pipeline).refuses(cause);
    }
}

#[test]
fn a_job_of_many_steps_may_be_larger_than_the_limit_on_each() {
    let step = format!(r#"{{"step": {{"id": %g}}, "unused": "{}"}},"#, "x".repeat(1000));
    let document = format!(
        r#"echo '{{"jobs": [{{"job_id": 7, "steps": ['; seq -f '{step}' 10000; echo '{{"step": {{"id": 0}}}}]}}]}}'"#
    );
    assert_eq!(
        within_bounds(&format!("({document}) | rightsize --sacct - --json")).json()["jobs"][0]["id"],
        "7"
    );
}

#[test]
fn a_script_of_too_many_directives_is_refused() {
    let script = tempfile::NamedTempFile::new().unwrap();
    for more in ["\n#SBATCH --mem=1G", " --mem=1G"] {
        std::fs::write(&script, "#!/bin/sh\n#SBATCH -c 2".to_owned() + &more.repeat(240_000)).unwrap();
        let rows = r"JobID|State\n7|COMPLETED\n";
        within_bounds(&format!("printf '{rows}' | rightsize fix {} 7 --sacct -", script.path().display()))
            .refuses("more #SBATCH lines or options than the limit of 2000");
    }
}

#[test]
fn a_month_of_eight_gpus_is_read_in_50_mib() {
    let log = r#"BEGIN {
        print "timestamp, index, utilization.gpu [%], memory.used [MiB]"
        for (second = 0; second < 30 * 86400; second += 30)
            for (gpu = 0; gpu < 8; gpu++) printf "%d, %d, %d, 9000\n", 1800000000 + second, gpu, 10 * gpu + 20
    }"#;
    let report = within_bounds(&format!("awk '{log}' | rightsize --gpu-log - --json")).json();
    let loads =
        report["jobs"][0]["gpus"].as_array().unwrap().iter().map(|gpu| gpu["utilization"].as_f64().unwrap());
    assert_eq!(loads.collect::<Vec<_>>(), [0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9]);
}
