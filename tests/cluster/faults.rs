//! Whatever fails, the job is unharmed, its node is soon free, nothing is left, and the summary tells the truth.

use crate::harness::{Cluster, EPILOG, Job, OWN_SAMPLER, SAMPLER, Summary};

/// Starts a job on n1 that works until it is told to end.
fn start<'a>(cluster: &'a Cluster, options: &str) -> Job<'a> {
    start_to_end_with(cluster, options, 5)
}

fn start_to_end_with<'a>(cluster: &'a Cluster, options: &str, status: u8) -> Job<'a> {
    let script = "rm -f go; srun --overlap bash -c 'gpu-load 80 600 & workload hold=100 sleep=600 & sleep 3; [ $SLURM_PROCID != 0 ] || echo working
        until [ -e go ]; do sleep 0.1; done; kill $(jobs -p)'; sleep 0.2; echo result; date +%s.%N >ended";
    let job = cluster
        .sbatch(&format!("-w n1 --gres=gpu:1 --mem=4G {options}"), &format!("{script}; exit {status}"));
    job.wait_for("working");
    job
}

/// Ends the job, checks the first promise, and returns its output.
fn finish(cluster: &Cluster, job: &Job<'_>) -> String {
    cluster.alice("touch go");
    job.assert_nodes_released_in_time("n1");
    assert_eq!(job.outcome(), "FAILED 5:0");
    let output = job.output();
    assert_eq!(output.split("==== rightsize").next(), Some("working\nresult\n"));
    output
}

fn summary_after(cluster: &Cluster, fault: &str) -> Summary {
    let job = start(cluster, "");
    cluster.node("n1", fault);
    Summary::at_end_of(&finish(cluster, &job))
}

/// Shows that the job would be given a request if nothing failed.
fn assert_advised_without_a_fault(cluster: &Cluster, options: &str) {
    let job = start_to_end_with(cluster, options, 0);
    cluster.alice("touch go");
    job.summary().says("Next time");
    cluster.alice("rm ended");
}

const THE_SAMPLER: &str = "$(pgrep -f '^[^ ]*rightsize-sampler job')";

#[test]
fn nvml_hangs_at_init() {
    let cluster = Cluster::shared();
    cluster.node("n1", "gpu-sim fault=hang-init");
    summary_after(&cluster, "true").says("The GPUs were not measured: NVML did not answer").says("MiB peak");
    cluster.assert_logged("n1", "the GPUs cannot be sampled: NVML did not answer");
}

#[test]
fn nvml_hangs_crashes_or_loses_the_gpu_mid_run() {
    let cluster = Cluster::shared();
    for (fault, reason) in [
        ("fault=hang", "NVML stopped answering"),
        ("fault=crash", "NVML crashed (signal 11)"),
        ("lost=1", "the driver lost the GPU"),
    ] {
        cluster.node("n1", "gpu-sim reset");
        let summary = summary_after(&cluster, &format!("gpu-sim {fault}; sleep 4"));
        summary
            .says(&format!("GPU sampling ended early: {reason}"))
            .says("MiB peak")
            .lacks("or more")
            .lacks("gpu-waiting");
        assert!(summary.percent("GPU 0") > 60.0);
        cluster.assert_logged("n1", reason);
    }
}

#[test]
fn core_the_sampler_is_killed_or_stopped() {
    let cluster = Cluster::shared();
    cluster.settings("checkpoint = '500ms'");
    for signal in ["KILL", "STOP"] {
        let summary = summary_after(&cluster, &format!("kill -{signal} {THE_SAMPLER}; sleep 2"));
        summary
            .says("Only the first 0:00:")
            .says("the sampler or its node stopped early")
            .says("peak or more")
            .says("% busy");
    }
    cluster.assert_logged("n1", "the sampler died or hung");
}

#[test]
fn no_sampler_is_in_a_jobs_cgroup() {
    let cluster = Cluster::shared();
    let script = format!("grep -c job_ /proc/{OWN_SAMPLER}/cgroup >>counts; true");
    cluster.sbatch("--array=1-40 --mem=100M -o /dev/null", &script).records(40);
    assert_eq!(cluster.alice("cat counts"), "0\n".repeat(40));
}

#[test]
fn a_lost_sampler_never_leads_to_a_cut() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch(
        "-w n1 --mem=8G -c 4 --gres=gpu:2",
        "sleep 3; echo working; until [ -e go ]; do sleep 0.1; done",
    );
    job.wait_for("working");
    cluster.node("n1", &format!("kill -KILL {THE_SAMPLER}; sleep 3; touch /home/alice/go"));
    job.summary().says("COMPLETED").lacks("Next time").lacks("well sized").lacks("never used");
    cluster.assert_logged("n1", "the sampler died or hung");
}

#[test]
fn the_checkpoint_is_corrupt() {
    let cluster = Cluster::shared();
    let fault = format!(
        "kill -KILL {THE_SAMPLER}; head -c 300 /dev/urandom >$(echo /run/rightsize/job-*)/checkpoint"
    );
    summary_after(&cluster, &fault).says("left a corrupt checkpoint").says("GPU 1 x a100 not measured");
    cluster.assert_logged("n1", "the sampler died or hung");
}

#[test]
fn a_helper_is_missing() {
    let cluster = Cluster::with_site(&format!("mv {SAMPLER} /root"));
    summary_after(&cluster, "true").says("rightsize-sampler could not be started: No such file");
    cluster.root(&format!("mv /root/rightsize-sampler {SAMPLER}; rm {EPILOG}"));
    assert_eq!(finish(&cluster, &start(&cluster, "")), "working\nresult\n");
    assert!(cluster.complaints("n1").contains("rightsize-epilog did not finish: No such file"));
}

#[test]
fn the_plugin_panics() {
    let cluster = Cluster::with_site("echo /usr/local/lib/sim/broken_clock.so >/etc/ld.so.preload");
    // In the steps, which then start no sampler.
    cluster.node("n1", "touch /run/break-the-clock");
    let job = start(&cluster, "");
    cluster.node("n1", "rm /run/break-the-clock");
    assert_eq!(finish(&cluster, &job), "working\nresult\n");
    cluster.assert_logged("n1", &format!("job {}: panicked", job.id));
    // In the epilogue's hook. The sampler then finds its job gone, and ends by itself.
    cluster.settings("checkpoint = '100ms'");
    let job = start(&cluster, "");
    cluster.node("n1", "touch /run/break-the-clock");
    assert_eq!(finish(&cluster, &job), "working\nresult\n");
    cluster.wait_until("! pgrep -f '^[^ ]*rightsize-sampler'");
    cluster.assert_logged("n1", &format!("job {}: panicked", job.id));
    cluster.assert_logged("n1", "no epilogue came");
}

#[test]
fn slurmd_restarts() {
    let cluster = Cluster::with_site("");
    let job = start(&cluster, "");
    cluster.root("daemon stop n1; daemon start n1; sleep 2");
    Summary::at_end_of(&finish(&cluster, &job)).says("% busy").lacks("not measured").lacks("or more");
}

#[test]
fn slurmdbd_is_down_or_frozen() {
    let cluster = Cluster::with_site("");
    summary_after(&cluster, "daemon freeze slurmdbd")
        .says("slurmdbd did not answer in time")
        .says("MiB peak");
    summary_after(&cluster, "true").says("slurmdbd has been slow, so it was not asked");
    summary_after(&cluster, "daemon kill slurmdbd; rm /run/rightsize/slurmdbd-was-slow")
        .says("slurmdbd is not running")
        .says("% busy");
    cluster.complaints("n1");
}

#[test]
fn slurmctld_is_down_or_frozen() {
    let cluster = Cluster::with_site("");
    assert_advised_without_a_fault(&cluster, "");
    for (fault, recovery) in [("freeze", "thaw"), ("stop", "start")] {
        cluster.before_epilogue(&format!("daemon {fault} slurmctld; date +%s.%N >/home/alice/ended"));
        let job = start_to_end_with(&cluster, "", 0);
        cluster.alice("touch go");
        job.wait_for("end rightsize");
        cluster.wait_until("! pgrep -f '[s]lurmstepd spank epilog'");
        let held: f64 =
            cluster.root("echo $(($(date +%s) - $(cut -d. -f1 /home/alice/ended)))").trim().parse().unwrap();
        assert!(held <= crate::harness::deadline() + 2.0, "{held}");
        cluster.root(&format!(
            "rm /home/alice/ended; mv {EPILOG}.real {EPILOG}; daemon {recovery} slurmctld; await sinfo"
        ));
        assert_eq!(
            job.summary()
                .says("The request is unknown: the controller")
                .says("% busy")
                .lacks("Next time")
                .before,
            "working\nresult\n"
        );
        assert_eq!(job.outcome(), "COMPLETED 0:0");
    }
    cluster.complaints("n1");
}

#[test]
fn the_other_nodes_slurmd_is_dead_or_frozen() {
    let cluster = Cluster::with_site("");
    assert_advised_without_a_fault(&cluster, "-N2");
    // Sharing every 18 checkpoints, the second node has left its figures with the first by the time that it is cut off.
    for (checkpoint, fault, recovery, truth) in
        [("1h", "kill", "start", "1 of 2 nodes measured"), ("100ms", "freeze", "thaw", "was sampled on n2")]
    {
        cluster.settings(&format!("checkpoint = '{checkpoint}'"));
        let job = start_to_end_with(&cluster, "-N2", 0);
        cluster.root(&format!("sleep 2; daemon {fault} n2; touch /home/alice/go"));
        job.assert_nodes_released_in_time("n1");
        cluster.root(&format!("daemon {recovery} n2"));
        assert_eq!(job.summary().says(truth).lacks("Next time").before, "working\nresult\n");
        assert_eq!(job.outcome(), "COMPLETED 0:0");
        // It came back in time for the record.
        assert_eq!(job.usage()[1]["complete"], true);
    }
}

#[test]
fn the_first_nodes_slurmd_is_frozen_while_the_other_reports() {
    let cluster = Cluster::with_site("");
    let job = start(&cluster, "-N2 -C 'first|second' --batch=second");
    cluster.root("daemon freeze n1; touch /home/alice/go");
    job.assert_nodes_released_in_time("n2");
    cluster.root("daemon thaw n1");
    job.summary().says("1 of 2 nodes measured").says("Nothing was sampled on n1");
    cluster.complaints("n1");
}

#[test]
fn run_is_full() {
    let cluster = Cluster::with_site("");
    cluster.node("n1", "cat /dev/zero >/run/filler 2>/dev/null || true");
    summary_after(&cluster, "true").says("% busy").says("MiB peak").lacks("not measured");
}

#[test]
fn the_outputs_and_the_stores_file_system_is_full() {
    let cluster = Cluster::with_site("mount -t tmpfs -o size=1m,uid=2001 none /home/alice");
    // Room for the job's own last line, but only for part of a summary.
    let job = cluster.sbatch("-w n1", "date >ended; head -c 3900 /dev/zero | tr '\\0' x; echo; cat /dev/zero >filler 2>/dev/null; date +%s.%N 1<>ended; exit 5");
    assert_eq!((job.outcome(), job.output()), ("FAILED 5:0".into(), "x".repeat(3900) + "\n"));
    assert!(
        cluster.complaints("n1").contains("no summary was written: the output file's file system is full")
    );
    cluster.alice("rm filler ended");
    // The record that did not fit is not in the way of the next.
    cluster.sbatch("", "true").records(1);
}

#[test]
fn the_outputs_or_the_stores_file_system_hangs() {
    let cluster = Cluster::with_site(
        "chmod 666 /dev/fuse; install -d -o alice /home/real /home/slow; bindfs /home/real /home/slow",
    );
    cluster.before_epilogue("pkill -STOP -x bindfs");
    cluster.settings("store_dir = '/home/slow/%u'");
    summary_after(&cluster, "true").says("% busy");
    cluster.root("pkill -CONT -x bindfs");

    let job = cluster.sbatch("-w n1 -o /home/slow/out", "echo result; date +%s.%N >ended; exit 5");
    job.assert_nodes_released_in_time("n1");
    cluster.root("sleep 1; pkill -CONT -x bindfs");
    assert_eq!((job.outcome(), job.file("/home/slow/out")), ("FAILED 5:0".into(), "result\n".into()));
    cluster.assert_logged("n1", "no summary was written: its file system did not answer in time");
}

#[test]
fn the_programs_files_are_replaced_under_a_running_job() {
    let cluster = Cluster::with_site("");
    // As packaging/install does it. The job's GPU probe starts only afterwards.
    let job = cluster.sbatch(
        "--gres=gpu:1 --gpu-sample=off",
        "echo working; until [ -e go ]; do sleep 0.1; done; srun --gpu-sample gpu-load 80 4; echo result",
    );
    job.wait_for("working");
    cluster.root(&format!("for f in {SAMPLER} {EPILOG} /usr/local/lib/slurm/*.so; do cp -p $f $f.new; echo new >>$f.new; mv $f.new $f; done; touch /home/alice/go"));
    assert_eq!(
        job.summary().says("COMPLETED").says("% busy").lacks("stopped early").before,
        "working\nresult\n"
    );
}
