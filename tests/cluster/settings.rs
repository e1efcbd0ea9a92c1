//! The site's settings, read afresh for each job.

use crate::harness::{Cluster, OWN_SAMPLER};

#[test]
fn a_wrong_setting_is_logged_and_the_default_applies() {
    let cluster = Cluster::shared();
    cluster.settings("interval = 'often'");
    assert_eq!(cluster.sbatch("-w n1", "echo hello").summary().before, "hello\n");
    let log = cluster.complaints("n1");
    assert!(
        log.contains("/etc/slurm/rightsize.toml:4: interval: ") && log.contains("the default applies"),
        "{log}"
    );
}

#[test]
fn a_wrong_switch_fails_towards_doing_less_and_says_so() {
    let cluster = Cluster::shared();
    let count_samplers = format!("echo {OWN_SAMPLER} | wc -w");
    for setting in ["enabled = False", "output = off", "partitions = [gpu]", "enabled = 'no'"] {
        cluster.settings(setting);
        let job = cluster.sbatch("-w n1", &count_samplers);
        assert_eq!(job.output(), "0\n", "{setting}");
        let key = setting.split(' ').next().unwrap();
        cluster.assert_logged("n1", &format!("job {}: /etc/slurm/rightsize.toml:4: {key}: ", job.id));
        assert!(cluster.user("alice", "rightsize doctor").stdout.contains("mended"));
    }
    cluster.settings("output = 'nowhere'");
    let job = cluster.sbatch("-w n1", &count_samplers);
    assert_eq!((job.output().as_str(), job.records(1).len()), ("1\n", 1));
    cluster.assert_logged("n1", "no summary is written until that is mended");

    cluster.settings("[rules.excess-time]\nenabled = false");
    assert!(
        cluster.user("alice", "rightsize doctor").stdout.contains("Only these rules are off: excess-time")
    );
}

#[test]
fn turning_it_off_stops_running_samplers_and_nvml() {
    let cluster = Cluster::with_site("");
    for switch in [
        "echo 'enabled = false' >>rightsize.toml",
        "echo 'partitions = \"gpu\"' >>rightsize.toml",
        "sed -i 's/$/ enabled=false/' plugstack.conf",
    ] {
        cluster.settings("checkpoint = '500ms'");
        let job = cluster
            .sbatch("-w n1 --gres=gpu:1", "until [ -e go ]; do sleep 0.1; done; rm go; srun echo result");
        cluster.wait_until("on n1 gpu-sim show | grep open=1");
        cluster.root(&format!("cd /etc/slurm; {switch}"));
        cluster.wait_until("! pgrep -r D,R,S '^rightsize-' && on n1 gpu-sim show | grep open=0");
        cluster.alice("touch go");
        assert_eq!((job.outcome(), job.output()), ("COMPLETED 0:0".into(), "result\n".into()));
    }
}

#[test]
fn the_kill_switch_needs_no_restart_and_reaches_running_jobs() {
    let cluster = Cluster::shared();
    let running = cluster.sbatch("", "echo started; until [ -e go ]; do sleep 0.1; done");
    running.wait_for("started");
    cluster.settings("enabled = false");
    assert_eq!(
        cluster.sbatch("--gpu-sample", &format!("touch go; echo {OWN_SAMPLER} | wc -w")).output(),
        "0\n"
    );
    assert_eq!(running.output(), "started\n");
    cluster.alice("test ! -e .local");
}

#[test]
fn the_plugstack_line_names_a_file_and_limits_partitions() {
    let cluster = Cluster::with_site(
        "echo 'PartitionName=trial Nodes=ALL' >>slurm.conf
        sed -i 's|$| config=/etc/slurm/other.toml partitions=trial|' plugstack.conf
        mkdir -m 1777 /home/store
        printf 'min_runtime = 1\nstore_dir = \"/home/store/%%u\"\n[rules.excess-time]\nenabled = false\n[rules.excess-memory]\nnote = \"See the wiki.\"' >other.toml",
    );
    assert_eq!(cluster.sbatch("--gres=gpu:1", "pgrep -fc '^[^ ]*rightsize-sampler'; true").output(), "0\n");
    let job = cluster.sbatch("-p trial --mem=4G --time=10:00:00", "sleep 2");
    job.summary().says("See the wiki. [excess-memory]").lacks("excess-time");
    cluster.wait_until("test -s /home/store/alice/*.jsonl");
    assert_eq!(
        cluster.root("stat -c '%U %a' /home/store/alice /home/store/alice/*"),
        "alice 700\nalice 600\n"
    );
    assert!(cluster.alice(&format!("rightsize {}", job.id)).contains("[excess-memory]"));
}
