//! The time and the memory of a replay of a million jobs.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::Command;

pub const RIGHTSIZE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/target/ci/stage-22.05/usr/local/bin/rightsize");
const JOBS: u32 = 1_000_000;

pub fn of_a_million() {
    let directory = tempfile::tempdir().unwrap();
    let (rows, cost) = (directory.path().join("rows"), directory.path().join("cost"));
    println!();
    for workloads in [1, 100, 5000, JOBS] {
        let mut file = BufWriter::new(File::create(&rows).unwrap());
        writeln!(
            file,
            "JobID|JobName|User|State|Submit|Start|End|ElapsedRaw|TimelimitRaw|AllocTRES|NTasks|MaxRSS"
        )
        .unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        for id in 1..=JOBS {
            let (workload, seconds) = (random.u32(..workloads), random.u32(60..4000));
            let state = if random.u32(..50) == 0 { "FAILED" } else { "COMPLETED" };
            let time = |second: u32| {
                jiff::Timestamp::from_second((1_700_000_000 + second).into())
                    .unwrap()
                    .strftime("%FT%T")
                    .to_string()
            };
            let times = format!(
                "{state}|{}|{}|{}|{seconds}",
                time(id * 2),
                time(id * 2 + 30),
                time(id * 2 + 30 + seconds)
            );
            let (held, kib) = ("cpu=4,mem=16G,node=1", random.u32(500_000..4_000_000));
            writeln!(file, "{id}|job-{workload}|user{}|{times}|600|{held}||", workload % 300).unwrap();
            writeln!(file, "{id}.batch|batch||{times}||{held}|1|{kib}K").unwrap();
        }
        drop(file);
        let mut command = Command::new("/usr/bin/time");
        command
            .args(["-f", "%e s, %M KiB", "-o"])
            .arg(&cost)
            .args([RIGHTSIZE, "replay", "--format=csv", "--sacct"])
            .arg(&rows);
        assert_eq!(
            String::from_utf8(command.output().unwrap().stdout).unwrap().lines().count(),
            JOBS as usize + 1
        );
        println!(
            "replay, {JOBS} jobs under {workloads} names: {}",
            fs::read_to_string(&cost).unwrap().trim()
        );
    }
}
