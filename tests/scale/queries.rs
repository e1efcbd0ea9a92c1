//! The queries to the controller and to slurmdbd, and the rows that its database reads.

use crate::harness::{Cluster, Load};

fn print(what: &str, load: &Load) {
    println!("{what}: controller {:?}, slurmdbd {:?}, {} rows", load.controller, load.slurmdbd, load.rows);
}

pub fn run(cluster: &Cluster) {
    let ending = |what: &str, options: &str, script: &str| {
        let (_, load) = cluster.load_of_ending(&format!("-w n1 {options}"), &format!("sleep 7; {script}"));
        // A node that is leaving a daemon alone would flatter the next count.
        assert_eq!(cluster.complaints("n*"), "");
        assert!(!load.controller.contains_key("REQUEST_NODE_INFO"), "{load:?}");
        print(what, &load);
    };
    ending("A node's first job", "", "true");
    ending("A job with no srun step", "", "true");
    ending("A job with an srun step", "", "srun true");
    ending("The same on 8 nodes", "-N8", "srun true");
    ending("A user's first job on the node that needs a raise", "--mem=100M", "workload hold=200");
    ending("The next such job", "--mem=100M", "workload hold=200");
    for tasks in [10, 10_000] {
        print(
            &format!("A task with an srun step, in an array of {tasks}"),
            &cluster.load_of_array_task(tasks),
        );
    }
    cluster.settings("accounting = false");
    ending("A job with an srun step and `accounting = false`", "", "srun true");
}
