//! What is only late for the summary still reaches the stored record, and the tree carries large jobs.

use serde_json::Value;

use crate::harness::{Cluster, EPILOG, Job, LOG_MESSAGES, more_nodes};

const WORK: &str = "srun workload hold=100 sleep=3; date +%s.%N >ended";

#[track_caller]
fn assert_whole_record(job: &Job<'_>, nodes: usize) -> Value {
    let run = job.records(1).remove(0)["parts"][0]["job"].take();
    let reports = run["nodes"].as_array().unwrap().iter().map(|node| &node["report"]["sampled"]);
    assert_eq!(reports.filter(|usage| usage["complete"] == true).count(), nodes);
    run
}

#[test]
fn a_node_whose_epilogue_starts_after_the_deadline_completes_the_record() {
    let cluster = Cluster::with_site("");
    cluster.before_epilogue_on("n2", "sleep 6");
    let job = cluster.sbatch("-N2 --mem=4G", WORK);
    job.assert_nodes_released_in_time("n1,n2");
    job.summary().says("1 of 2 nodes measured").lacks("Next time");
    assert_whole_record(&job, 2);
    assert!(cluster.alice(&format!("rightsize {}", job.id)).contains("--mem=200M"));
    assert!(cluster.complaints("n2").contains("rightsize-epilog did not finish: timed out"));
}

#[test]
fn a_controller_that_answers_late_completes_the_record_and_one_that_stays_slow_is_left_alone() {
    let cluster = Cluster::with_site("");
    cluster.before_epilogue("daemon freeze slurmctld; setsid -f sh -c 'sleep 5; daemon thaw slurmctld'");
    for _ in 0..2 {
        let job = cluster.sbatch("-w n1", "sleep 3");
        job.wait_for("end rightsize").summary().says("the controller did not answer in time");
        assert!(assert_whole_record(&job, 1)["request"]["value"].is_object());
    }
    assert!(
        cluster
            .complaints("n1")
            .contains("the job's request is unknown: the controller did not answer in time")
    );

    cluster.root(&format!("mv {EPILOG}.real {EPILOG}"));
    let (id, load) = cluster.load_of_ending("-w n1", "true");
    assert!(load.controller.is_empty(), "{load:?}");
    cluster.job("alice", &id.to_string()).summary().says("the controller has been slow, so it was not asked");
    cluster.node("n1", "touch -d '1 minute ago' /run/rightsize/controller-was-slow");
    cluster.sbatch("-w n1", "true").summary().lacks("controller");
    cluster.node("n1", "test ! -e /run/rightsize/controller-was-slow");
}

#[test]
fn forty_nodes_report_through_a_tree_that_goes_round_a_silent_relay() {
    let cluster = Cluster::with_site(&format!("{}\n{LOG_MESSAGES}", more_nodes(40)));
    // All of the nodes share this machine's cores.
    cluster.settings("deadline = 20");
    let job = cluster.sbatch("-N40", "srun sleep 3");
    job.summary().says("on 40 nodes").lacks("nodes measured");
    assert_whole_record(&job, 40);
    let counts = cluster.take_message_counts();
    // On this crowded machine a delivery can take over a second, and is then made twice.
    assert!(counts["n1"] <= 2 * 32 && (7..=2 * 7).contains(&counts["n2"]) && counts.len() == 2, "{counts:?}");

    // With no sampler and no epilogue yet, nothing listens on the relay.
    cluster.settings("deadline = 4");
    cluster.before_epilogue_on("n2", "sleep 8");
    let job = cluster.sbatch("-N40", "srun true; echo working; until [ -e go ]; do sleep 0.1; done");
    job.wait_for("working");
    cluster.node("n2", "pkill -KILL --ns $$ --nslist uts -x rightsize-sampl; touch /home/alice/go");
    assert_whole_record(&job, 39);
    cluster.complaints("n*");
}

#[test]
fn a_message_in_which_slurmd_stalls_is_sent_again() {
    let cluster = Cluster::with_site("");
    let job = cluster.sbatch("-N2", "srun true; echo working; until [ -e go ]; do sleep 0.1; done");
    job.wait_for("working");
    // slurmd connects in a child, and writes the message once it has got the connection from that.
    cluster.root(
        "setsid -f timeout 8 strace -f -o /dev/null -e trace=recvmsg -e inject=recvmsg:delay_exit=3s -p $(cat /cluster/state/n1.pid) 2>/home/traced
        await grep -q attached /home/traced; touch /home/alice/go; await grep -rq 'refused: timed out' /var/log/slurm/n1.log /proc/$(cat /cluster/state/n1.node)/root/run/rightsize
        kill $(awk '/TracerPid/ {print $2}' /proc/$(cat /cluster/state/n1.pid)/status)",
    );
    assert_whole_record(&job, 2);
    cluster.complaints("n1");
}
