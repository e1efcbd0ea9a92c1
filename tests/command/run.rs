//! `rightsize run` on a workstation. It needs the programs that `ci/build` makes.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::{feed, rightsize};

const STAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/ci/stage-22.05/usr/local");

#[test]
fn it_measures_the_command_its_orphans_and_its_own_share_of_a_gpu() {
    let directory = tempfile::tempdir().unwrap();
    let (report, state) = (directory.path().join("report.json"), directory.path().join("gpus"));
    let simulated = |program: &str, arguments: &[&str]| {
        Command::new(format!("{STAGE}/bin/{program}")).args(arguments).env("GPU_SIM", &state).spawn().unwrap()
    };
    simulated("gpu-sim", &["reset"]).wait().unwrap();
    let mut stranger = simulated("gpu-load", &["30", "60"]);
    let script = "(workload until=1 &); workload spike=300 until=1 & gpu-load -m 1000 50 10; wait";
    let mut command = rightsize(&["run", "--json", report.to_str().unwrap(), "--", "sh", "-c", script]);
    command
        .env("GPU_SIM", &state)
        .env("LD_LIBRARY_PATH", format!("{STAGE}/lib"))
        .env("PATH", format!("{STAGE}/bin:/usr/bin:/bin"));
    let printed = feed(command, "");
    stranger.kill().unwrap();
    stranger.wait().unwrap();

    assert_eq!((printed.status, printed.stderr.as_str()), (0, ""));
    let job = &serde_json::from_slice::<Value>(&std::fs::read(report).unwrap()).unwrap()["jobs"][0];
    let near = |path: &str, truth: f64, share: f64| {
        assert!((job.pointer(path).unwrap().as_f64().unwrap() / truth - 1.0).abs() < share, "{path}: {job}")
    };
    near("/cpu/time_s", 2.0, 0.05);
    near("/memory/peak_bytes", f64::from(300 << 20), 0.1);
    near("/gpus/0/utilization", 0.5, 0.06);
    assert_eq!(
        (job["gpus"].as_array().unwrap().len(), &job["gpus"][0]["memory_peak_bytes"]),
        (1, &(1000 << 20).into())
    );
}

#[test]
fn it_passes_on_stdio_and_the_exit_status() {
    let printed = feed(rightsize(&["run", "sh", "-c", "cat; echo oops >&2; exit 7"]), "input");
    assert_eq!((printed.status, printed.stdout.as_str()), (7, "input"));
    assert!(
        printed.stderr.starts_with("oops\n==== rightsize: job - (sh)")
            && printed.stderr.contains("FAILED (exit code 7)"),
        "{}",
        printed.stderr
    );
    // Outside a job nothing was requested, so no timeline of shares can be drawn.
    let slept = feed(rightsize(&["run", "sleep", "1.5"]), "").stderr;
    assert!(slept.contains("Requested") && !slept.contains("Over time"), "{slept}");
    assert_eq!(feed(rightsize(&["run", "--", "/nonexistent"]), "").status, 127);
    feed(rightsize(&["run", "--json", "/nonexistent/x", "--", "echo", "ran"]), "").refuses("/nonexistent/x");
}

#[test]
fn it_passes_on_signals_and_ends_with_the_command() {
    // The background reader lives until this test closes its input, which is after `wait`.
    let script = "exec 3<&0; cat <&3 >/dev/null 2>&1 & trap 'echo got it' USR1; sleep 0.5; echo ready; while :; do sleep 0.05; done";
    let mut child = rightsize(&["run", "sh", "-c", script])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let (_input, mut lines) = (child.stdin.take(), BufReader::new(child.stdout.take().unwrap()).lines());
    for (expected, signal) in [("ready", "-USR1"), ("got it", "-TERM")] {
        assert_eq!(lines.next().unwrap().unwrap(), expected);
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill {signal} {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
    }
    assert_eq!(child.wait().unwrap().signal(), Some(15));
}
