//! Sites that need the machine of `ci/vm systemd`: nodes that systemd boots, and a kernel with an NFS server.

use crate::harness::{Cluster, OWN_SAMPLER, Summary};

#[test]
fn core_systemd_restarts_slurmd_under_a_job_and_its_journal_gets_failures() {
    let cluster = Cluster::shared();
    cluster.settings("checkpoint = '1s'\nprometheus_dir = '/nowhere'");
    let script = format!(
        "cut -d/ -f3- /proc/{OWN_SAMPLER}/cgroup; echo started; until [ -e go ]; do sleep 1; done; srun true"
    );
    let job = cluster.sbatch("-w n1", &script);
    job.wait_for("started");
    cluster.node("n1", "systemctl restart slurmd; systemctl is-active slurmd; systemctl daemon-reload");
    cluster.wait_until(&format!("on n1 journalctl -t rightsize | grep 'job {}: prometheus_dir'", job.id));
    cluster.alice("touch go");
    let summary = job.summary();
    assert!(
        summary
            .lacks("stopped early")
            .says("MiB peak")
            .before
            .ends_with("slurmstepd.scope/system\nstarted\n")
    );
    cluster.complaints("n1");
}

#[test]
fn systemd_with_a_pid_namespace_for_each_job() {
    let cluster = Cluster::with_site(
        r"printf 'NamespaceType=namespace/linux\nPartitionName=other Nodes=ALL\n' >>slurm.conf
        printf 'defaults:\n  auto_base_path: true\n  base_path: /var/spool/slurmd/private\n  clone_ns_flags: [CLONE_NEWPID]\n' >namespace.yaml",
    );
    cluster.settings("partitions = ['main']\ncheckpoint = '1s'");
    let script = "test $$ -lt 100; srun --gpu-sample-log=log bash -c 'workload hold=200 sleep=12 & gpu-load 80 12; wait'";
    let job = cluster.sbatch("--gres=gpu:1 --mem=4G", &format!("set -e; {script}"));
    job.summary().says("COMPLETED").says("Next time").lacks("stopped early");
    // A step that was taken for lost at a checkpoint would have had its log closed.
    assert!(job.file("log").matches("80 %").count() > 6);

    let unmeasured = cluster.sbatch("-p other", "echo started; until [ -e go ]; do sleep 1; done");
    unmeasured.wait_for("started");
    cluster.wait_until("! pgrep -x rightsize-sampl");
    cluster.alice("touch go");
    assert_eq!(unmeasured.output(), "started\n");
}

#[test]
fn systemd_with_homes_on_nfs() {
    // Each host has its own cache, which holds a file's size for a minute.
    let cluster = Cluster::with_site(
        "install -d -o bob -g lab -m 2750 /home/site; mkdir /srv/home; mount --bind /home /srv/home; mount -t nfsd none /proc/fs/nfsd; mount -t tmpfs none /var/lib/nfs
        touch /var/lib/nfs/etab; exportfs -o rw,root_squash,no_subtree_check,fsid=0 '127.0.0.0/8:/srv/home'
        rpc.mountd -N 3; rpc.nfsd -N 3 --grace-time 10 --lease-time 90 2
        echo 'mount -t nfs4 -o nosharecache,actimeo=60,soft localhost:/ /home' >/cluster/node-site; sh /cluster/node-site",
    );
    assert_eq!(
        cluster.node("n2", "stat -fc %T /home; touch /home/by-root 2>/dev/null || echo squashed"),
        "nfs\nsquashed\n"
    );
    cluster.settings("site_store = '/home/site'\nsite_store_user = 'bob'");
    let job = cluster.sbatch("-N2 --mem=4G", "srun workload hold=100 sleep=3");
    job.summary().says("Next time").lacks("nodes measured");
    assert!(cluster.alice(&format!("rightsize {}", job.id)).contains("Node n2"));
    cluster.wait_until("test -s /srv/home/site/*/lab.n1.records.jsonl");
    assert_eq!(cluster.json("rightsize cluster --source site-store --json")["total"]["measured_jobs"], 1);

    // Under emulation the job's end outlasts the second that srun waits, so srun's own epilog waits for it first.
    // Its look at the store leaves this host with the same stale cache as an early look by srun.
    cluster.put(
        "/usr/local/bin/linger",
        "#!/bin/sh\nstat /home/alice/.local/state/rightsize/.summaries/lab.$((SLURM_JOB_ID % 128)) >/dev/null 2>&1
        while squeue -h | grep -q .; do sleep 0.5; done",
    );
    cluster.root("chmod 755 /usr/local/bin/linger");
    for node in ["n1", "n1", "n2"] {
        let call = format!("srun --epilog=/usr/local/bin/linger -w {node} --rightsize=stderr true");
        Summary::at_end_of(&cluster.user("alice", &call).stderr);
    }
}
