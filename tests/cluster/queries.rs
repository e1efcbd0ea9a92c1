//! What a job's end asks of Slurm: one query to the controller and one to accounting, whatever its shape.

use crate::harness::{Cluster, Summary};

const COUNT_SACCT: &str = r#"mv /usr/bin/sacct /usr/bin/sacct.real; printf '#!/bin/sh\necho >>/home/sacct-calls\nexec /usr/bin/sacct.real "$@"' >/usr/bin/sacct; chmod +x /usr/bin/sacct"#;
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
    let queries = cluster.root(
        "sdiag | sed -n 's/.*REQUEST_JOB_INFO_SINGLE.* count:\\([0-9]*\\).*/\\1/p'; wc -l </home/sacct-calls",
    );
    assert_eq!(queries, "1\n1\n");
    job.summary()
}

fn four_nodes(site: &str) -> Cluster {
    let add = "for n in 3 4; do echo NodeName=n$n Port=1700$n CPUs=16 RealMemory=64000 Gres=gpu:a100:4 Features=first; done >>slurm.conf";
    Cluster::with_site(&format!("{add}\n{COUNT_SACCT}\n{site}"))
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
