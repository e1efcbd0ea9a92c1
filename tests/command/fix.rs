//! `rightsize fix`, from saved accounting.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::{feed, rightsize};

const SCRIPT: &[u8] =
    b"#!/bin/bash\r\n#SBATCH -c 4 -t 8:00:00 # caf\xe9\r\n#SBATCH --mem-per-cpu 8G\r\n./train -t 5";

fn rows(submit_line: &str) -> String {
    format!(
        "JobID|JobName|SubmitLine|State|Elapsed|Timelimit|ReqCPUS|AllocTRES|TotalCPU|MaxRSS\n\
         1|job.sh|{submit_line}|COMPLETED|01:00:00|08:00:00|4|cpu=4,mem=32G|03:50:00|\n1.batch|batch||COMPLETED|01:00:00||||03:50:00|2G\n"
    )
}

#[test]
fn it_shows_a_diff_writes_only_when_told_and_takes_that_back() {
    let directory = tempfile::tempdir().unwrap();
    let script = directory.path().join("real.sh");
    fs::write(&script, SCRIPT).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    symlink("real.sh", directory.path().join("job.sh")).unwrap();
    let home = tempfile::tempdir().unwrap();
    let call = |arguments: &[&str], input: String| {
        let mut command = rightsize(arguments);
        command.current_dir(&directory).env("HOME", home.path());
        feed(command, input)
    };
    let fix = |more: &[&str], submit_line: &str| {
        call(&[&["fix", "job.sh", "--sacct", "-"], more].concat(), rows(submit_line))
    };
    let undo = || call(&["fix", "--undo", "job.sh"], String::new());

    let shown = fix(&[], "sbatch -t 8:00:00 job.sh");
    assert!(
        shown.stderr.contains("time limit: its command line overrode it") && !shown.stderr.contains("memory"),
        "{}",
        shown.stderr
    );
    assert!(shown.ok().contains("+#SBATCH --mem-per-cpu 1100M\r\n"));
    assert_eq!(fs::read(&script).unwrap(), SCRIPT);
    fix(&[], "sbatch other.sh").refuses("no finished run of job.sh was found");

    fix(&["1", "--write"], "").ok();
    assert_eq!(
        fs::read(&script).unwrap(),
        b"#!/bin/bash\r\n#SBATCH -c 4 -t 01:30:00 # caf\xe9\r\n#SBATCH --mem-per-cpu 1100M\r\n./train -t 5"
    );
    assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert!(directory.path().join("job.sh").is_symlink() && fs::read_dir(&directory).unwrap().count() == 2);

    let fixed = fs::read(&script).unwrap();
    fs::write(&script, String::from_utf8_lossy(&fixed).replace("1100M", "1200M")).unwrap();
    undo().refuses("have been edited since");
    fs::write(&script, fixed).unwrap();
    assert!(undo().ok().contains("+#SBATCH --mem-per-cpu 8G"));
    assert_eq!(fs::read(&script).unwrap(), SCRIPT);
    undo().refuses("there is no change to job.sh to take back");
}
