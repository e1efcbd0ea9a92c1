//! What 100,000 records in the files of 500 nodes add to a job's end, to `sbatch` and to the commands.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::harness::{Cluster, MIB};

const RECORDS: u32 = 100_000;
const NODES: usize = 500;
const STORE: &str = "/home/alice/.local/state/rightsize";
/// Without Slurm's commands on the PATH, only the store is read.
const CALLS: [&str; 4] = [
    "env PATH=/usr/local/bin rightsize",
    "env PATH=/usr/local/bin rightsize fix job-0.sh",
    "rightsize history",
    "rightsize checkup",
];

/// Returns the median milliseconds of a call, and its most MiB.
fn measure(cluster: &Cluster, call: &str, runs: usize) -> (f64, f64) {
    let script = format!(
        "for run in $(seq {runs}); do s=$EPOCHREALTIME; /usr/local/bin/time -f %M -o peak {call} >/dev/null 2>&1
        echo $s $EPOCHREALTIME $(tail -n1 peak); done"
    );
    let figures = |line: &str| line.split(' ').map(|figure| figure.parse().unwrap()).collect::<Vec<f64>>();
    let rows: Vec<Vec<f64>> = cluster.alice(&script).lines().map(figures).collect();
    let mut times: Vec<f64> = rows.iter().map(|row| (row[1] - row[0]) * 1000.0).collect();
    times.sort_by(f64::total_cmp);
    (times[runs / 2], rows.iter().map(|row| row[2] / 1024.0).fold(0.0, f64::max))
}

/// Returns the median milliseconds from a job's last command to its summary, and the most MiB of the epilogue's processes.
fn jobs_end(cluster: &Cluster) -> (f64, f64) {
    let mut times: Vec<f64> = (0..11)
        .map(|_| {
            let job = cluster.job("alice", &cluster.alice("sbatch --parsable -w n1 job-0.sh"));
            job.summary().lacks("could not be read");
            let times = cluster.alice(&format!("cat ended; stat -c %.6Y slurm-{}.out", job.id));
            times
                .lines()
                .map(|time| time.parse::<f64>().unwrap())
                .reduce(|from, to| (to - from) * 1000.0)
                .unwrap()
        })
        .collect();
    times.sort_by(f64::total_cmp);
    let peaks = cluster.root("sleep 1; grep -x '[0-9]*' /home/peaks; : >/home/peaks");
    (
        times[times.len() / 2],
        peaks.lines().map(|kib| kib.parse::<f64>().unwrap() / 1024.0).fold(0.0, f64::max),
    )
}

/// Returns the median milliseconds of `sbatch` on a terminal.
fn sbatch_on_a_terminal(cluster: &Cluster) -> f64 {
    let script = "for run in $(seq 31); do s=$EPOCHREALTIME; sbatch --hold job-0.sh; echo $s $EPOCHREALTIME >>times; done";
    cluster.put("/home/alice/submit.sh", script);
    cluster.alice("rm -f times; script -qec 'bash submit.sh' said >/dev/null; scancel --me");
    let span = |line: &str| {
        line.split(' ').map(|time| time.parse::<f64>().unwrap()).reduce(|from, to| (to - from) * 1000.0)
    };
    let mut times: Vec<f64> = cluster.alice("cat times").lines().filter_map(span).collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// Fills the store with copies of one real record, as runs of `scripts` scripts over the last 20 days.
fn fill(cluster: &Cluster, mut record: Value, scripts: u32) {
    let started_at = record["parts"][0]["job"]["started_at"].as_f64().unwrap();
    let mut files = vec![Vec::new(); NODES];
    for index in 0..RECORDS {
        let (id, start) = (1_000_000 + index, started_at - f64::from(RECORDS - index) * 17.0);
        record["key"] = json!({"job": id, "submitted": id, "ended_at": start + 3.0, "cluster": "lab"});
        let run = &mut record["parts"][0]["job"];
        run["id"]["raw"] = json!(id);
        run["started_at"] = json!(start);
        run["submission"]["script"] = json!(format!("/home/alice/job-{}.sh", index % scripts));
        run["submission"]["arguments"] = json!(format!("sample-{index}"));
        run["nodes"][0]["report"]["sampled"]["memory"]["value"]["peak"] =
            json!((100 + u64::from(index) * 7919 % 200) << 20);
        writeln!(
            files[index as usize % NODES],
            r#"{{"format":1,"key":{},"parts":{}}}"#,
            record["key"],
            record["parts"]
        )
        .unwrap();
    }
    let size: usize = files.iter().map(Vec::len).sum();
    println!("\n{RECORDS} records of {scripts} scripts, {:.0} MiB in {NODES} files", size as f64 / MIB);
    for (node, lines) in files.iter().enumerate() {
        cluster.put(&format!("{STORE}/2020-01.lab.node{node}.jsonl"), lines);
    }
}

pub fn with_many_records(scripts: u32) {
    let cluster = Cluster::with_site(
        "chmod 666 /dev/fuse; install -d /home/real /home/slow; bindfs /home/real /home/slow",
    );
    let settings = "store_max_size = '2G'";
    cluster.settings(settings);
    cluster.put("/usr/local/bin/time", fs::read("/usr/bin/time").unwrap());
    cluster.root("chmod 755 /usr/local/bin/time");
    let epilogue = crate::harness::EPILOG;
    cluster.root(&format!(
        "mv {epilogue} {epilogue}.real; printf '#!/bin/sh\\n[ $1 = work ] || exec %s \"$@\"\\nexec /usr/local/bin/time -f %%M -ao /home/peaks %s \"$@\"' {epilogue}.real {epilogue}.real >{epilogue}; chmod 755 {epilogue}"
    ));
    cluster.alice("printf '#!/bin/bash\\n#SBATCH --mem=8G\\nworkload hold=100 sleep=2\\ndate +%%s.%%N >ended\\n' >job-0.sh");
    let record = cluster.job("alice", &cluster.alice("sbatch --parsable job-0.sh")).records(1).remove(0);

    let all = |runs| (jobs_end(&cluster), CALLS.map(|call| measure(&cluster, call, runs)));
    let (end_before, calls_before) = all(11);
    fill(&cluster, record, scripts);
    let (rebuild, peak) = measure(&cluster, "rightsize", 1);
    println!(
        "making the index: {rebuild:.0} ms, {peak:.0} MiB; it takes {}",
        cluster.root(&format!("du -h {STORE}/.index | cut -f1")).trim()
    );
    let (end, calls) = all(5);
    for (name, (before, after)) in ["a job's end"]
        .into_iter()
        .chain(CALLS)
        .zip([(end_before, end)].into_iter().chain(calls_before.into_iter().zip(calls)))
    {
        println!(
            "{name}: {:.0} ms and {:.0} MiB, against {:.0} ms and {:.0} MiB with 12 records",
            after.0, after.1, before.0, before.1
        );
    }

    let with_hint = sbatch_on_a_terminal(&cluster);
    assert!(cluster.alice("cat said").contains("Run: rightsize"));
    cluster.settings("store_dir = '/home/slow/%u'");
    cluster.root("pkill -STOP -x bindfs");
    let hung = sbatch_on_a_terminal(&cluster);
    cluster.root("pkill -CONT -x bindfs");
    let (without, _) = measure(&cluster, "sbatch --hold job-0.sh", 31);
    cluster.alice("scancel --me");
    println!(
        "sbatch: {without:.1} ms with no terminal, {with_hint:.1} ms with the warning, {hung:.0} ms while the store hangs"
    );
}
