//! `rightsize watch`, and the report of a job that is still running.

use crate::harness::{Cluster, Job, Terminal, assert_near, eventually, is_emulated};

const UNTIL_TOLD: &str = "echo started; until [ -e stop ]; do sleep 1; done";

fn stop(cluster: &Cluster, job: &Job<'_>) {
    cluster.alice("touch stop");
    assert_eq!(job.outcome(), "COMPLETED 0:0");
}

#[test]
fn a_terminal_shows_every_node_live_and_is_given_back() {
    let cluster = Cluster::shared();
    let work = "srun bash -c 'workload hold=200 sleep=900 & gpu-load -m 5000 -w 250 80 900'";
    let job =
        cluster.sbatch("-J train -N2 --gres=gpu:2 --mem=4G", &format!("{work} 2>/dev/null & {UNTIL_TOLD}"));
    job.wait_for("started");
    let terminal = Terminal::open(&cluster, "alice", 40);
    terminal.press(&["rightsize watch; echo left $?", "Enter"]);
    let screen = eventually("both nodes' load", || {
        Some(terminal.screen()).filter(|screen| {
            screen.matches("4.9 GiB, 250 W, 54 C").count() == 2 && screen.contains("[unused-gpu]")
        })
    });
    for part in ["(train)", "Node n1:", "Node n2:", "peak 20", " 80% ", "###", "q quits"] {
        assert!(screen.contains(part), "{part}");
    }
    cluster.node("n2", "gpu-sim celsius=77");
    terminal.wait_for("77 C");
    terminal.press(&["q"]);
    terminal.wait_for("left 0");
    assert!(terminal.is_as_a_shell_left_it());

    let small = Terminal::open(&cluster, "alice", 8);
    small.press(&[&format!("rightsize watch {}; echo left $?", job.id), "Enter"]);
    small.wait_for("lines 1 to 7");
    small.press(&["End"]);
    small.wait_for("_ idle");
    small.press(&["C-c"]);
    small.wait_for("left 0");

    terminal.press(&["clear; rightsize watch", "Enter"]);
    terminal.wait_for("q quits");
    stop(&cluster, &job);
    terminal.wait_for("No more figures are coming");
    assert!(terminal.is_as_a_shell_left_it());
    cluster.settle();
    let steps =
        cluster.root(&format!("sacct -nP -j {} -o JobName,ExitCode | grep watch | uniq -c | xargs", job.id));
    assert_eq!(steps, "3 rightsize-watch|0:0\n");
}

/// Starts a process that the job's shell does not count, and that waits to be told how much CPU time to use.
const LOAD_IN_WAITING: &str =
    "(sh -c 'echo $$ >load; read seconds <burn; workload cpu=$seconds; touch burnt' &)";

#[test]
fn core_watching_is_not_counted_and_takes_nothing_from_the_job() {
    let cluster = Cluster::shared();
    cluster.alice("mkfifo go burn");
    let job = cluster.sbatch(
        "-N2 --gres=gpu:1 --mem=500M",
        &format!("{LOAD_IN_WAITING}; workload hold=50 until=1; echo started; read <go; srun -N1 -n1 --immediate=20 -w n2 bash -c 'times >>spent-$SLURM_JOB_ID'; times >>spent-$SLURM_JOB_ID"),
    );
    job.wait_for("started");
    let watches = if is_emulated() { 2 } else { 15 };
    let frames = cluster.alice(&format!("for i in $(seq {watches}); do rightsize watch --once; done"));
    assert!(frames.matches("Node n2: no step has run").count() == watches && frames.contains("GPU 0"));
    // A watch costs too little to tell from Slurm's own work, so a known load is put into its step's cgroups.
    let planted = if is_emulated() { 8.0 } else { 2.0 };
    cluster.root(&format!(
        "as-user alice rightsize watch >/home/alice/frames 2>&1 & until [ -s /home/alice/frames ]; do sleep 0.2; done
        step=$(squeue -hs -j {} -o '%i %j' | awk -F'[. ]' '/rightsize-watch/ {{last = $2}} END {{print last}}')
        on n1 find /sys/fs/cgroup/ -path '*/step_'$step'/*' -name task_0 ! -path '*/memory/*' \
            -exec sh -c 'cat /home/alice/load >$0/cgroup.procs' {{}} ';'
        as-user alice sh -c 'echo {planted} >burn; until [ -e burnt ]; do sleep 0.2; done; echo >go'; wait",
        job.id
    ));
    assert_eq!(job.outcome(), "COMPLETED 0:0");
    assert_near("peak", job.peak_mib(), 50.0, 10.0);
    let beyond_the_shells = job.cpu_seconds() - job.cpu_seconds_by_its_shells();
    let slurms_own = if is_emulated() { planted / 2.0 } else { 0.1 };
    assert!((-0.1..=slurms_own).contains(&beyond_the_shells), "{beyond_the_shells}");
    assert_eq!(job.usage().iter().map(|node| node["steps"].as_u64().unwrap()).sum::<u64>(), 2);
    cluster.settle();
    assert!(!cluster.json("rightsize --json")["jobs"][0]["steps"].to_string().contains("\"id\":\"0\""));
}

#[test]
fn a_running_job_has_a_report_so_far_for_its_owner_alone() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("--gres=gpu:2 --mem=4G", &format!("gpu-load 70 900 & sleep 5; {UNTIL_TOLD}"));
    job.wait_for("started");
    let so_far = &cluster.json(&format!("rightsize --json {}", job.id))["jobs"][0];
    assert_near("utilisation", so_far["gpus"][0]["utilization"].as_f64().unwrap(), 0.7, 0.05);
    assert!(so_far["state"] == "RUNNING" && so_far["next_request"].as_array().unwrap().is_empty());
    assert!(cluster.alice(&format!("rightsize {}", job.id)).contains("[unused-gpu]"));

    let refused = cluster.user("bob", &format!("rightsize watch --once {}", job.id));
    assert!(
        refused.status == 1
            && refused.stderr.contains("you have no running job")
            && refused.stdout.is_empty()
    );
    let by_hand = cluster
        .user("bob", &format!("timeout 60 srun --jobid={} --overlap /bin/true rightsize-watch", job.id));
    assert!(by_hand.status != 0 && by_hand.stdout.is_empty());
    cluster.alice("rightsize watch >frames & until [ -s frames ]; do sleep 0.2; done; kill -KILL $!");
    cluster.wait_until("! pgrep -x srun && ! squeue -hs | grep rightsiz");
    stop(&cluster, &job);
    assert!(cluster.user("alice", "rightsize watch").stderr.contains("you have no running job"));
}

#[test]
fn an_array_task_and_each_component_can_be_watched() {
    let cluster = Cluster::shared();
    let array = cluster.sbatch("--array=1-2 -o slurm-%A.out", UNTIL_TOLD);
    let parts = cluster.sbatch("-w n1 : -w n2", &format!("srun --het-group=1 true; {UNTIL_TOLD}"));
    parts.wait_for("started");
    array.wait_for("started");
    assert!(
        cluster.user("alice", &format!("rightsize watch --once {}", array.id)).stderr.contains("name one")
    );
    for task in [1, 2] {
        let frame = cluster.alice(&format!("rightsize watch --once {}_{task}", array.id));
        assert!(frame.contains(&format!("job {}_{task} ", array.id)) && frame.contains("Memory"));
    }
    let frame = cluster.alice(&format!("rightsize watch --once {}", parts.id));
    assert!(frame.contains("+1 (") && frame.contains("Node n1:\n") && frame.contains("Node n2:\n"));
    cluster.alice("touch stop");
    assert_eq!(parts.outcome(), "COMPLETED 0:0 COMPLETED 0:0");
}

#[test]
fn a_job_that_is_not_sampled_says_so() {
    let cluster = Cluster::shared();
    cluster.settings("enabled = false");
    let job = cluster.sbatch("", UNTIL_TOLD);
    job.wait_for("started");
    let run = cluster.user("alice", "rightsize watch");
    assert!(run.status == 1 && run.stderr.contains("nothing is sampling it"));
    stop(&cluster, &job);
}
