//! The messages between nodes: how many each slurmd gets, and what one costs.

use serde_json::{Value, json};

use crate::harness::{Cluster, EPILOG};
use crate::{ALL_NODES, REAL_NODES};

const FAN_OUT: u32 = 32;
/// Each figure is the mean of this many messages.
const MESSAGES: u32 = 100;
/// A long run on a node with 8 GPUs and a full table of programs has a report of about this size.
const REPORT_BYTES: usize = 25_000;

pub fn run(cluster: &Cluster) {
    count_for_one_job(cluster);
    time_the_path_to_the_first_node(cluster);
}

fn count_for_one_job(cluster: &Cluster) {
    // All of the nodes share this machine's cores, so a node has far less than its own in a deadline.
    for deadline in [30, 3] {
        cluster.settings(&format!("deadline = {deadline}"));
        cluster.take_message_counts();
        let job = cluster.sbatch(&format!("-N{REAL_NODES} --gres=gpu:1"), "srun gpu-load 50 5");
        let whole = job.usage().iter().filter(|usage| usage["complete"] == true).count();
        let summary = if job.summary().mentions("nodes measured") { "partial" } else { "whole" };
        cluster.wait_until("! pgrep -x rightsize-end");
        println!(
            "{REAL_NODES} nodes, deadline {deadline} s: a {summary} summary, {whole} nodes whole in the record; messages {:?}",
            cluster.take_message_counts()
        );
    }
}

/// Returns a message with `count` copies of `usage`.
fn message(job: u32, usage: &Value, count: u32) -> String {
    let report = json!({"as_of": 1.0, "last": false, "content": {"sampled": usage}});
    let nodes: serde_json::Map<_, _> = (0..count).map(|node| (format!("c{node}"), report.clone())).collect();
    json!({"sent_at": 1.0, "jobs": {job.to_string(): nodes}, "version": 1}).to_string()
}

fn time_the_path_to_the_first_node(cluster: &Cluster) {
    cluster.settings("checkpoint = '1s'\ninterval = '100ms'");
    let job = cluster
        .sbatch("-w n1 --gres=gpu:4", "gpu-load 50 14; echo started; until [ -e stop ]; do sleep 1; done");
    job.wait_for("started");
    let mut usage: Value =
        serde_json::from_str(&cluster.node("n1", &format!("cat /run/rightsize/job-{}/checkpoint", job.id)))
            .unwrap();
    while usage.to_string().len() < REPORT_BYTES {
        let gpus = usage["gpus"]["value"].as_array_mut().unwrap();
        gpus.push(gpus[0].clone());
    }

    // Senders each have their own node, so a hop takes one sender's time and the receiver's work on all messages.
    let time = |messages: u32, reports: u32| {
        let text = message(job.id, &usage, reports);
        cluster.put("/home/message", &text);
        let printed = cluster.node(
            "n2",
            &format!(
                r"sampler=$(pgrep -x rightsize-sampl) slurmd=$(cat /cluster/state/n1.pid)
                ticks() {{ awk '{{sum += $14 + $15 + $16 + $17}} END {{print sum}}' /proc/{{$sampler,$slurmd}}/stat; }}
                before=$(ticks) began=$EPOCHREALTIME
                for message in $(seq {MESSAGES}); do {EPILOG} share {} n1 </home/message; done
                ended=$EPOCHREALTIME; sleep 1; echo $began $ended $before $(ticks) $(getconf CLK_TCK)",
                job.id
            ),
        );
        let numbers: Vec<f64> = printed.split_whitespace().map(|number| number.parse().unwrap()).collect();
        let [began, ended, before, after, ticks_a_second] = numbers[..] else { panic!("{printed}") };
        let sending = (ended - began) / f64::from(MESSAGES);
        let receiving = (after - before) / ticks_a_second / f64::from(MESSAGES);
        let hop = sending + receiving * f64::from(messages);
        println!(
            "A message of {reports} reports and {} KB: {:.1} ms to start a sender and send it, and {:.1} ms of the \
            receiving node's CPU. With {messages} of them: {hop:.2} s",
            text.len() / 1000,
            sending * 1000.0,
            receiving * 1000.0
        );
        hop
    };
    // The longest path has three hops, since the first node's first three children have two levels below them.
    let one_level = FAN_OUT + 1;
    let two_levels = one_level * FAN_OUT + 1;
    let deep_branches = (ALL_NODES - two_levels).div_ceil(FAN_OUT * FAN_OUT);
    let into_lower_relay = time(FAN_OUT, 1);
    let into_upper_relay = time(FAN_OUT, one_level);
    // The other branches reach the first node while the upper relays are still being filled, and are no larger.
    let into_first_node = time(deep_branches, two_levels);
    println!(
        "{ALL_NODES} nodes, along the longest path with one core on each node: {:.2} s",
        into_lower_relay + into_upper_relay + into_first_node
    );
    cluster.alice("touch stop");
    job.wait();
}
