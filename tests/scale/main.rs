//! `ci/bench scale`: what a job's end costs Slurm's daemons on a large cluster.

#[path = "../harness/mod.rs"]
mod harness;
mod messages;
mod queries;

use harness::{Cluster, LOG_MESSAGES, more_nodes};

const REAL_NODES: u32 = 80;
const ALL_NODES: u32 = 4096;

fn main() {
    // The other nodes are defined, but no slurmd runs for them.
    let defined = format!(
        "echo NodeName=c[1-{}] CPUs=64 RealMemory=256000 State=CLOUD >>slurm.conf; echo PrivateData=cloud >>slurm.conf
        seq -f n%g {REAL_NODES} >/cluster/nodes",
        ALL_NODES - REAL_NODES
    );
    let cluster = Cluster::with_site(&format!("{}\n{defined}\n{LOG_MESSAGES}", more_nodes(REAL_NODES)));
    println!("{} nodes are defined", cluster.root("sinfo -h -o %D -s").trim());
    queries::run(&cluster);
    messages::run(&cluster);
    println!("{}", cluster.complaints("n*"));
}
