//! One script of real programs, each under GNU time. Each must be named, with figures within 10% of the truth.

use serde_json::Value;

use crate::harness::{Cluster, MIB};

const TOLERANCE: f64 = 0.1;
const PREPARATION: &str =
    "[ -e genome.fa.bwt ] || { python3 make_data.py reads; bwa index genome.fa 2>/dev/null; }
    javac Heap.java; rm -f truth-*
    sed 's/replicate(12/replicate(20/' bootstrap.R >fit.R; sed 's/run 300/run 500/' melt.lammps >long.lammps";

/// GNU time gives only the largest process's memory. For a pool, and for MPI's ranks, the truth is therefore the
/// highest sum of the processes' proportional sizes, which a loop beside them reads from the kernel. Their libraries
/// are added once and whole, since a proportional size divides those among all the node's processes.
const SCRIPT: &str = r#"
timed() { /usr/bin/time -o "truth-$1" -f '%e %U %S %M' "${@:2}"; }
together() {
  timed "$1" "${@:3}" &
  while kill -0 $! 2>/dev/null; do
    sleep 0.7; for pid in $(pgrep -u alice -x "$2"); do cat /proc/$pid/smaps_rollup; done 2>/dev/null | awk '$1 == "Rss:" {rss = $2} /^Pss_(Anon|Shmem)/ {sum += $2} $1 == "Anonymous:" && rss - $2 > files {files = rss - $2} END {print sum + files}'
  done | sort -n | tail -1 >"truth-$1.sum"
  wait
}
timed bwa bwa mem -t 2 -K 10000000 genome.fa reads.fq 2>/dev/null | timed samtools samtools sort -o sorted.bam
together pool python3 python3 shared_pool.py fork
timed r Rscript fit.R
timed java java -Xmx1g Heap
together lmp lmp mpirun --oversubscribe --mca if_base_retain_loopback 1 --mca oob_tcp_if_include lo --bind-to none -np 2 lmp -in long.lammps -log none -screen none
cp shared_pool.py spawned_pool.py; together spawned python3 python3 spawned_pool.py spawn
"#;

/// Each program's name, and the file that has the truth about it.
const PROGRAMS: [(&str, &str); 7] = [
    ("bwa mem", "bwa"),
    ("samtools sort", "samtools"),
    ("python shared_pool.py", "pool"),
    ("Rscript fit.R", "r"),
    ("java Heap", "java"),
    ("lmp", "lmp"),
    ("python spawned_pool.py", "spawned"),
];

/// Prints a row for each program, and returns whether all were right.
pub fn check(cluster: &Cluster) -> bool {
    cluster.alice(PREPARATION);
    let job = cluster.sbatch("--cpus-per-task=2 --mem=8G --time=10", SCRIPT);
    job.records(1);
    let report = cluster.json(&format!("rightsize --json {}", job.id));
    let rows = report["jobs"][0]["programs"].as_array().unwrap();
    println!(
        "\n{:<24}{:>8}{:>12}{:>8}{:>12}{:>8}",
        "Program", "Seconds", "CPU time", "truth", "Peak MiB", "truth"
    );
    let is_right = |&(name, file): &(&str, &str)| {
        let truth: Vec<f64> = cluster
            .alice(&format!("cat truth-{file}*"))
            .split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect();
        let (cpu_time, mib) = (truth[1] + truth[2], truth.last().unwrap() / 1024.0);
        let row = rows.iter().find(|row| row["name"] == name).unwrap_or(&Value::Null);
        let figure = |key: &str| row[key].as_f64().unwrap_or(f64::NAN);
        let ours = [figure("cpu_time_s"), figure("memory_peak_bytes") / MIB];
        let is_near =
            ours.iter().zip([cpu_time, mib]).all(|(ours, truth)| (ours / truth - 1.0).abs() <= TOLERANCE);
        let verdict = if is_near { "" } else { "  FAILED" };
        println!(
            "{name:<24}{:>8.1}{:>12.2}{cpu_time:>8.2}{:>12.1}{mib:>8.1}{verdict}",
            truth[0], ours[0], ours[1]
        );
        is_near
    };
    let right = PROGRAMS.iter().filter(|program| is_right(program)).count();
    if right < PROGRAMS.len() {
        println!("{rows:#?}");
    }
    right == PROGRAMS.len()
}
