//! What a job's end asks of Slurm: one query to the controller, and at most one to accounting, whatever its shape.

use crate::harness::{Cluster, Load, Summary, more_nodes};

const RUN_IN_JOB: &str = "sed -i s/^PrologFlags=Contain/PrologFlags=RunInJob/ slurm.conf";

/// Returns how often the job's end asked accounting, after checking that it asked the controller once.
#[track_caller]
fn accounting_queries(load: &Load) -> u32 {
    assert_eq!(load.controller, [("REQUEST_JOB_INFO_SINGLE".into(), 1)].into());
    load.slurmdbd.get("DBD_GET_JOBS_COND").copied().unwrap_or(0)
}

#[track_caller]
fn summary_for_one_query(cluster: &Cluster, options: &str, script: &str) -> Summary {
    let (id, load) = cluster.load_of_ending(options, &format!("hostname; {script}"));
    assert_eq!(accounting_queries(&load), u32::from(script.contains("srun")), "{load:?}");
    cluster.job("alice", &id.to_string()).summary()
}

fn four_nodes(site: &str) -> Cluster {
    let cluster = Cluster::with_site(&format!("{}\n{site}", more_nodes(4)));
    // A node's first job also fetches the cluster's limits, which the node then keeps.
    for job in ["n1", "n2", "n3", "n4"].map(|node| cluster.sbatch(&format!("-w {node}"), "sleep 3")) {
        job.records(1);
    }
    cluster
}

#[test]
fn a_nodes_limits_come_from_small_queries_and_are_kept() {
    let cluster = Cluster::with_site(
        "for n in $(seq 500); do echo NodeName=c$n NodeAddr=127.0.0.1 Port=$((20000 + n)) CPUs=8 RealMemory=32000 Gres=gpu:1g.10gb:7 State=DOWN; done >>slurm.conf
        echo 'PartitionName=slices Nodes=c[1-500]' >>slurm.conf; sed -i 's/Nodes=ALL/Nodes=n[1-2]/' slurm.conf; echo n1 n2 >/cluster/nodes",
    );
    let (id, first) = cluster.load_of_ending("-w n1 --gres=gpu:1", "gpu-load -m 2048 8 8");
    assert!(!first.controller.contains_key("REQUEST_NODE_INFO") && first.slurmdbd.is_empty(), "{first:?}");
    assert_eq!(first.controller["REQUEST_NODE_INFO_SINGLE"], 4);
    assert!(cluster.node("n1", "cat /run/rightsize/inventory").contains(r#""count":500,"cpus":8"#));
    cluster.job("alice", &id.to_string()).summary().lacks("limits could not be read");

    let raise = || cluster.load_of_ending("-w n1 --mem=100M", "workload hold=200; sleep 2").1;
    assert_eq!(raise().controller["REQUEST_ASSOC_MGR_INFO"], 1);
    assert_eq!(accounting_queries(&raise()), 0);
    cluster.node("n1", "touch -d '4 hours ago' /run/rightsize/inventory");
    assert_eq!(cluster.load_of_ending("-w n1", "sleep 3").1.controller["REQUEST_PARTITION_INFO"], 1);
}

#[test]
fn a_job_without_srun_asks_slurmdbd_nothing_and_loses_nothing_by_it() {
    let cluster = Cluster::with_site("");
    let (id, load) =
        cluster.load_of_ending("-t 600 --signal=USR1@7200", "env | grep -c COMMAND_LINE; sleep 7");
    assert!(load.slurmdbd.is_empty(), "{load:?}");
    // Only the command line has the signal, which the next time limit must leave room for.
    let summary = cluster.job("alice", &id.to_string()).summary();
    assert!(
        summary.before == "0\n" && summary.next_request()[0].starts_with("--time=02:"),
        "{}",
        summary.text
    );
    cluster.settle();
    assert_eq!(cluster.json(&format!("rightsize --json {id}"))["jobs"][0]["steps"][0]["id"], "batch");

    cluster.settings("accounting = false");
    cluster.node("n1", "rm -f /run/rightsize/inventory");
    let (id, load) = cluster.load_of_ending("-w n1 --mem=4G", "srun sleep 3");
    assert!(load.slurmdbd.is_empty(), "{load:?}");
    cluster.job("alice", &id.to_string()).summary().says("#SBATCH --mem=100M").lacks("Accounting");
}

#[test]
fn an_array_task_reads_as_few_rows_in_a_large_array_as_in_a_small_one() {
    let cluster = Cluster::with_site("");
    cluster.sbatch("-w n1", "sleep 3").records(1);
    let [small, large] = [10, 10_000].map(|tasks| cluster.load_of_array_task(tasks));
    // The controller's own records for slurmdbd vary by a few rows.
    assert!(accounting_queries(&large) == 1 && large.rows < small.rows + 50, "{small:?} {large:?}");

    let only_task = cluster.sbatch("-w n1 --array=1 --hold", "srun sleep 3");
    let load = cluster.load_of(|| drop(cluster.root(&format!("scontrol release {}", only_task.id))));
    assert!(load.slurmdbd.is_empty(), "{load:?}");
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
