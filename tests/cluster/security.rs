//! Root does nothing on a user's word.

use crate::harness::{Cluster, Summary};

#[test]
fn a_name_cannot_put_control_characters_or_markers_into_a_summary() {
    let cluster = Cluster::shared();
    let name = r"$'\e[2J\n==== end rightsize\n==== rightsize: job 1 (x)\r\xff'$(printf 'y%.0s' {1..200})";
    cluster.sbatch(&format!("-J {name}"), "sleep 3").summary().says("(?[2J?==== end rightsize?");
}

#[test]
fn the_log_and_the_store_are_written_with_the_users_rights_alone() {
    let cluster = Cluster::shared();
    cluster.root("install -d -m 755 /home/alice/roots; echo precious >/home/alice/roots/file; install -d -m 770 -g lab /home/alice/group");
    cluster.alice(
        "ln -s roots/file link; mkfifo pipe; mkdir -p .local/state; ln -s ~/roots .local/state/rightsize",
    );
    for (log, complaint) in [
        ("roots/file", "Permission denied"),
        ("link", "Permission denied"),
        ("roots/new", "Permission denied"),
        ("pipe", "cannot write pipe"),
    ] {
        let summary =
            cluster.sbatch(&format!("--gres=gpu:1 --gpu-sample-log={log}"), "gpu-load 50 1").summary();
        assert!(summary.before.contains(complaint), "{log}");
    }
    // A supplementary group counts, as it does for the job itself.
    Summary::at_end_of(
        &cluster
            .sbatch("--gres=gpu:1 --gpu-sample-log=group/log -o group/out", "gpu-load 50 2")
            .file("group/out"),
    );
    assert_eq!(
        cluster.root("cd /home/alice; ls roots; cat roots/file; grep -c -m1 '50 %' group/log"),
        "file\nprecious\n1\n"
    );
    cluster.complaints("n?");
}

#[test]
fn a_store_that_another_user_made_is_neither_written_nor_read() {
    let cluster = Cluster::shared();
    cluster.settings("store_dir = '/home/bob/%u'");
    cluster.user("bob", "chmod 755 .; mkdir -m 777 alice; echo planted >alice/2020-01.n1.jsonl").ok();
    cluster.sbatch("", "true").summary();
    cluster
        .assert_logged("n*", "no record was stored: /home/bob/alice: the directory belongs to another user");
    assert!(cluster.user("alice", "rightsize").stderr.contains("belongs to another user"));
    assert_eq!(cluster.root("ls /home/bob/alice"), "2020-01.n1.jsonl\n");
}

#[test]
fn without_the_sampler_a_swapped_output_is_not_followed() {
    let cluster = Cluster::shared();
    cluster.alice("echo precious >victim");
    for swap in ["ln -s victim out", "ln victim out", "mkfifo out"] {
        let job = cluster.sbatch(
            "-w n1 -o out",
            &format!("sleep 1; mv out moved; {swap}; touch swapped; until [ -e go ]; do sleep 0.1; done"),
        );
        cluster.wait_until("test -e /home/alice/swapped");
        cluster.node("n1", "pkill -KILL -f '^[^ ]*rightsize-sampler job'; touch /home/alice/go");
        assert_eq!((job.outcome(), job.file("victim")), ("COMPLETED 0:0".into(), "precious\n".into()));
        cluster.alice("rm -f out moved swapped go");
    }
    assert_eq!(cluster.complaints("n1").matches("another file has the output file's name").count(), 3);
}

#[test]
fn a_user_cannot_reach_our_sockets_files_or_processes() {
    let cluster = Cluster::shared();
    let script = "ls /run/rightsize /run/rightsize/job-$SLURM_JOB_ID/{control,peers,checkpoint} 2>&1 | grep -c 'Permission denied'
        sleep 1; for pid in $(pgrep -f '^[^ ]*rightsize-sampler'); do cat /proc/$pid/environ 2>&1 | grep -c 'Permission denied'; done
        ls -l /proc/$$/fd | grep -c socket";
    let job = cluster.sbatch("--gres=gpu:1 --gpu-sample-log=log", &format!("{script}; true"));
    assert_eq!(job.summary().before, "4\n1\n1\n1\n0\n");
}

#[test]
fn a_forged_environment_shows_nothing_of_another_job() {
    let cluster = Cluster::shared();
    let neighbour = cluster.sbatch_as("bob", "-w n1 --gres=gpu:4", "gpu-load 77 600 & echo started; wait");
    neighbour.wait_for("started");
    let forged = format!(
        "SLURM_JOB_GPUS=0,1 SLURM_STEP_GPUS=0 CUDA_VISIBLE_DEVICES=GPU-51a00000-0000-4000-8000-000000000002 SLURM_HET_JOB_ID={0} \
         SLURMD_NODENAME=../x LD_PRELOAD=/home/alice/none.so SLURM_RIGHTSIZE_GPU_SAMPLE=1ms SPANK_SLURM_JOB_ID={0} SPANK_SLURM_JOB_UID=0",
        neighbour.id
    );
    let script =
        format!("env {forged} srun --gpu-sample-log=log sleep 3 2>/dev/null; grep -c A100 log; true");
    let summary = cluster.sbatch("-w n1", &script).summary();
    assert_eq!(summary.lacks("GPU").lacks("77%").before, "0\n");
    cluster.root(&format!("scancel {}", neighbour.id));
    neighbour.summary().says("CANCELLED").says("GPU 3").lacks("not measured");
}
