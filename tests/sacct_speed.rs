//! `ci/bench sacct`: the command's time on one job beside sacct's, and on many beside reportseff's.

mod harness;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use harness::Cluster;

const RIGHTSIZE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/target/ci/stage-22.05/usr/local/bin/rightsize");
/// The columns that reportseff asks sacct for, in its order.
const COLUMNS: &str =
    "AdminComment|AllocCPUS|Elapsed|JobID|JobIDRaw|MaxRSS|NNodes|NTasks|ReqMem|State|Timelimit|TotalCPU";

fn write_rows(path: &Path, jobs: u32, delimiter: &str, header: bool) {
    let mut file = BufWriter::new(File::create(path).unwrap());
    let mut line = |row: String| {
        writeln!(file, "{}{}", row.replace('|', delimiter), if header { "" } else { delimiter }).unwrap()
    };
    if header {
        line(COLUMNS.into());
    }
    for id in 1_000_000..1_000_000 + jobs {
        let (minutes, kib) = (id % 59 + 1, id % 9973 * 1000 + 1);
        line(format!("|4|01:{minutes:02}:00|{id}|{id}||1||16G|COMPLETED|08:00:00|02:{minutes:02}:00"));
        line(format!(
            "|4|01:{minutes:02}:00|{id}.batch|{id}.batch|{kib}K|1|1||COMPLETED||02:{minutes:02}:00"
        ));
        line(format!("|4|01:{minutes:02}:00|{id}.extern|{id}.extern|100K|1|1||COMPLETED||00:00.001"));
    }
}

/// The median seconds of `runs`, and the peak MiB, after checking that every job was printed.
fn measure(runs: usize, jobs: u32, directory: &Path, program: &str, arguments: &[&str]) -> (f64, f64) {
    let (printed, peak) = (directory.join("printed"), directory.join("peak"));
    let once = |_| {
        let mut command = Command::new("/usr/bin/time");
        command
            .args(["-f", "%M", "-o"])
            .arg(&peak)
            .arg(program)
            .args(arguments)
            .env("PATH", format!("{}:/usr/bin", directory.display()));
        let start = Instant::now();
        assert!(
            command.stdin(Stdio::null()).stdout(File::create(&printed).unwrap()).status().unwrap().success()
        );
        start.elapsed().as_secs_f64()
    };
    let mut times: Vec<f64> = (0..runs).map(once).collect();
    times.sort_by(f64::total_cmp);
    assert_eq!(fs::read_to_string(printed).unwrap().matches("COMPLETED").count(), jobs as usize);
    (times[runs / 2], fs::read_to_string(peak).unwrap().trim().parse::<f64>().unwrap() / 1024.0)
}

fn many_jobs() {
    let directory = tempfile::tempdir().unwrap();
    let (directory, path) = (directory.path(), |name: &str| directory.path().join(name));
    // reportseff reads only from sacct, so the same rows reach it through a stand-in that prints them.
    write_rows(&path("theirs"), 100_000, "^|^", false);
    let formats = COLUMNS.replace('|', " ");
    fs::write(
        path("sacct"),
        format!(
            "#!/bin/sh\ncase \"$*\" in *--helpformat*) echo {formats};; *) exec cat {};; esac",
            path("theirs").display()
        ),
    )
    .unwrap();
    fs::set_permissions(path("sacct"), fs::Permissions::from_mode(0o755)).unwrap();
    // It also asks for the partitions' time limits, which these rows do not need.
    std::os::unix::fs::symlink("/bin/true", path("scontrol")).unwrap();
    let reportseff = format!("{}/reportseff", std::env::var("RIGHTSIZE_TEST_PYTHON").unwrap());
    let (theirs, their_peak) =
        measure(3, 100_000, directory, &reportseff, &["--user", "anyone", "--no-color"]);
    println!("reportseff,   100000 jobs: {theirs:.2} s, {their_peak:.0} MiB");
    for jobs in [10_000, 100_000, 1_000_000] {
        write_rows(&path("ours"), jobs, "|", true);
        let (ours, peak) =
            measure(5, jobs, directory, RIGHTSIZE, &["--sacct", path("ours").to_str().unwrap()]);
        let ratio =
            if jobs == 100_000 { format!(", {:.1} times as fast", theirs / ours) } else { String::new() };
        println!("rightsize, {jobs:>9} jobs: {ours:.2} s, {peak:.0} MiB{ratio}");
    }
}

fn one_job() {
    let cluster = Cluster::shared();
    let job = cluster.sbatch("--gres=gpu:1", "srun gpu-load 50 3");
    job.records(1);
    // sacct makes one more round trip for TRES and one for QOS, which only a job that was not stored needs.
    for (user, source, sacct) in
        [("alice", "stored", "sacct -j"), ("bob", "not stored", "sacct -o JobID,AllocTRES,QOS -j")]
    {
        // In turns, so that both meet the same noise.
        let script = format!(
            "for i in $(seq 41); do for call in '{sacct}' rightsize; do s=$EPOCHREALTIME; $call {} >/dev/null; echo $s $EPOCHREALTIME; done; done",
            job.id
        );
        let lines = cluster.command(&["as-user", user], &script).output().unwrap().stdout;
        let milliseconds = |line: &str| {
            line.split(' ')
                .map(|time| time.parse::<f64>().unwrap())
                .reduce(|start, end| (end - start) * 1000.0)
                .unwrap()
        };
        let times: Vec<f64> = String::from_utf8(lines).unwrap().lines().map(milliseconds).collect();
        let [theirs, ours] = [0, 1].map(|turn| {
            let mut times: Vec<f64> = times.iter().copied().skip(turn).step_by(2).collect();
            times.sort_by(f64::total_cmp);
            times[20]
        });
        println!("one job, {source}: {sacct} {theirs:.1} ms, rightsize {ours:.1} ms (medians of 41)");
    }
}

fn main() {
    one_job();
    many_jobs();
}
