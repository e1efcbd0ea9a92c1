//! `ci/bench history`, `cluster` and `auto`: what a long history costs, and what automatic sizing gains.

mod fleet;
#[path = "../harness/mod.rs"]
mod harness;
mod replay;
mod store;

use harness::{ArrayRun, Cluster};

const TASKS: usize = 200;

fn array() {
    let cluster = Cluster::with_little_memory();
    let plain = cluster.run_uneven_array("plain", TASKS, "");
    let report = |title: &str, run: &ArrayRun| {
        let ArrayRun { time, cut, requeued, updates } = run;
        let speed = plain.time.as_secs_f64() / time.as_secs_f64();
        println!(
            "{title}: {:.0} s, {speed:.1} times as soon; {cut} runs cut, {requeued} requeued, {updates} updates",
            time.as_secs_f64()
        );
    };
    println!("Slurm {}, {TASKS} tasks; every task completed, and the dependent ran", harness::release());
    report("as asked", &plain);
    report("--rightsize-auto", &cluster.run_uneven_array("auto", TASKS, "--rightsize-auto"));
    cluster.kill_helpers_midway();
    report("with its helpers killed", &cluster.run_uneven_array("killed", TASKS, "--rightsize-auto"));
    let (resizings, rescues) = (cluster.helpers_killed("resizing"), cluster.helpers_killed("rescue"));
    println!("killed midway: {resizings} resizings and {rescues} rescue");
    assert!(resizings > 0 && rescues > 0);
    cluster.complaints("n*");
}

fn main() {
    if std::env::args().any(|word| word == "auto") {
        array();
    } else if std::env::args().any(|word| word == "cluster") {
        fleet::of_a_million();
    } else if std::env::args().any(|word| word == "history") {
        store::with_many_records(1);
        store::with_many_records(50);
        replay::of_a_million();
    }
}
