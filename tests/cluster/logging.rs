//! Every failure reaches a log with its job and its cause, and none floods it.

use crate::harness::{Cluster, EPILOG};

#[test]
fn a_store_that_cannot_be_written_is_logged_at_a_limited_rate() {
    let cluster = Cluster::shared();
    cluster.alice("touch .local");
    let job = cluster.sbatch("-w n1", "true");
    job.summary();
    let line =
        format!("job {}: no record was stored: /home/alice/.local/state/rightsize: Not a directory", job.id);
    cluster.assert_logged("n1", &line);

    cluster.sbatch("-w n1 --array=1-15", "true").wait();
    cluster.assert_clean();
    let log = cluster.complaints("n1");
    assert_eq!((log.lines().count(), log.matches("more like this are not logged").count()), (10, 1), "{log}");
}

#[test]
fn a_worker_that_dies_is_noticed_and_leaves_nothing() {
    let cluster = Cluster::with_site("");
    // The worker waits for the frozen controller, which gives time to kill it.
    cluster.before_epilogue(
        "daemon freeze slurmctld; setsid -f sh -c 'await pkill -SEGV -x rightsize-end; pkill -SEGV -x rightsize-end; daemon thaw slurmctld'",
    );
    let job = cluster.sbatch("-w n1", "echo result");
    assert_eq!(job.output(), "result\n");
    cluster.assert_logged(
        "n1",
        &format!("job {}: rightsize-epilog did not finish: its worker died with signal: 11", job.id),
    );

    cluster.before_epilogue("echo $$ >/run/helper; kill -KILL $$");
    let job = cluster.sbatch("-w n1", "echo result");
    cluster.assert_logged("n1", &format!("job {}: rightsize-epilog did not finish: it died", job.id));
}

#[test]
fn what_fails_while_no_hook_runs_reaches_syslog_at_once_and_slurmds_log_later() {
    let cluster = Cluster::with_site("");
    cluster.settings("checkpoint = '200ms'\nprometheus_dir = '/nowhere'");
    cluster.root(
        r#"setsid -f perl -MSocket -e 'socket S, PF_UNIX, SOCK_DGRAM, 0; bind S, sockaddr_un "/dev/log"; $| = 1;
            print "$line\n" while defined recv S, $line, 2000, 0' >/home/syslog 2>&1
        await test -S /dev/log"#,
    );
    cluster.node("n1", "gpu-sim fault=no-driver");
    let job = cluster.sbatch("-w n1 --gres=gpu:1", "until [ -e go ]; do sleep 0.1; done");
    let lines = ["the GPUs cannot be sampled: ", "prometheus_dir: /nowhere: "]
        .map(|cause| format!("rightsize: job {}: {cause}", job.id));
    for line in &lines {
        cluster.wait_until(&format!("grep -q '{line}' /home/syslog"));
    }
    cluster.alice("touch go");
    job.summary();
    for line in &lines {
        cluster.root(&format!("grep -q '{line}' /var/log/slurm/n1.log"));
    }
    cluster.complaints("n1");
}

#[test]
fn a_message_that_cannot_be_read_is_logged() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("-w n1", "echo started; until [ -e go ]; do sleep 0.1; done");
    job.wait_for("started");
    cluster.node("n2", &format!("echo nonsense | {EPILOG} share {} n1; touch /home/alice/go", job.id));
    job.summary().lacks("not measured");
    cluster.assert_logged(
        "n1",
        &format!("job {}: another node's message was refused: a message is damaged", job.id),
    );
}

#[test]
fn a_comment_is_still_written_after_a_slow_answer_and_its_loss_is_logged() {
    let cluster = Cluster::with_site("");
    cluster.settings("admin_comment = true");
    cluster.node("n1", "mkdir -m 700 -p /run/rightsize; printf '1 300' >/run/rightsize/slurmdbd-was-slow");
    let job = cluster.sbatch("-w n1", "sleep 6");
    cluster.wait_until(&format!("sacct -nPX -j {} -o AdminComment | grep ^JS1:", job.id));

    cluster.root("daemon kill slurmdbd");
    let job = cluster.sbatch("-w n1", "sleep 3");
    cluster.assert_logged("n1", &format!("job {}: no AdminComment was written: ", job.id));
}

#[test]
fn a_second_epilogue_leaves_the_job_to_the_first() {
    let cluster = Cluster::with_site("");
    let job = cluster.sbatch("-w n1", "echo started; until [ -e go ]; do sleep 0.1; done; sleep 1");
    job.wait_for("started");
    // The lock stands for a first epilogue that is still at work.
    cluster.node(
        "n1",
        &format!(
            "flock /run/rightsize/job-{0} env SLURM_SCRIPT_CONTEXT=epilog_slurmd SLURM_JOB_ID={0} SLURM_JOB_UID=2001 \
                SLURM_JOB_GID=2001 SLURMD_NODENAME=n1 {EPILOG}; touch /home/alice/go",
            job.id
        ),
    );
    job.summary().says("MiB peak").lacks("stopped early");
}
