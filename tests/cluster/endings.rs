//! However a job ends, its summary says so and advises accordingly.

use crate::harness::Cluster;

const WASTEFUL: &str = "-c 8 --mem=8G --time=2:00:00";

#[test]
fn completed() {
    let cluster = Cluster::shared();
    let summary = cluster.sbatch(WASTEFUL, "workload hold=100 sleep=4").summary();
    assert_eq!(
        summary.says("COMPLETED after 0:00:").findings(),
        ["excess-cpus", "excess-memory", "excess-time"]
    );
    assert_eq!(summary.next_request(), ["--cpus-per-task=1", "--mem=200M", "--time=00:10:00"]);
}

#[test]
fn well_sized_and_short_jobs_get_figures_and_one_line() {
    let cluster = Cluster::shared();
    cluster
        .sbatch("--mem=300M --time=10", "workload hold=180 sleep=3")
        .summary()
        .says("well sized")
        .lacks("Next time");
    cluster.settings("min_runtime = '60s'");
    cluster
        .sbatch(WASTEFUL, "workload hold=180 sleep=3")
        .summary()
        .says("MiB peak")
        .says("Too short a run")
        .lacks("Next time");
}

#[test]
fn failed() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch(WASTEFUL, "workload hold=100 sleep=3; exit 3");
    job.summary()
        .says("FAILED (exit code 3) after")
        .says("MiB peak")
        .says("only a run that completes")
        .lacks("Next time");
    assert_eq!(job.outcome(), "FAILED 3:0");
}

#[test]
fn core_cancelled() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch(WASTEFUL, "workload hold=100 sleep=3; echo working; srun sleep 600");
    job.wait_for("working");
    cluster.alice(&format!("scancel {}", job.id));
    job.summary().says("CANCELLED after").says("MiB peak").lacks("Next time");
}

#[test]
fn a_timeout_doubles_the_limit_unless_the_job_hung_or_the_partition_forbids_it() {
    let cluster = Cluster::with_site("echo 'PartitionName=short Nodes=ALL MaxTime=1' >>slurm.conf");
    let cases = [("", "gpu-load 90 600"), ("", "gpu-load 90 10; sleep 600"), ("-p short", "gpu-load 90 600")];
    let [busy, hung, capped] = cases.map(|(options, script)| {
        cluster.sbatch(&format!("--gres=gpu:1 --mem=8G --time=1 {options}"), script)
    });
    let summary = busy.summary();
    assert_eq!(
        (summary.says("TIMEOUT after 0:01:").findings(), summary.next_request()),
        (vec!["timeout", "excess-memory"], vec!["--mem=100M", "--time=00:05:00"])
    );
    hung.summary().says("It had probably hung").lacks("Next time");
    capped.summary().says("the longest allowed here").says("--mem=100M").lacks("--time=");
}

#[test]
fn core_out_of_memory() {
    let cluster = Cluster::shared();
    cluster.settings("min_runtime = '60s'");
    let summary = cluster.sbatch("-c 4 --mem=200M", "exec workload hold=400").summary();
    assert_eq!(
        (summary.says("OUT_OF_MEMORY after").findings(), summary.next_request()),
        (vec!["out-of-memory"], vec!["--mem=400M"])
    );
}

#[test]
fn core_a_killed_step_is_named_although_the_job_completed() {
    let cluster = Cluster::shared();
    let summary = cluster.sbatch("--mem=300M", "srun workload hold=600; sleep 2").summary();
    summary.says("COMPLETED after").says("though the job went on").says("[out-of-memory]").says("--mem=600M");
}
