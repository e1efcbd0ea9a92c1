//! The `rightsize` command on saved files and on a workstation. `tests/cluster/command.rs` has the rest.

mod accounting_cases;
mod advice;
mod everyday;
mod everyday_accounting;
mod fix;
mod fleet;
mod gpu_findings;
mod gpu_logs;
mod history;
mod limits;
mod replay;
mod run;
mod saved_forms;
mod seff;
mod terminal;
mod workflows;

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

const GIB: u64 = 1 << 30;

struct Printed {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Printed {
    #[track_caller]
    fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// On one line, whatever the wrapping.
    #[track_caller]
    fn words(self) -> String {
        self.ok().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    fn refuses(self, cause: &str) {
        assert!(
            self.status == 1 && self.stderr.contains(cause) && self.stdout.is_empty(),
            "{}: {}{}",
            self.status,
            self.stdout,
            self.stderr
        );
    }
}

fn rightsize(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rightsize"));
    command
        .args(arguments)
        .env_clear()
        .env("TZ", "UTC")
        .env("HOME", env!("CARGO_TARGET_TMPDIR"))
        .env("PATH", "/usr/bin:/bin")
        .env("SLURM_CONF", "/dev/null");
    command
}

fn feed(mut command: Command, input: impl AsRef<[u8]>) -> Printed {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
    std::thread::spawn(move || stdin.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Printed {
        status: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

fn sacct(rows: impl AsRef<[u8]>, more: &[&str]) -> Printed {
    feed(rightsize(&[&["--sacct", "-"], more].concat()), rows)
}

fn jobs(rows: impl AsRef<[u8]>) -> Vec<Value> {
    sacct(rows, &["--json"]).json()["jobs"].as_array().unwrap().clone()
}

fn rules(job: &Value) -> Vec<&str> {
    job["findings"].as_array().unwrap().iter().map(|finding| finding["rule"].as_str().unwrap()).collect()
}

#[test]
fn a_wrong_call_is_status_2_and_a_failure_1() {
    for call in [
        &["--nonsense"][..],
        &["nonsense"],
        &["explain", "nonsense"],
        &["history", "--since", "soon"],
        &["run"],
    ] {
        assert_eq!(feed(rightsize(call), "").status, 2, "{call:?}");
    }
    let mut without_slurm = rightsize(&["4000000000"]);
    without_slurm.env("PATH", "/nonexistent");
    feed(without_slurm, "").refuses("sacct is not installed");
    sacct("JobID|State\n1|COMPLETED\n", &["2"]).refuses("there is no job 2");
    feed(rightsize(&["--sacct", "/nonexistent"]), "").refuses("/nonexistent: No such file");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let script = format!(
        "(echo 'JobID|State'; seq -f '%g|COMPLETED' 50000) | {} --sacct - | head -n1; echo ${{PIPESTATUS[1]}}",
        env!("CARGO_BIN_EXE_rightsize")
    );
    let mut shell = Command::new("bash");
    shell.args(["-c", &script]);
    let printed = feed(shell, "");
    let complaints = printed.stderr.lines().filter(|line| !line.contains("for a full report add"));
    assert_eq!((printed.stdout.lines().last(), complaints.count()), (Some("0"), 0), "{}", printed.stderr);
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let in_terminal = |variables: &str| {
        let mut script = Command::new("script");
        let call = format!(
            "echo 'JobID|State\n1|COMPLETED' | env -u NO_COLOR -u CI TERM=xterm {variables} {} --sacct -",
            env!("CARGO_BIN_EXE_rightsize")
        );
        script.args(["-qec", &call, "/dev/null"]);
        feed(script, "").ok().contains("\x1b[")
    };
    assert_eq!(["", "NO_COLOR=1"].map(in_terminal), [true, false]);
    assert!(!sacct("JobID|State\n1|COMPLETED\n", &[]).ok().contains('\x1b'));
}

#[test]
fn explain_lists_and_describes_the_rules() {
    assert!(feed(rightsize(&["explain"]), "").ok().contains("\nunused-gpu "));
    assert!(
        feed(rightsize(&["explain", "excess-memory"]), "")
            .words()
            .contains("What to do Use the next request.")
    );
}
