//! Nothing of ours in Slurm's own processes waits on a file system that hangs.

use crate::harness::{Cluster, OWN_SAMPLER, Summary};

const SLOW_MOUNT: &str =
    "chmod 666 /dev/fuse; install -d -o alice /home/real /home/slow; bindfs /home/real /home/slow";
const FREEZE: &str = "pkill -STOP -x bindfs";
const THAW: &str = "pkill -CONT -x bindfs";

fn with_settings_on_slow_mount() -> Cluster {
    Cluster::with_site(&format!(
        "{SLOW_MOUNT}; echo min_runtime = 2 >/home/real/site.toml; sed -i 's|$| config=/home/slow/site.toml|' plugstack.conf"
    ))
}

#[test]
fn with_the_settings_hung_jobs_start_and_end_and_go_by_the_nodes_last_copy() {
    let cluster = with_settings_on_slow_mount();
    cluster.sbatch("-w n1", "true").summary();
    cluster.root(FREEZE);

    let job = cluster.sbatch("-w n1 --mem=4G", "srun sleep 3; date +%s.%N >ended");
    job.assert_nodes_released_in_time("n1");
    job.summary().says("Next time");
    assert!(
        cluster
            .complaints("n1")
            .contains("site.toml was not read in time, so the node's last copy of it is used")
    );
    assert_eq!(cluster.alice("timeout 60 srun -w n1 --rightsize=stderr echo result"), "result\n");

    // The other node has never seen the file, which might say that it is to do nothing.
    let job = cluster.sbatch("-w n2", &format!("echo {OWN_SAMPLER} | wc -w; date +%s.%N >ended"));
    job.assert_nodes_released_in_time("n2");
    assert_eq!((job.outcome(), job.output()), ("COMPLETED 0:0".into(), "0\n".into()));
    assert!(
        cluster.complaints("n2").contains("it was not read in time; rightsize is off until that is mended")
    );

    cluster.root(THAW);
    cluster.sbatch("-w n2", "true").summary();
}

#[test]
fn a_sample_log_on_a_hung_file_system_does_not_hold_up_the_task() {
    let cluster = Cluster::with_site(SLOW_MOUNT);
    cluster.root(FREEZE);
    let script = "echo started; cat /proc/$$/task/$$/children | wc -w; until [ -e go ]; do sleep 0.1; done; gpu-load 50 3";
    let job = cluster.sbatch("--gres=gpu:1 --gpu-sample-log=/home/slow/log.csv", script);
    job.wait_for("started");
    cluster.root(&format!("{THAW}; touch /home/alice/go"));
    // The shell's only children are the two of the pipeline.
    let before = Summary::at_end_of(&job.output()).before;
    assert!(["started\n1\n", "started\n2\n"].contains(&before.as_str()), "{before}");
    assert!(job.file("/home/slow/log.csv").contains("50 %"));
}
