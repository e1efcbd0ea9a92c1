//! `rightsize checkup`.

use crate::harness::{Cluster, eventually};

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    let flat = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        assert!(flat.contains(phrase), "{phrase:?} is not in\n{text}");
    }
}

#[test]
fn it_shows_jobs_free_gpus_down_nodes_and_waste() {
    let cluster = Cluster::with_site("");
    cluster.sbatch("-J earlier --gres=gpu:2", "sleep 4").records(1);
    cluster.root("scontrol update nodename=n2 state=drain reason='bad fan'");
    let running = cluster.sbatch("-J $'a\\e[2Jb' --gres=gpu:3 -t 60", "echo started; sleep 900");
    running.wait_for("started");
    let waiting = cluster.sbatch("-J next -w n1 --gres=gpu:2 -t 60", "true");
    cluster.sbatch("-J held --hold", "true");
    cluster.sbatch_as("bob", "-J bobs --hold", "true");
    cluster.wait_until(&format!("squeue -h -j {} -o %S | grep T", waiting.id));
    let text = cluster.alice("rightsize checkup");
    assert_says(
        &text,
        &[
            "a?[2Jb 0:00:",
            "of 1:00:00, 3 GPUs, n1",
            "next expected to start 20",
            "held no start",
            "scontrol release",
            "a100 main 1 8 1",
            "n2: drained (bad fan)",
            "GPU-hours",
            "unused-gpu",
        ],
    );
    assert!(!text.contains("bobs"));
    cluster.root(
        "scancel -u alice; scancel -u bob; scontrol update nodename=n2 state=resume; daemon stop slurmdbd",
    );
    assert_says(&cluster.user("bob", "rightsize checkup").ok(), &["a100 main", "slurmdbd is not running"]);
}

#[test]
fn it_says_which_running_job_has_an_idle_gpu() {
    let cluster = Cluster::shared();
    cluster.settings("idle_warning = '3s'");
    let busy = cluster.sbatch("-J busy --gres=gpu:1", "echo started; gpu-load 90 900");
    let idle = cluster.sbatch("-J half --gres=gpu:2", "echo started; gpu-load -d 0 90 900");
    busy.wait_for("started");
    idle.wait_for("started");
    let said = format!("* Job {} (half): 1 of its 2 GPUs has been idle for 0:00:", idle.id);
    let text = eventually("an idle GPU", || {
        Some(cluster.alice("rightsize checkup"))
            .filter(|text| text.contains(&said) && !text.contains("(busy)"))
    });
    assert_says(&text, &[&format!("rightsize watch {}", idle.id)]);
    assert_says(
        &cluster.alice("rightsize watch --once busy"),
        &[&format!("watching job {} (busy)", busy.id)],
    );
    cluster.alice("scancel --me");
    idle.records(1);
    busy.records(1);
}

#[test]
fn it_finds_a_crowd_of_files_and_large_old_ones_in_bounded_time() {
    let cluster = Cluster::with_site("mkdir -m 1777 /home/scratch");
    cluster.settings("scratch = ['/home/scratch/%u', '/missing/%u']");
    let job = cluster.sbatch("", "mkdir -p /home/scratch/alice/out; cd /home/scratch/alice/out; sleep 1; seq 10500 | xargs touch; sleep 1");
    job.records(1);
    cluster.alice("cd /home/scratch/alice; truncate -s 3G old.ckpt new.ckpt; touch -d '40 days ago' old.ckpt; ln -s . loop; mkdir -m 0 shut");
    let crowd = format!("files were written here by job {}", job.id);
    let text = cluster.alice("rightsize checkup");
    assert_says(
        &text,
        &[
            "/home/scratch/alice: at least 6",
            "10503 files",
            &crowd,
            "old.ckpt",
            "[old-files]",
            "1 path could not be read",
        ],
    );
    assert!(!text.contains("new.ckpt") && !text.contains("stopped early"));
    assert_says(
        &cluster.alice("rightsize checkup --walk-time 1ms /usr"),
        &["/usr: at least", "The walk stopped early"],
    );
    let missing = cluster.user("alice", "rightsize checkup nowhere");
    assert!(missing.status == 1 && missing.stderr.contains("nowhere: No such file"));
}
