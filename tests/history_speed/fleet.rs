//! The time and the memory of the staff's commands on a site's store of a million runs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::replay::RIGHTSIZE;

const RUNS: u32 = 1_000_000;
const NODES: u32 = 500;
const WEEKS: [&str; 4] = ["2026-11-02", "2026-11-09", "2026-11-16", "2026-11-23"];
const FIRST_SECOND: u32 = 1_793_577_600;
const WEEK_SECONDS: u32 = 7 * 86_400;

pub fn of_a_million() {
    for workloads in [5000, RUNS] {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let site = folder.path();
        fill(&site.join("store"), workloads);
        fs::write(site.join("slurm.conf"), "ClusterName=lab\n").unwrap();
        let line = format!("optional spank_rightsize.so site_store={}/store\n", site.display());
        fs::write(site.join("plugstack.conf"), line).unwrap();

        let measure = |call: &str, output: &str| {
            let cost = site.join("cost");
            let mut command = Command::new("/usr/bin/time");
            command.args(["-f", "%e s, %M KiB", "-o"]).arg(&cost).arg(RIGHTSIZE).args(call.split(' '));
            command
                .args(["--since=2026-11-01", "--until=2026-12-01"])
                .env("SLURM_CONF", site.join("slurm.conf"));
            assert!(command.stdout(File::create(site.join(output)).unwrap()).status().unwrap().success());
            println!(
                "{call}, {RUNS} runs of {workloads} workloads: {}",
                fs::read_to_string(cost).unwrap().trim()
            );
        };
        measure("cluster --json", "report");
        let report: Value = serde_json::from_slice(&fs::read(site.join("report")).unwrap()).unwrap();
        assert_eq!(report["total"]["jobs"], RUNS);
        measure("cluster --json --jobs", "report");
        measure("cluster --export", "rows");
        measure("digest", "messages");
    }
}

/// Each run is the golden row with an id, a workload, times and sizes of its own.
fn fill(store: &Path, workloads: u32) {
    let golden = include_str!("../../src/format/golden/row.jsonl").lines().next().unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    let mut ids = 1..;
    for (week, name) in (0..).zip(WEEKS) {
        fs::create_dir_all(store.join(name)).unwrap();
        for node in 0..NODES {
            let mut file =
                BufWriter::new(File::create(store.join(format!("{name}/lab.n{node}.rows.jsonl"))).unwrap());
            for id in ids.by_ref().take((RUNS / NODES) as usize / WEEKS.len()) {
                let workload = id % workloads;
                let start = FIRST_SECOND + week * WEEK_SECONDS + random.u32(..WEEK_SECONDS - 7200);
                let changes = [
                    (
                        r#""7_2","job_raw":9,"user":"ana""#,
                        format!(r#""{id}","job_raw":{id},"user":"user{}""#, workload % 1000),
                    ),
                    (
                        r#"train.sh","workload_key":"w00c0ffee12345678"#,
                        format!(r#"train{workload}.sh","workload_key":"w{workload:016x}"#),
                    ),
                    ("1800000000", start.to_string()),
                    ("1800007200", (start + 7200).to_string()),
                    (":51539607552,", format!(":{},", random.u64(40..200) << 30)),
                    (":11811160064,", format!(":{},", random.u64(1..400) * (100 << 20))),
                    (r#""gpus_freeable":1.0"#, format!(r#""gpus_freeable":{:.4}"#, random.f64())),
                ];
                let row = changes.iter().fold(golden.to_owned(), |row, (old, new)| row.replace(old, new));
                writeln!(file, "{row}").unwrap();
            }
        }
    }
}
