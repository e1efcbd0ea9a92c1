//! What a job's end asks of Slurm: one query to the controller and one to accounting, whatever its shape.

use crate::harness::{Cluster, Summary};

const COUNT_SACCT: &str = r#"for name in sacct sacctmgr; do mv /usr/bin/$name /usr/bin/$name.real
    printf '#!/bin/sh\necho ${0##*/} >>/home/sacct-calls\nexec $0.real "$@"' >/usr/bin/$name; chmod +x /usr/bin/$name; done"#;
/// Slurm's own daemons send these, and `sdiag` the last.
const NOT_OURS: &str = "COMPLETE|REGISTRATION|ACCOUNTING_|PING|STATS_INFO";
const RUN_IN_JOB: &str = "sed -i s/^PrologFlags=Contain/PrologFlags=RunInJob/ slurm.conf";

/// The summary of a job whose end cost one query to the controller and one to accounting.
#[track_caller]
fn summary_for_one_query(cluster: &Cluster, options: &str, script: &str) -> Summary {
    // srun asks the controller too, so counting starts when the work is done.
    let job = cluster.sbatch(
        options,
        &format!("hostname; {script}; touch done; until [ -e go ]; do sleep 0.1; done; rm done go"),
    );
    cluster.wait_until("test -e /home/alice/done");
    cluster.root("sdiag --reset; : >/home/sacct-calls; touch /home/alice/go");
    job.wait_for("end rightsize");
    let queries = cluster.root(&format!(
        "sdiag | sed -n '/by message type/,/by user/s/^\\s*\\([A-Z_]*\\) .* count:\\([1-9][0-9]*\\).*/\\1 \\2/p' | grep -vE '{NOT_OURS}'; cat /home/sacct-calls"
    ));
    assert_eq!(queries, "REQUEST_JOB_INFO_SINGLE 1\nsacct\n");
    job.summary()
}

fn four_nodes(site: &str) -> Cluster {
    let add = "for n in 3 4; do echo NodeName=n$n Port=1700$n CPUs=16 RealMemory=64000 Gres=gpu:a100:4 Features=first; done >>slurm.conf";
    let cluster = Cluster::with_site(&format!("{add}\n{COUNT_SACCT}\n{site}"));
    // A node's first job also fetches the cluster's inventory, which the node then keeps.
    for job in ["n1", "n2", "n3", "n4"].map(|node| cluster.sbatch(&format!("-w {node}"), "sleep 3")) {
        job.wait();
    }
    cluster
}

fn check_one_query_wherever_steps_run(cluster: &Cluster) {
    for (options, batch_host) in [("", "n1"), ("-C 'first|second' --batch=second", "n2")] {
        for (script, idle_nodes) in [("srun sleep 2", 0), ("srun -N1 -n1 -w n3 sleep 2", 2), ("sleep 2", 3)] {
            let summary = summary_for_one_query(cluster, &format!("-N4 {options}"), script);
            assert_eq!(summary.says("on 4 nodes, n1 to n4").lacks("not measured").before.trim(), batch_host);
            assert_eq!(summary.text.matches(": no step ran").count(), idle_nodes);
        }
    }
}

fn check_one_query_for_all_components(cluster: &Cluster) {
    for script in ["srun sleep 2 : sleep 2 : sleep 2", "srun --het-group=1,2 sleep 2", "sleep 2"] {
        let summary = summary_for_one_query(cluster, "-w n1 : -w n2 : -N2 -w n3,n4", script);
        summary.says("+1 ").says("+2 ").says("on n3 and n4").lacks("not measured");
        assert_eq!(summary.mentions("no step ran"), script == "sleep 2");
    }
}

#[test]
fn the_batch_host_need_not_be_first_and_slurm_is_asked_once() {
    check_one_query_wherever_steps_run(&four_nodes(""));
}

#[test]
fn slurm_is_asked_once_for_a_whole_heterogeneous_job() {
    check_one_query_for_all_components(&four_nodes(""));
}

#[test]
fn newer_slurm_is_asked_once_although_run_in_job_names_no_nodes() {
    let cluster = four_nodes(RUN_IN_JOB);
    check_one_query_wherever_steps_run(&cluster);
    check_one_query_for_all_components(&cluster);
}
