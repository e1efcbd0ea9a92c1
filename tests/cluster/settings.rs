//! The site's settings, read afresh for each job.

use crate::harness::{Cluster, OWN_SAMPLER};

#[test]
fn a_wrong_setting_is_logged_and_the_default_applies() {
    let cluster = Cluster::shared();
    cluster.settings("output = 'everywhere'\ninterval = 1s");
    assert_eq!(cluster.sbatch("-w n1", "echo hello").summary().before, "hello\n");
    let log = cluster.complaints("n1");
    assert!(log.contains("/etc/slurm/rightsize.toml:4: output: \"everywhere\" is not stdout, stderr or off; the default applies"), "{log}");
    assert!(log.contains("/etc/slurm/rightsize.toml:5: interval: "), "{log}");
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
