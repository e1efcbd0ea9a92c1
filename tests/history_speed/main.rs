//! `ci/bench history` and `ci/bench auto`: what a long history costs, and what automatic sizing gains.

#[path = "../harness/mod.rs"]
mod harness;
mod replay;
mod store;

use harness::{ArrayRun, Cluster};

const TASKS: usize = 200;
/// The epilogue's child keeps its name while it resizes. Its calls are killed, and so is it, but only once it has
/// written the summary and the record, which nothing can do for it.
const KILL_HELPERS: &str = "if (( $(ls /home/alice/killed/done | wc -l) >= 3 && RANDOM % 2 )); then
    for helper in $(pgrep -x 'rightsize-write|rightsize-save'); do
      if pkill -9 -P $helper; then kill -9 $helper; echo $helper >>/home/kills; fi
    done; fi";

fn array() {
    let cluster = Cluster::with_little_memory();
    let plain = cluster.run_uneven_array("plain", TASKS, "", "true");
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
    report("--rightsize-auto", &cluster.run_uneven_array("auto", TASKS, "--rightsize-auto", "true"));
    // Each call to the controller is drawn out, so that a kill can meet it.
    cluster.root("mkdir /usr/local/real; cp /usr/bin/scontrol /usr/local/real; touch /home/kills");
    cluster.put(
        "/usr/bin/scontrol",
        "#!/bin/bash\n/usr/local/real/scontrol \"$@\"; status=$?\n[[ $1 = -* ]] || sleep 0.1\nexit $status\n",
    );
    report(
        "with its helpers killed",
        &cluster.run_uneven_array("killed", TASKS, "--rightsize-auto", KILL_HELPERS),
    );
    println!("{} helpers were killed", cluster.root("wc -l </home/kills").trim());
    cluster.complaints("n*");
}

fn main() {
    if std::env::args().any(|word| word == "auto") {
        array();
    } else if std::env::args().any(|word| word == "history") {
        store::with_many_records(1);
        store::with_many_records(50);
        replay::of_a_million();
    }
}
