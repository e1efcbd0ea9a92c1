//! One running `ci/cluster`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use super::release;

/// It lives until its standard input closes, so it cannot outlive the test program.
pub struct Machine {
    process: Child,
    /// The id of the first process in its namespaces.
    pub init: String,
}

impl Machine {
    /// `options` are more of `ci/cluster`'s own.
    pub fn boot(options: &[&str], site: &str) -> Self {
        let mut script = tempfile::NamedTempFile::new().unwrap();
        writeln!(script, "cd /etc/slurm\n{site}").unwrap();
        let mut process = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/ci/cluster"))
            .args(options)
            .args(env::var_os("RIGHTSIZE_TEST_SYSTEMD").map(|_| "--systemd"))
            .args(["--slurm", &release(), "--site"])
            .arg(script.path())
            .args(["sh", "-c", "echo ready; exec timeout 7200 cat >/dev/null 2>&1"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let is_ready =
            BufReader::new(process.stdout.take().unwrap()).lines().any(|line| line.unwrap() == "ready");
        assert!(is_ready, "the cluster did not boot");
        let child_of = |pid: &str| {
            fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap().trim().to_owned()
        };
        Self { init: child_of(&child_of(&process.id().to_string())), process }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        let _ = self.process.wait();
    }
}
