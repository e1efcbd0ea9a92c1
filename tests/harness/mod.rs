//! Drives the throw-away cluster of `ci/cluster`. Run these tests through `ci/test`, which builds what they need.
//!
//! A test has a cluster to itself. When it is done, the cluster must be idle with nothing of ours left on it.
#![allow(dead_code, unused_imports, reason = "each test program uses a part")]

mod array;
mod browser;
mod job;
mod load;
mod machine;
mod summary;
mod terminal;

use std::cell::Cell;
use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use machine::Machine;

pub use array::ArrayRun;
pub use browser::Page;
pub use job::Job;
pub use load::{LOG_MESSAGES, Load, more_nodes};
pub use summary::Summary;
pub use terminal::Terminal;

pub const MIB: f64 = 1024.0 * 1024.0;
pub const EPILOG: &str = "/usr/local/libexec/rightsize/rightsize-epilog";
pub const SAMPLER: &str = "/usr/local/libexec/rightsize/rightsize-sampler";
/// Shell words that, in a job's script, give the process ids of that job's sampler and no other.
pub const OWN_SAMPLER: &str = r#"$(pgrep -f "rightsize-sampler job ..job.:$SLURM_JOB_ID,")"#;

/// Booted clusters with the default site, between tests.
static SPARE: Mutex<Vec<Machine>> = Mutex::new(Vec::new());

pub fn release() -> String {
    env::var("RIGHTSIZE_TEST_SLURM").unwrap_or_else(|_| "22.05".into())
}

/// Under QEMU's software emulation everything takes many times as long.
pub fn is_emulated() -> bool {
    env::var_os("RIGHTSIZE_TEST_EMULATED").is_some()
}

pub fn deadline() -> f64 {
    if is_emulated() { 20.0 } else { 3.0 }
}

/// How long the epilogue may go on after the node is released: it waits for late nodes, and then for its outputs.
pub fn after_release() -> Duration {
    Duration::from_secs_f64((deadline() * 15.0).min(120.0) + 45.0)
}

pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let end = Instant::now() + Duration::from_secs(if is_emulated() { 600 } else { 240 });
    let mut pause = Duration::from_millis(if is_emulated() { 1000 } else { 50 });
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < end, "gave up waiting for {what}");
        thread::sleep(pause);
        pause = pause.max((pause * 5 / 4).min(Duration::from_millis(300)));
    }
}

#[track_caller]
pub fn assert_near(what: &str, measured: f64, truth: f64, tolerance: f64) {
    eprintln!("{what}: measured {measured:.3}, truth {truth:.3}");
    assert!((measured - truth).abs() <= tolerance, "{what}: {measured} is not within {tolerance} of {truth}");
}

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }
}

pub struct Cluster {
    machine: Option<Machine>,
    is_shared: bool,
    expects_complaints: Cell<bool>,
    unnamed_jobs: Cell<u32>,
}

impl Cluster {
    /// The default site. The test may change the settings, the simulated GPUs and the homes, and nothing else.
    /// Accounting still has the jobs of earlier tests.
    pub fn shared() -> Self {
        let spare = SPARE.lock().unwrap().pop();
        let cluster = Self::new(spare.unwrap_or_else(|| Machine::boot(&[], "")), true);
        cluster.root("find /home/alice /home/bob -mindepth 1 -delete; truncate -s0 /var/log/slurm/n?.log; for n in n1 n2; do on $n sh -c 'gpu-sim reset; rm -f /run/rightsize/log-*'; done");
        cluster.settings("");
        cluster
    }

    /// A cluster to change or break. `site` runs in `/etc/slurm` before the daemons start.
    pub fn with_site(site: &str) -> Self {
        Self::of_its_own(Machine::boot(&[], site))
    }

    /// The same, with the real programs of `ci/programs` installed.
    pub fn with_programs(site: &str) -> Self {
        Self::of_its_own(Machine::boot(&["--programs"], site))
    }

    /// The default site, with the workflow tools of `ci/workflows` installed.
    pub fn with_workflow_tools() -> Self {
        Self::of_its_own(Machine::boot(&["--workflows"], ""))
    }

    fn of_its_own(machine: Machine) -> Self {
        let cluster = Self::new(machine, false);
        cluster.settings("");
        cluster
    }

    fn new(machine: Machine, is_shared: bool) -> Self {
        Self {
            machine: Some(machine),
            is_shared,
            expects_complaints: Cell::new(false),
            unnamed_jobs: Cell::new(0),
        }
    }

    /// Replaces the settings. Unless they say otherwise, two seconds are long enough for advice, and
    /// memory is cut to as little as 100M, so that the tests' jobs can be small.
    pub fn settings(&self, lines: &str) {
        let defaults = [
            ("min_runtime", "2".into()),
            ("min_memory", "'100M'".into()),
            ("deadline", deadline().to_string()),
        ];
        let defaults = defaults
            .iter()
            .filter(|(key, _)| !lines.contains(key))
            .map(|(key, value)| format!("{key} = {value}\n"));
        self.root(&format!(
            "cat >/etc/slurm/rightsize.toml <<'END'\n{}{lines}\nEND",
            defaults.collect::<Vec<_>>().concat()
        ));
    }

    pub fn command(&self, prefix: &[&str], script: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args([
            "--kill-after=5",
            "900",
            "nsenter",
            "--mount",
            "--uts",
            "--ipc",
            "--net",
            "--pid",
            "--cgroup",
            "--target",
        ]);
        command.arg(&self.machine.as_ref().unwrap().init).args([
            "env",
            "-i",
            "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/cluster",
        ]);
        command.args(prefix).args(["bash", "-ec", script]).stdin(Stdio::null());
        command
    }

    fn run(&self, prefix: &[&str], script: &str) -> Run {
        let output = self.command(prefix, script).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Run {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// On the login host.
    #[track_caller]
    pub fn root(&self, script: &str) -> String {
        self.run(&[], script).ok()
    }

    #[track_caller]
    pub fn node(&self, node: &str, script: &str) -> String {
        self.run(&["on", node], script).ok()
    }

    pub fn user(&self, user: &str, script: &str) -> Run {
        let run = self.run(&["as-user", user], script);
        // The test harness shows this only for a test that fails; a benchmark has no such harness.
        if thread::current().name() != Some("main") {
            eprintln!("{user}$ {script}\n{}{}", run.stdout, run.stderr);
        }
        run
    }

    #[track_caller]
    pub fn alice(&self, script: &str) -> String {
        self.user("alice", script).ok()
    }

    /// Runs one of the Python tools from `ci/requirements.txt`, with the cluster's commands on its PATH as alice's.
    pub fn python_tool(&self, tool: &str, arguments: &[&str]) -> String {
        let commands = tempfile::tempdir().unwrap();
        for name in ["sacct", "scontrol", "sinfo", "squeue", "sstat", "sacctmgr"] {
            let init = &self.machine.as_ref().unwrap().init;
            let wrapper = format!(
                "#!/bin/sh\nexec nsenter -m -u -i -n -p -C -t {init} /cluster/as-user alice env \"SLURM_TIME_FORMAT=${{SLURM_TIME_FORMAT:-standard}}\" {name} \"$@\""
            );
            fs::write(commands.path().join(name), wrapper).unwrap();
            fs::set_permissions(
                commands.path().join(name),
                std::os::unix::fs::PermissionsExt::from_mode(0o755),
            )
            .unwrap();
        }
        let mut command = Command::new("timeout");
        command
            .args(["60", &format!("{}/{tool}", env::var("RIGHTSIZE_TEST_PYTHON").unwrap())])
            .args(arguments)
            .stdin(Stdio::null());
        let output = command
            .env("PATH", format!("{}:/usr/bin:/bin", commands.path().display()))
            .env("HOME", commands.path())
            .output()
            .unwrap();
        eprint!("{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Writes a file on the login host, as root.
    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        let mut writer = self.command(&[], &format!("cat >'{path}'")).stdin(Stdio::piped()).spawn().unwrap();
        writer.stdin.take().unwrap().write_all(content.as_ref()).unwrap();
        assert!(writer.wait().unwrap().success());
    }

    /// What `rightsize` printed for alice.
    pub fn json(&self, call: &str) -> serde_json::Value {
        serde_json::from_str(&self.alice(call)).unwrap()
    }

    /// Waits until every job has ended, and accounting knows it.
    pub fn settle(&self) {
        self.wait_until(
            "test -z \"$(squeue -h)\" && ! sacct -an -S now-1hour -o state | grep -qE 'RUNNING|PENDING'",
        );
    }

    pub fn holds(&self, test: &str) -> bool {
        self.run(&[], test).status == 0
    }

    pub fn wait_until(&self, test: &str) {
        eventually(test, || self.holds(test).then_some(()));
    }

    /// Our lines in a node's log, and those that wait to be put there. Unless a test reads them, there must be none.
    pub fn complaints(&self, node: &str) -> String {
        self.expects_complaints.set(true);
        self.root(&format!(
            "for log in /var/log/slurm/{node}.log; do
                grep -h 'rightsize: ' $log || true
                on $(basename $log .log) sed 's/^/rightsize: /' /run/rightsize/log-kept 2>/dev/null || true
            done"
        ))
    }

    /// Waits until the node has logged a line with `text`.
    pub fn assert_logged(&self, node: &str, text: &str) {
        eventually(text, || self.complaints(node).contains(text).then_some(()));
    }

    /// Runs `commands` on n1 at each job's end, after its steps have ended and before our epilogue.
    pub fn before_epilogue(&self, commands: &str) {
        self.before_epilogue_on("n1", commands);
    }

    pub fn before_epilogue_on(&self, node: &str, commands: &str) {
        let wrapper = format!(
            "#!/bin/bash\nif [[ $1 = work && $SLURMD_NODENAME = {node} ]]; then (export PATH=/usr/local/bin:/usr/bin:/cluster\n{commands}\n) >/dev/null 2>&1; fi\nexec {EPILOG}.real \"$@\""
        );
        self.root(&format!("[ -e {EPILOG}.real ] || mv {EPILOG} {EPILOG}.real\ncat >{EPILOG} <<'END'\n{wrapper}\nEND\nchmod 755 {EPILOG}"));
    }

    pub fn assert_clean(&self) {
        self.wait_until("test -z \"$(squeue -h)\"");
        let leftovers = "pgrep -a -r D,R,S,T '^rightsize-' || true
            sinfo -h -N -n $(paste -sd, /cluster/nodes) -o '%N %T %E' | grep -v ' idle' || true
            for n in $(cat /cluster/nodes); do on $n sh -c 'ls -d /run/rightsize/job-* 2>/dev/null; find /sys/fs/cgroup/ -name \"job_*\" -o -name \"step_*\" -o -name rightsize -o -name \"rightsize-gpu-*\"'; done";
        // Slurm 24.11 now and then leaves its own extern step's freezer, with or without any plugin.
        let is_slurms = |line: &&str| release() == "24.11" && line.starts_with("/sys/fs/cgroup/freezer/");
        let leftovers =
            || self.root(leftovers).lines().filter(|line| !is_slurms(line)).collect::<Vec<_>>().join("\n");
        let end = Instant::now() + after_release();
        let left = eventually("leftovers", || {
            Some(leftovers()).filter(|left| left.is_empty() || Instant::now() > end)
        });
        if is_lone_freezer(&left) {
            self.root(&format!("for n in $(cat /cluster/nodes); do on $n rmdir {left} || true; done"));
        } else {
            let errors = "grep -iE 'error|rightsize' /var/log/slurm/n?.log | grep -vi pmix | tail -n 40";
            assert_eq!(left, "", "something was left behind:\n{}", self.run(&[], errors).stdout);
        }
        if !self.expects_complaints.get() {
            assert_eq!(self.complaints("n*"), "");
        }
    }
}

/// On v1 each slurmstepd sits in its job's freezer, and tries to remove that only once, whether or not its own
/// threads have left. That fails very rarely, while a helper of ours that stayed inside would leave one for each job.
fn is_lone_freezer(left: &str) -> bool {
    left.lines().count() == 1 && left.starts_with("/sys/fs/cgroup/freezer/") && !left.contains("/step_")
}

/// A job that stays completing logs no error, so then every thread is listed with what it waits for.
const STATE_AFTER_FAILURE: &str = r#"squeue; sinfo -R
    grep -iE 'error|fatal' /var/log/slurm/n?.log | grep -viE 'pmix|rightsize' | tail -n 10
    grep -i rightsize /var/log/slurm/n?.log | tail -n 30
    for n in n1 n2; do on $n cat /run/rightsize/log-kept; done
    if [ -n "$(squeue -h -t completing)" ]; then
      ps -eLo pid,ppid,stat,wchan:24,etime,args | grep -E 'slurmd |slurmstepd|rightsize' | cut -c 1-140
      tail -n 5 /var/log/slurm/n?.out
    fi"#;

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            let logs = self.run(&[], STATE_AFTER_FAILURE);
            eprintln!("{}", logs.stdout);
            return;
        }
        self.assert_clean();
        if self.is_shared {
            SPARE.lock().unwrap().extend(self.machine.take());
        }
    }
}
