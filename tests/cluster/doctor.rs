//! `rightsize doctor`: each test breaks things, and reads what an ordinary user is told.

use crate::harness::{Cluster, SAMPLER};

const PLUGIN: &str = "/usr/local/lib/slurm/spank_rightsize.so";
const PLUGSTACK: &str = "/etc/slurm/plugstack.conf";

/// With single spaces, and the exit status last.
fn doctor(cluster: &Cluster, host: &str, options: &str) -> String {
    let call = format!("as-user alice rightsize doctor {options} && echo status 0 || echo status $?");
    let screen = if host == "login" { cluster.root(&call) } else { cluster.node(host, &call) };
    eprintln!("{screen}");
    assert!(screen.lines().count() <= 24 && screen.lines().all(|line| line.len() <= 80));
    screen.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Runs `breaking` as root on n1 and the doctor there, then `mending`.
#[track_caller]
fn check(cluster: &Cluster, breaking: &str, phrases: &[&str], mending: &str) {
    cluster.node("n1", breaking);
    let said = doctor(cluster, "n1", "");
    assert!(phrases.iter().all(|phrase| said.contains(phrase)), "{breaking}: {phrases:?}");
    assert_eq!(said.ends_with("status 1"), said.contains("FIX"));
    cluster.node("n1", mending);
}

#[test]
fn core_a_sound_cluster_passes_and_so_does_its_trial_job() {
    let cluster = Cluster::shared();
    let said = doctor(&cluster, "n1", "");
    let mode = format!(
        "this node has {}",
        if cluster.holds("test -e /sys/fs/cgroup/cgroup.controllers") { "v2" } else { "v1" }
    );
    assert!(
        said.contains("0=2 1=0 2=3 3=1")
            && said.contains(&mode)
            && !said.contains("note")
            && said.ends_with("status 0")
    );
    let said = doctor(&cluster, "login", "--submit -- -w n2 --gres=gpu:1");
    assert!(said.contains("ran on n2, and got a whole summary") && said.ends_with("status 0"));
    assert_eq!(cluster.alice("ls"), "");
}

#[test]
fn the_plugstack_line_and_the_installed_files() {
    let cluster = Cluster::with_site(&format!("cp -p {PLUGSTACK} /good; cp {PLUGIN} /plugin"));
    let (line, plugin) =
        (format!("cp -p /good {PLUGSTACK}"), format!("mv {PLUGIN} /broken || true; cp /plugin {PLUGIN}"));
    let add = format!("Add this line, and restart slurmd: optional {PLUGIN}");
    check(&cluster, &format!("sed -i s/^/#/ {PLUGSTACK}"), &["FIX plugstack", &add], &line);
    check(
        &cluster,
        &format!("sed -i s/optional/required/ {PLUGSTACK}"),
        &["FIX plugstack", "Write `optional`"],
        &line,
    );
    check(
        &cluster,
        &format!("echo include /good >>{PLUGSTACK}"),
        &["FIX plugstack", "more than once"],
        &line,
    );
    check(&cluster, &format!("rm {PLUGIN}"), &["FIX plugin", "No such file"], &plugin);
    check(
        &cluster,
        &format!("rm {PLUGIN}; echo text >{PLUGIN}"),
        &["FIX plugin", "not a SPANK plugin"],
        &plugin,
    );
    let other = format!("cp --remove-destination /usr/local/lib/sim/other_release.so {PLUGIN}");
    check(
        &cluster,
        &other,
        &[
            "FIX plugin It was built for Slurm 20.11",
            &format!("Build it against {}", crate::harness::release()),
        ],
        &plugin,
    );
    check(
        &cluster,
        &format!("mv {SAMPLER} /away"),
        &["FIX plugin", "rightsize-sampler: No such file"],
        &format!("mv /away {SAMPLER}"),
    );
    check(
        &cluster,
        &format!("chown bob {SAMPLER}"),
        &["FIX plugin", "another user can change it"],
        &format!("chown root {SAMPLER}"),
    );
    check(&cluster, "true", &["nothing to fix"], "true");
}

#[test]
fn a_slurmd_that_was_not_restarted() {
    let cluster = Cluster::with_site("mv plugstack.conf later; : >plugstack.conf");
    assert!(doctor(&cluster, "login", "--submit").contains("FIX trial job sbatch refused it"));
    check(
        &cluster,
        &format!("sleep 1.1; cp /etc/slurm/later {PLUGSTACK}"),
        &["FIX slurmd It started before", "restart slurmd"],
        "true",
    );
    let said = doctor(&cluster, "login", "--submit -- -w n1");
    assert!(
        said.contains("note slurmd On n1 and n2")
            && said.contains("ran on n1, but got no summary")
            && said.ends_with("status 1")
    );
    cluster.root("daemon stop n1; daemon start n1");
    cluster.wait_until("on n1 rightsize doctor");
    assert!(doctor(&cluster, "login", "--submit -- -w n1").contains("got a whole summary"));
    // With no epilogue, that first job's sampler would take minutes to find that it is not needed.
    cluster.node("n1", "rm -r /run/rightsize/job-*");
}

#[test]
fn nvml_and_the_gpu_mapping() {
    let cluster = Cluster::with_site("");
    for (breaking, phrase) in [
        ("fault=no-driver", "the NVIDIA driver is not loaded"),
        ("fault=hang-init", "NVML did not answer in 30 s"),
        ("fault=crash", "NVML crashed"),
        ("minor=3 lost=1", "GPU 2 does not answer"),
        ("gpus=3", "But Slurm hands out 4"),
        ("gpus=5", "has no /dev/nvidia6"),
    ] {
        check(&cluster, &format!("gpu-sim {breaking}"), &["FIX GPUs", phrase], "gpu-sim reset");
    }
    check(&cluster, "rm /usr/local/lib/libnvidia-ml.so.1", &["FIX GPUs", "is not installed"], "true");
    assert!(doctor(&cluster, "login", "--submit -- --gres=gpu:1").contains("a part was not measured"));
    cluster.assert_logged("n*", "the GPUs cannot be sampled");
}

#[test]
fn accounting_the_store_the_settings_and_the_controller() {
    let cluster = Cluster::with_site("");
    check(
        &cluster,
        "mkdir /home/alice/.local",
        &["FIX store alice cannot use", "Permission denied"],
        "rmdir /home/alice/.local",
    );
    cluster.settings("interval = 'often'\nenabled = false");
    check(
        &cluster,
        "true",
        &["FIX settings /etc/slurm/rightsize.toml:4: interval:", "Rightsize is off"],
        "true",
    );
    cluster.settings("partitions = ['main', 'gpus']");
    check(&cluster, "true", &["FIX settings partitions: this cluster has no partition gpus"], "true");
    cluster.settings("partitions = ['main']");
    check(&cluster, "true", &["Only jobs in main are measured", "status 0"], "true");
    cluster.settings("");
    assert!(doctor(&cluster, "login", "--submit --wait 1s -- --hold").contains("and was cancelled"));
    check(
        &cluster,
        "daemon stop slurmdbd",
        &["FIX accounting", "slurmdbd is not running"],
        "daemon start slurmdbd",
    );
    check(
        &cluster,
        "daemon freeze slurmctld",
        &["FIX Slurm The controller cannot be asked", "ok plugin"],
        "daemon thaw slurmctld",
    );
}

#[test]
fn a_site_without_cgroups_or_slurmdbd() {
    let cluster = Cluster::with_site(
        "sed -i '/^PrologFlags/d; /^AccountingStorage/d; s|proctrack/cgroup|proctrack/linuxproc|; s|task/cgroup|task/none|; s|gather/cgroup|gather/linux|' slurm.conf",
    );
    let notes = [
        "note cgroups No cgroup counts memory",
        "Without ConstrainDevices=yes",
        "note accounting There is no slurmdbd",
        "nothing to fix",
    ];
    check(&cluster, "true", &notes, "true");
}

#[test]
fn newer_run_in_job_is_noted() {
    let cluster = Cluster::with_site("sed -i s/^PrologFlags=Contain/PrologFlags=RunInJob/ slurm.conf");
    let said = doctor(&cluster, "login", "--submit");
    assert!(said.contains("note epilogue PrologFlags=RunInJob") && said.contains("got a whole summary"));
}

#[test]
fn the_trial_job_tries_two_nodes_and_a_full_home_is_found() {
    let cluster = Cluster::with_site("mount -t tmpfs -o size=1m,uid=2001 none /home/alice");
    assert!(doctor(&cluster, "login", "--submit").contains("ran on n[1-2], and got a whole summary"));
    cluster.alice("cat /dev/zero >filler 2>/dev/null || true");
    let said = doctor(&cluster, "login", "");
    assert!(said.contains("FIX store alice cannot use") && said.contains("No space left"), "{said}");
}

#[test]
fn every_node_is_checked_from_the_login_host() {
    let cluster = Cluster::with_site("");
    let healthy = cluster.json("rightsize doctor --nodes --json");
    assert!(
        healthy["ok"] == true && healthy["nodes"][1]["ok"] == true && healthy["checks"][0]["status"] == "ok",
        "{healthy}"
    );

    cluster.node(
        "n2",
        &format!(
            "head -c 9000 {0} >/tmp/cut; chmod 755 /tmp/cut; mount --bind /tmp/cut {0}",
            crate::harness::SAMPLER
        ),
    );
    assert_eq!(cluster.user("alice", "rightsize doctor").status, 0);
    let broken = cluster.user("alice", "rightsize doctor --nodes");
    let words = broken.stdout.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(
        broken.status == 1
            && words.contains("FIX plugin On n2: ")
            && words.contains("rightsize-sampler does not run")
    );

    cluster.root("scontrol update nodename=n2 state=drain reason=repairs");
    let node = |call: &str| {
        serde_json::from_str::<serde_json::Value>(&cluster.root(call)).unwrap()["nodes"][0].clone()
    };
    assert!(node("rightsize doctor --nodes n2 --json")["ok"].is_null());
    assert_eq!(node("rightsize doctor --nodes n2 --via on --json || true")["ok"], false);
    cluster.root("scontrol update nodename=n2 state=resume");
    cluster.complaints("n2");
}
