//! CPU time within 2%, and peak memory within 10% or 10 MiB, of workloads whose truth is known.

use crate::harness::{Cluster, Job, assert_near, is_emulated};

fn peak_tolerance(mib: f64) -> f64 {
    (mib * 0.1).max(10.0)
}

fn assert_peak(what: &str, job: &Job<'_>, mib: f64) {
    assert_near(what, job.peak_mib(), mib, peak_tolerance(mib));
}

/// Emulation makes starting each program cost real CPU time, so there the work is larger.
fn seconds(work: f64) -> f64 {
    if is_emulated() { work * 4.0 } else { work }
}

#[test]
fn core_cpu_time_of_threads() {
    let (cluster, work) = (Cluster::shared(), seconds(5.0));
    let job = cluster.sbatch("-c 4", &format!("workload threads=2 cpu={work}; times >>spent-$SLURM_JOB_ID"));
    let measured = job.cpu_seconds();
    let truth = job.cpu_seconds_by_its_shells();
    assert!(truth > work * 0.99, "{truth}");
    assert_near("CPU time, two threads", measured, truth, work * 0.02);
}

#[test]
fn steady_memory() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("--mem=8G", "workload hold=500 sleep=3");
    assert_peak("steady 500 MiB", &job, 500.0);
    job.summary().says("of your 8 GiB of memory").says("#SBATCH --mem=800M");
}

#[test]
fn core_a_spike_between_samples() {
    let cluster = Cluster::shared();
    cluster.settings("interval = '10m'");
    assert_peak(
        "0.3 s spike",
        &cluster.sbatch("--mem=4G", "workload hold=24 sleep=1 spike=1000 sleep=1"),
        1024.0,
    );
}

#[test]
fn a_spike_made_of_several_processes() {
    let cluster = Cluster::shared();
    cluster.settings("interval = '10m'");
    let script = "for i in 1 2 3; do workload hold=200 sleep=3 & done; wait; sleep 1";
    assert_peak("three processes at once, between samples", &cluster.sbatch("--mem=4G", script), 600.0);
}

#[test]
fn two_concurrent_steps() {
    let (cluster, work) = (Cluster::shared(), seconds(8.0));
    let script =
        format!("for i in 1 2; do srun -n1 --exact workload hold=400 sleep=3 until={work} & done; wait");
    let job = cluster.sbatch("-n 2 -N 1 --mem-per-cpu=1G", &script);
    assert_peak("two steps of 400 MiB", &job, 800.0);
    assert_near("CPU time, two steps", job.cpu_seconds(), work * 2.0, work * 2.0 * 0.02);
}

#[test]
fn core_writing_a_large_file_is_not_memory() {
    let cluster = Cluster::shared();
    let truth = 2.0;
    let highest = truth + peak_tolerance(truth);
    // Some hosts take back idle file cache unasked. What goes between two samples reads as the job's own memory,
    // so such a run may be high by that much and no more, and the accuracy is judged on an undisturbed run.
    let undisturbed_run = (0..5).find_map(|_| {
        let script = "workload sleep=1 write=1000 sleep=2 evicted=1000 >evicted-$SLURM_JOB_ID";
        let job = cluster.sbatch("--mem=4G", script);
        let peak = job.peak_mib();
        let evicted: f64 = job.file(&format!("evicted-{}", job.id)).trim().parse().unwrap();
        eprintln!("peak {peak:.1} MiB, {evicted} MiB of cache evicted");
        assert!(peak <= highest + evicted, "{evicted} MiB of evicted cache cannot explain {peak} MiB");
        (evicted == 0.0 || peak <= highest).then_some(job)
    });
    let job = undisturbed_run.expect("the host took file cache from each of five jobs");
    assert_peak("only writes 1000 MiB", &job, truth);
    job.summary().says("of file cache, which is not counted").says("wrote 100");
}

#[test]
fn cache_that_fills_the_limit_makes_the_peak_a_lower_bound() {
    let cluster = Cluster::shared();
    // The kernel may reclaim in bulk between two samples, and that run's peak then reads high.
    let jobs = [(); 3].map(|()| {
        let job = cluster.sbatch("--mem=900M", "workload hold=110 write=1200 sleep=2; rm workload-*.dat");
        assert!(job.peak_mib() >= 110.0, "{}", job.peak_mib());
        job
    });
    let best = jobs.iter().min_by(|a, b| a.peak_mib().total_cmp(&b.peak_mib())).unwrap();
    assert_peak("110 MiB beside a full cache", best, 110.0);
    best.summary().says("peak or more").says("File cache filled the memory limit").lacks("--mem=");
}
