//! The ways that sites set Slurm up.

use crate::harness::{Cluster, EPILOG, Summary, assert_near, is_emulated, release};

/// Two nodes, steps with gaps between them, and a GPU.
fn check_a_job(cluster: &Cluster) -> Summary {
    let script = "srun bash -c 'workload hold=200 until=1.5; times >>spent-$SLURM_JOB_ID'; sleep 1
        srun bash -c 'workload hold=100 until=1.5 sleep=2 & gpu-load 90 3; wait; times >>spent-$SLURM_JOB_ID'
        times >>spent-$SLURM_JOB_ID";
    let job = cluster.sbatch("-N2 --gres=gpu:2 --mem=4G", script);
    let summary = job.summary();
    assert_eq!(summary.says("COMPLETED").says("--gres=gpu:1").lacks("not measured").before, "");
    assert_near("peak", job.peak_mib(), 200.0, 20.0);
    // Either tolerance is less than one task's 1.5 s, so no step on any node can go uncounted.
    assert_near(
        "CPU time",
        job.cpu_seconds(),
        job.cpu_seconds_by_its_shells(),
        if is_emulated() { 1.2 } else { 0.3 },
    );
    summary
}

#[test]
fn core_without_prolog_flags_contain() {
    let cluster = Cluster::with_site("sed -i /^PrologFlags/d slurm.conf");
    check_a_job(&cluster);
    cluster.sbatch("-N2", "sleep 3").summary().says("n2: no step ran");
}

#[test]
fn an_allocation_whose_first_node_runs_no_step() {
    let cluster = Cluster::with_site("sed -i /^PrologFlags/d slurm.conf");
    let run = cluster.user("alice", "salloc -Q -N2 srun -N1 -n1 -w n2 workload hold=100 sleep=3");
    Summary::at_end_of(&run.stderr).says("n1: no step ran").says("MiB peak");
    Summary::at_end_of(&cluster.user("alice", "salloc -Q --gres=gpu:1 sleep 3").stderr)
        .says("Nothing was started on n");
}

#[test]
fn without_cgroups() {
    let cluster = Cluster::with_site(
        "sed -i '/^PrologFlags/d; s|proctrack/cgroup|proctrack/linuxproc|; s|task/cgroup|task/none|; s|gather/cgroup|gather/linux|' slurm.conf",
    );
    check_a_job(&cluster).says("No cgroup counts memory here").says("peak or more");
    crate::job_kinds::check_suspension(&cluster);
}

#[test]
fn with_cgroups_that_count_no_cpu_time() {
    check_a_job(&Cluster::with_site("sed -i 's|gather/cgroup|gather/linux|' slurm.conf")).lacks("No cgroup");
}

#[test]
fn without_slurmdbd() {
    let cluster = Cluster::with_site("sed -i /^AccountingStorage/d slurm.conf");
    check_a_job(&cluster).says("Accounting was not read: this cluster has no slurmdbd");
}

#[test]
fn with_a_private_tmp_for_each_job() {
    let cluster = Cluster::with_site(
        "echo JobContainerType=job_container/tmpfs >>slurm.conf; printf 'AutoBasePath=true\nBasePath=/var/spool/slurmd/private\n' >job_container.conf",
    );
    check_a_job(&cluster);
    // Whether the job's /tmp/out is the node's own depends on the release. The summary must go where the job wrote.
    cluster.node("n1", "echo precious >/tmp/out; chmod 666 /tmp/out");
    let job = cluster
        .sbatch("-w n1 -o /tmp/out", "echo hello; echo $$ >shell; until [ -e go ]; do sleep 0.1; done");
    cluster.wait_until("test -s /home/alice/shell");
    // A private file is gone after the job, so it is held open from before.
    let jobs_file = cluster.root("exec 3</proc/$(cat /home/alice/shell)/fd/1; touch /home/alice/go; while squeue -h | grep -q .; do sleep 0.2; done; cat <&3");
    assert_eq!(
        (job.outcome().as_str(), Summary::at_end_of(&jobs_file).before.as_str()),
        ("COMPLETED 0:0", "hello\n")
    );
    assert!([jobs_file.as_str(), "precious\n"].contains(&cluster.node("n1", "cat /tmp/out").as_str()));
    cluster.complaints("n1");
}

#[test]
fn beside_the_sites_epilog_which_finds_nvml_closed() {
    let cluster = Cluster::with_site(&format!(
        r"mkdir epilog.d; echo 'Epilog=/etc/slurm/epilog.d/*' >>slurm.conf; ln -s {EPILOG} epilog.d/ours
        printf '#!/bin/sh\n/usr/local/bin/gpu-sim show >>/home/epilog-saw' >epilog.d/site; chmod +x epilog.d/site"
    ));
    check_a_job(&cluster);
    assert_eq!(cluster.root("cat /home/epilog-saw"), "inits=1 open=0\n".repeat(2));
}

#[test]
fn as_an_epilog_program_when_the_hook_does_not_run() {
    // slurmd looks for the hook when it starts, and finds none.
    let cluster = Cluster::with_site(&format!(
        "echo Epilog={EPILOG} >>slurm.conf; mv plugstack.conf later; : >plugstack.conf"
    ));
    cluster.root("cp /etc/slurm/later /etc/slurm/plugstack.conf");
    check_a_job(&cluster);
}

#[test]
fn configless_nodes() {
    let cluster = Cluster::with_site(
        r#"echo SlurmctldParameters=enable_configless >>slurm.conf; sed -i 's/$/ min_runtime=2/' plugstack.conf
        echo 'mount -t tmpfs none /etc/slurm' >/cluster/node-site
        printf '#!/bin/sh\nexec /usr/sbin/slurmd --conf-server login "$@"' >/usr/local/bin/slurmd; chmod +x /usr/local/bin/slurmd"#,
    );
    check_a_job(&cluster).lacks("Accounting was not read");
    assert!(cluster.node("n2", "rightsize doctor").contains("/run/slurm/conf/plugstack.conf loads"));
}

#[test]
fn newer_run_in_job() {
    let cluster = Cluster::with_site("sed -i s/^PrologFlags=Contain/PrologFlags=RunInJob/ slurm.conf");
    if release() == "24.11" {
        // Its slurmstepd crashes on a job with GPUs on several nodes, with or without any plugin.
        cluster.sbatch("--gres=gpu:2", "srun gpu-load 90 4").summary().says("--gres=gpu:1");
        cluster
            .sbatch("-N2", "srun workload hold=100 sleep=3")
            .summary()
            .says("Node n2")
            .lacks("not measured");
    } else {
        check_a_job(&cluster);
    }
    cluster.sbatch("-N2", "sleep 3").summary().says("n2: no step ran");
}

#[test]
fn newer_run_in_job_counts_a_node_that_ends_first_and_reports_nothing() {
    let cluster = Cluster::with_site("sed -i s/^PrologFlags=Contain/PrologFlags=RunInJob/ slurm.conf");
    cluster.settings("deadline = 5");
    cluster.before_epilogue("until [ \"$(squeue -h -o %N)\" = n1 ]; do sleep 0.2; done");
    cluster.root(&format!("sed -i '1a [[ $SLURMD_NODENAME = n2 ]] && exit' {EPILOG}"));
    let summary = cluster.sbatch("-N2", "sleep 3").summary();
    summary.says("1 of 2 nodes measured").says("Nothing was sampled on (unknown)").lacks("#SBATCH --mem");
    cluster.assert_logged("n1", "went unmeasured");
}

#[test]
fn newer_contain_spank() {
    let cluster = Cluster::with_site(
        "sed -i s/^SlurmdParameters=/\\&contain_spank,/ slurm.conf
        echo JobContainerType=job_container/tmpfs >>slurm.conf; printf 'AutoBasePath=true\nBasePath=/var/spool/slurmd/private\n' >job_container.conf",
    );
    check_a_job(&cluster);
}
